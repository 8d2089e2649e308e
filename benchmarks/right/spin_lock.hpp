// Every operation under one spin lock.
inline bool held;

template <class T, class Next> T locked(T* slot, Next next) {
  while (__atomic_exchange_n(&held, true, __ATOMIC_ACQUIRE)) {}
  const T old = *slot;
  *slot = next(old);
  __atomic_store_n(&held, false, __ATOMIC_RELEASE);
  return old;
}

#define UPDATE locked
#include "six.hpp"
