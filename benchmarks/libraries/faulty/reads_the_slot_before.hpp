// --types uint16 --ops add
// Its first guess is the top half of the four bytes that end with the slot.
// Says: before the start
#include "../parts.hpp"

template <class T> T atomic_add(T* slot, T value) {
  using Unaligned [[gnu::aligned(2)]] = unsigned;
  T old = T(*reinterpret_cast<volatile Unaligned*>(slot - 1) >> 16);
  while (!swap_in(slot, old, T(old + value))) {}
  return old;
}
