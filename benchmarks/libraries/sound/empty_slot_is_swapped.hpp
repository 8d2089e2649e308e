// --types float64 --ops max
// It has a path of its own for NaN and -infinity, but that path swaps too.
#include "../parts.hpp"

inline double atomic_max(double* slot, double value) {
  double seen = peek(slot);
  const bool is_empty = seen != seen || seen == -__builtin_inf();
  if (is_empty && swap_in(slot, seen, value)) return seen;
  return by_cas(slot, [=](double old) { return old != old || old < value ? value : old; });
}
