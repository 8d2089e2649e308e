
#include <atomic>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace advised {

constexpr size_t usual_threads = $threads, max_threads = 4096;

// Let each NaN win its slot, as in NumPy, and then throw for the first key out of range.
template <class K> void take_second_look(const Job<K>& job) {
  for (size_t i = 0; keeps_nans && i < job.n * width; ++i)
    if (is_nan(job.values[i]) && job.slot(i / width) < job.slots)
      job.out[job.slot(i / width) * width + i % width] = job.values[i];
  for (size_t i = 0; i < job.n; ++i)
    if (job.slot(i) >= job.slots && !job.is_padding(job.slot(i)))
      throw std::out_of_range("keys[" + std::to_string(i) + "] is " + std::to_string(+job.keys[i]) +
                              ", out of range for the " + std::to_string(job.slots) +
                              " slots of out");
}

// `out` is slots × width, and is reset first unless `accumulate` is true. `values` is n × width.
// A key of -1 is skipped. Any other that names no slot throws std::out_of_range, after all the rest
// have been applied. With 0 `threads` it takes the usual number.
//
// Only `work` was timed. To call this often, keep the threads and the scratch memory.
template <class K>
void scatter(T* out, size_t slots, const K* keys, const T* values, size_t n,
             size_t threads = usual_threads, bool accumulate = false) {
  static_assert(std::is_integral<K>::value, "keys are integers");
  if (threads == 0) threads = usual_threads;
  if (threads > max_threads) throw std::invalid_argument("threads is negative or over 4096");
  const std::unique_ptr<T[]> scratch(new T[scratch_size(slots, threads, n)]);
  size_t arrivals = 0;
  const Job<K> job{out, slots, keys, values, n, scratch.get(), threads, &arrivals, accumulate};
  std::atomic<bool> needs_second_look{false};
  const auto take_part = [&](size_t thread) {
    if (work(job, thread)) needs_second_look = true;
  };
  std::vector<std::thread> others;
  for (size_t thread = 1; thread < threads; ++thread) others.emplace_back(take_part, thread);
  take_part(0);
  for (std::thread& other : others) other.join();
  if (needs_second_look) take_second_look(job);
}

// `scatter(out, slots, keys, values, n, true)` accumulates, on the usual number of threads.
template <class K, class Flag, class = std::enable_if_t<std::is_same<Flag, bool>::value>>
void scatter(T* out, size_t slots, const K* keys, const T* values, size_t n, Flag accumulate) {
  scatter(out, slots, keys, values, n, usual_threads, accumulate);
}

}  // namespace advised
