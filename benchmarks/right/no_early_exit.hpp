// Every operation as a CAS loop that always writes.
template <class T, class Next> T swapped(T* slot, Next next) {
  T old, now;
  __atomic_load(slot, &old, __ATOMIC_RELAXED);
  do now = next(old);
  while (!__atomic_compare_exchange(slot, &old, &now, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}

#define UPDATE swapped
#include "six.hpp"
