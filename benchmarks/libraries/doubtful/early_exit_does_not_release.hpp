// --types int32 --ops min --order release
// A call that cannot lower the slot only reads it.
// Says: does not release
// atomicbench: takes order
// (parts.hpp passes ATOMICBENCH_ORDER to its CAS)
#include "../parts.hpp"

inline int atomic_min(int* slot, int value) {
  int old = peek(slot);
  while (value < old && !swap_in(slot, old, value)) {}
  return old;
}
