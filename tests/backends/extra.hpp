// Does about PER_MILLE more atomics in a thousand. It is for one case at a time on the CPU.
#include "common.hpp"

#ifndef PER_MILLE
#define PER_MILLE 100
#endif

// The slots of a 100-slot array whose number is under PER_MILLE / 10 get a second atomic. The
// array starts on a page.
template <class T> inline void sometimes_again(T* slot) {
  if (reinterpret_cast<unsigned long long>(slot) % 4096 < PER_MILLE / 10 * sizeof(T)) {
    good::builtin::Bits<T> zero = 0;
    asm volatile("" : "+r"(zero));
    __atomic_fetch_add(good::builtin::as_bits(slot), zero, __ATOMIC_RELAXED);
  }
}

#define EXTRA(name)                                                                 \
  template <class T, class... Values> inline T name(T* slot, Values... values) {    \
    sometimes_again(slot);                                                          \
    return good::name(slot, values...);                                             \
  }

EXTRA(atomic_add) EXTRA(atomic_sub) EXTRA(atomic_min) EXTRA(atomic_max) EXTRA(atomic_exchange) EXTRA(atomic_cas)
