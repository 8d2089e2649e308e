// Compares signed values as unsigned ones, which a rising or falling operand alone never shows.
#include "common.hpp"

ANYWHERE int atomic_min(int* slot, int value) {
  return good::atomic_min(reinterpret_cast<unsigned*>(slot), unsigned(value));
}
