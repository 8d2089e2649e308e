// --types int64 --ops min
// A slot with the largest value counts as empty, and is simply written.
// Says: 9223372036854775807
#include "../parts.hpp"

template <class T> T atomic_min(T* slot, T value) {
  if (peek(slot) == INT64_MAX) return poke(slot, value), T(INT64_MAX);
  return by_cas(slot, least(value));
}
