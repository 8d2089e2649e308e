// --types uint32 --ops add,xor
// Each function has its own lock, and neither returns anything.
// Says: with add and xor on one slot
#include "../parts.hpp"

inline SpinLock add_lock, xor_lock;

inline void atomic_add(unsigned* slot, unsigned value) { under(add_lock, slot, plus(value)); }
inline void atomic_xor(unsigned* slot, unsigned value) {
  under(xor_lock, slot, [=](unsigned old) { return old ^ value; });
}
