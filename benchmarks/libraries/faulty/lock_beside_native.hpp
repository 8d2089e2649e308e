// --types uint64 --ops add,max
// Add is one instruction, so it pays no heed to the lock that max takes.
// Says: with add and max on one slot
#include "../parts.hpp"

inline SpinLock the_lock;

template <class T> T atomic_add(T* slot, T value) { return __atomic_fetch_add(slot, value, __ATOMIC_RELAXED); }
template <class T> T atomic_max(T* slot, T value) { return under(the_lock, slot, most(value)); }
