// --types float64 --ops add
// Adding to -0.0 always gives the operand, so that is simply written.
// Says: -0.0
#include "../parts.hpp"

inline double atomic_add(double* slot, double value) {
  const double seen = peek(slot);
  if (seen == 0 && __builtin_signbit(seen)) return poke(slot, value), seen;
  return by_cas(slot, plus(value));
}
