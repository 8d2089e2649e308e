// --types int16 --ops add
// It retries for as long as its own half changes, but only once if the other half does.
// Says: neighbour
#include "../parts.hpp"

template <class T> T atomic_add(T* slot, T value) {
  const Field<unsigned, T> field(slot);
  unsigned seen = peek(field.word);
  for (int needless_defeats = 0;;) {
    const T old = field.in(seen);
    if (swap_in(field.word, seen, field.with(seen, old + value))) return old;
    if (field.in(seen) == old && ++needless_defeats == 2) return old;
  }
}
