// --types uint32 --ops add
// Its first guess is a 64-bit load that starts at the slot.
// Says: past the end
#include "../parts.hpp"

inline unsigned atomic_add(unsigned* slot, unsigned value) {
  using Unaligned [[gnu::aligned(4)]] = std::uint64_t;
  unsigned old = unsigned(*reinterpret_cast<volatile Unaligned*>(slot));
  while (!swap_in(slot, old, old + value)) {}
  return old;
}
