// The six operations, from UPDATE(slot, next).
#define DEFINE(name, next) \
  template <class T> T name(T* slot, T value) { return UPDATE(slot, [=](T old) { return T(next); }); }

#ifndef LEAST
#define LEAST value < old ? value : old
#define MOST old < value ? value : old
#endif

DEFINE(atomic_add, old + value)
DEFINE(atomic_sub, old - value)
DEFINE(atomic_min, LEAST)
DEFINE(atomic_max, MOST)
DEFINE(atomic_exchange, value)

template <class T> T atomic_cas(T* slot, T expected, T desired) {
  return UPDATE(slot, [=](T old) { return __builtin_memcmp(&old, &expected, sizeof old) ? old : desired; });
}
