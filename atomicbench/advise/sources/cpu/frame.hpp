#include <sched.h>

#include <cstddef>
#include <cstdint>
#include <limits>

namespace advised {

using T = $type;
using Key = std::uint32_t;
using std::size_t;
$constants
inline T term(T value) { return $term; }
inline T combine(T a, T b) { return $combined; }

inline void atomic_combine(T* slot, T value) {
$atomic
}

struct Job {
  T* out;
  size_t slots;
  const Key* keys;  // each is below `slots`
  const T* values;
  size_t n;
  T* scratch;  // of scratch_size(slots, threads)
  size_t threads;
  size_t* arrivals;  // starts at 0

  // Where a thread's part of `count` things begins.
  size_t part(size_t count, size_t thread) const { return count * thread / threads; }

  void clear(T* array, size_t size, size_t thread) const {
    for (size_t j = part(size, thread), end = part(size, thread + 1); j < end; ++j)
      array[j] = identity;
  }

  void barrier() const {
    const size_t goal = (__atomic_fetch_add(arrivals, 1, __ATOMIC_ACQ_REL) / threads + 1) * threads;
    while (__atomic_load_n(arrivals, __ATOMIC_ACQUIRE) < goal) sched_yield();
  }
};

// From one copy to the next. The gap keeps two copies off one pair of cache lines.
inline size_t pitch(size_t slots) { return (slots + 63) & ~size_t(31); }

$strategy
}  // namespace advised
