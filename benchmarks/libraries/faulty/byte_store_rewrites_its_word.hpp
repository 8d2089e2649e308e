// --types uint8 --ops store
// It reads the word, puts its byte in, and stores the word.
// Says: neighbouring slots
#include "../parts.hpp"

template <class T> void atomic_store(T* slot, T value) {
  const Field<unsigned, T> field(slot);
  poke(field.word, field.with(peek(field.word), value));
}
