// --types float32 --ops min,exchange
// Each function has a static mutex of its own.
// Says: with min and exchange on one slot
#include "../parts.hpp"

#include <mutex>

inline float atomic_min(float* slot, float value) {
  static std::mutex mutex;
  return under(mutex, slot, least(value));
}

inline float atomic_exchange(float* slot, float value) {
  static std::mutex mutex;
  return under(mutex, slot, just(value));
}
