// Add works, sub crashes, min never returns, max does not compile for floats, and that is all.
#include "common.hpp"

template <class T> ANYWHERE T atomic_add(T* slot, T value) { return good::atomic_add(slot, value); }

template <class T> ANYWHERE T atomic_sub(T* slot, T value) {
  return good::atomic_sub(slot + (1ull << 44), value);
}

template <class T> ANYWHERE T atomic_min(T* slot, T value) {
  while (peek(slot) != T(12345)) {}
  return value;
}

template <class T> ANYWHERE T atomic_max(T* slot, T value) {
  return good::atomic_max(slot, value << 0);
}
