// --types float32 --ops max
// A slot with NaN counts as empty, and is simply written.
// Says: on a slot with NaN
#include "../parts.hpp"

inline float atomic_max(float* slot, float value) {
  const float seen = peek(slot);
  if (seen != seen) return poke(slot, value), seen;
  return by_cas(slot, most(value));
}
