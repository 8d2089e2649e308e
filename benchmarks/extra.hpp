// A planted slowdown: cxx, with one more atomic on EXTRA of the 100 slots.
namespace good {
#include "../atomicbench/devices/cpu/backends/cxx.hpp"
}

#ifndef EXTRA
#define EXTRA 10
#endif

template <class T> inline void sometimes_again(T* slot) {
  if (reinterpret_cast<unsigned long long>(slot) / sizeof(T) % 100 < EXTRA) {
    good::builtin::Bits<T> zero = 0;
    asm volatile("" : "+r"(zero));
    __atomic_fetch_add(good::builtin::as_bits(slot), zero, __ATOMIC_RELAXED);
  }
}

#define SLOWED(name)                                                             \
  template <class T, class... Values> inline T name(T* slot, Values... values) { \
    sometimes_again(slot);                                                       \
    return good::name(slot, values...);                                          \
  }

SLOWED(atomic_add)
SLOWED(atomic_sub)
SLOWED(atomic_min)
SLOWED(atomic_max)
SLOWED(atomic_exchange)
SLOWED(atomic_cas)
