// --types float32 --ops add,min,exchange,store,load
// All that write share a mutex, which is a static in a function. A load needs none.
#include "../parts.hpp"

#include <mutex>

inline std::mutex& the_mutex() {
  static std::mutex mutex;
  return mutex;
}

inline float atomic_add(float* slot, float value) { return under(the_mutex(), slot, plus(value)); }
inline float atomic_min(float* slot, float value) { return under(the_mutex(), slot, least(value)); }
inline float atomic_exchange(float* slot, float value) { return under(the_mutex(), slot, just(value)); }
inline void atomic_store(float* slot, float value) { atomic_exchange(slot, value); }
inline float atomic_load(float* slot) { return peek(slot); }
