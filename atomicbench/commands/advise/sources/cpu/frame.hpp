#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>

namespace advised {

using T = $type;
using std::size_t;
constexpr size_t width = $width;  // the values in a row
constexpr T identity = $identity;
$constants
inline T term(T value) { return $term; }
inline T combine(T a, T b) { return $combined; }

inline void atomic_combine(T* slot, T value) {
$atomic
}

// The compiler makes vector instructions of this.
inline void apply_row(T* __restrict to, const T* __restrict values) {
  for (size_t j = 0; j < width; ++j) to[j] = combine(to[j], term(values[j]));
}

// The CPU has no atomics on vectors.
inline void apply_row_atomically(T* to, const T* values) {
  for (size_t j = 0; j < width; ++j) atomic_combine(to + j, term(values[j]));
}

// A row need not start on a cache line. In a long one, the processor soon prefetches by itself.
inline void prefetch_row(const T* row) {
  constexpr size_t line = 64 / sizeof(T), last = std::min(width, 16 * line) - 1;
  for (size_t j = 0; j < last; j += line) __builtin_prefetch(row + j);
  __builtin_prefetch(row + last);
}

template <class K> struct Job {
  T* out;  // slots × width
  size_t slots;
  const K* keys;    // -1 is padding
  const T* values;  // n × width
  size_t n;
  T* scratch;  // of scratch_size(slots, threads, n)
  size_t threads;
  size_t* arrivals;         // starts at 0
  bool accumulate = false;  // whether `out` keeps what it holds

  // A negative key comes out above every slot.
  size_t slot(size_t i) const { return static_cast<size_t>(keys[i]); }

  // Whether a `slot(i)` that is not below `slots` is an error. An unsigned key is never padding.
  static bool is_bad(size_t slot) { return !std::is_signed<K>::value || slot != size_t(-1); }

  // Where a thread's part of `count` things begins.
  size_t part(size_t count, size_t thread) const { return count * thread / threads; }

  void clear(T* array, size_t size, size_t thread) const {
    std::fill(array + part(size, thread), array + part(size, thread + 1), identity);
  }

  void barrier() const {
    const size_t goal = (__atomic_fetch_add(arrivals, 1, __ATOMIC_ACQ_REL) / threads + 1) * threads;
    while (__atomic_load_n(arrivals, __ATOMIC_ACQUIRE) < goal) sched_yield();
  }
};

// From one copy to the next. The gap keeps two copies off one pair of cache lines.
inline size_t pitch(size_t slots) { return (slots * width + 63) & ~size_t(31); }

// `work` is one thread's part. It skips any key out of range, and returns whether it met one.
$strategy
}  // namespace advised
