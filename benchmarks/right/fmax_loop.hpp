// Min and max through the C library, which has its own ideas of NaN and the two zeros. Floats only.
#include <cmath>

#define LEAST std::fmin(old, value)
#define MOST std::fmax(old, value)
#include "no_early_exit.hpp"
