#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace advised {

using T = $type;
using std::size_t;
constexpr size_t width = $width;  // the values in a row
constexpr T identity = $identity;
constexpr bool keeps_nans = $keeps_nans;  // whether this is a min or a max of floats
$constants
inline T term(T value) { return $term; }
template <class V> bool is_nan(V value) { return value != value; }  // <cmath> is slow to compile
template <class V> V combine(V a, V b) { return $combined; }

inline void atomic_combine(T* slot, T value) {
$atomic
}

typedef T Vector __attribute__((vector_size(16)));
constexpr size_t lanes = sizeof(Vector) / sizeof(T);

inline Vector vector_at(const T* values) {
  Vector loaded;
  std::memcpy(&loaded, values, sizeof loaded);
  return loaded;
}

// The compiler makes vector instructions of the last loop, but not for a min or a max of floats.
inline void apply_row(T* __restrict to, const T* __restrict values) {
  size_t j = 0;
  if constexpr (keeps_nans)
    for (; j + lanes <= width; j += lanes) {
      const Vector combined = combine(vector_at(to + j), vector_at(values + j));
      std::memcpy(to + j, &combined, sizeof combined);
    }
  for (; j < width; ++j) to[j] = combine(to[j], term(values[j]));
}

// The CPU has no atomics on vectors.
inline void apply_row_atomically(T* to, const T* values) {
  for (size_t j = 0; j < width; ++j) atomic_combine(to + j, term(values[j]));
}

// An index outside the array does no harm, so no pointer is formed from it.
template <class U> void prefetch_element(const U* array, size_t index) {
  const auto address = reinterpret_cast<std::uintptr_t>(array) + index * sizeof(U);
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

// A row need not start on a cache line. In a long one, the processor soon prefetches by itself.
inline void prefetch_row(const T* array, size_t row) {
  constexpr size_t line = 64 / sizeof(T), last = std::min(width, 16 * line) - 1;
  for (size_t j = 0; j < last; j += line) prefetch_element(array, row * width + j);
  prefetch_element(array, row * width + last);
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

  // An unsigned key is never padding.
  static bool is_padding(size_t slot) { return std::is_signed<K>::value && slot == size_t(-1); }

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

// `work` skips a key out of range, and its min and max pass over a NaN among the values. Dealing
// with those in its loops would slow every key. A thread only watches for them, and `work` returns
// whether the job needs a second look.
struct Watch {
  Vector sums = {};  // a NaN stays in a sum, and adding vectors is the cheapest way to find one
  bool saw_something = false;

  void see_skipped_key(bool is_padding) { saw_something |= !is_padding; }

  template <size_t count> void see_values(const T* values) {
    if (!keeps_nans) return;
    size_t j = 0;
    if (count >= lanes) {
      Vector total = vector_at(values);
      for (j = lanes; j + lanes <= count; j += lanes) total += vector_at(values + j);
      sums += total;
    }
    for (; j < count; ++j)
      if (__builtin_expect(is_nan(values[j]), 0)) saw_something = true;
  }

  bool needs_second_look() const {
    bool saw_nan = false;
    for (size_t j = 0; j < lanes; ++j) saw_nan |= is_nan(sums[j]);
    return saw_something || saw_nan;
  }
};

}  // namespace advised

$strategy