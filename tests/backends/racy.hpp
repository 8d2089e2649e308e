// Right on one thread, and not atomic.
#include "common.hpp"

#define RACY(name, next)                            \
  template <class T> ANYWHERE T name(T* slot, T value) { \
    const T old = peek(slot);                       \
    *static_cast<volatile T*>(slot) = next;         \
    return old;                                     \
  }

RACY(atomic_add, old + value)
RACY(atomic_sub, old - value)
RACY(atomic_min, value < old ? value : old)
RACY(atomic_max, value > old ? value : old)
RACY(atomic_exchange, value)

template <class T> ANYWHERE T atomic_cas(T* slot, T expected, T desired) {
  const T old = peek(slot);
  if (old == expected) *static_cast<volatile T*>(slot) = desired;
  return old;
}
