// --types uint32 --ops exchange
// It exchanges 64 bits, with the neighbour as it was a moment before.
// Says: neighbouring slots
#include "../parts.hpp"

template <class T> T atomic_exchange(T* slot, T value) {
  const Field<std::uint64_t, T> field(slot);
  return field.in(__atomic_exchange_n(field.word, field.with(peek(field.word), value), __ATOMIC_RELAXED));
}
