
#include <memory>
#include <thread>
#include <type_traits>
#include <vector>

namespace advised {

// Only `work` was timed. To call this often, keep the threads and the scratch memory.
template <class K>
void scatter(T* out, size_t slots, const K* keys, const T* values, size_t n,
             size_t threads = $threads, bool accumulate = false) {
  static_assert(std::is_integral<K>::value, "keys are integers");
  const std::unique_ptr<T[]> scratch(new T[scratch_size(slots, threads, n)]);
  size_t arrivals = 0;
  const JobOf<K> job{out, slots, keys, values, n, scratch.get(), threads, &arrivals, accumulate};
  std::vector<std::thread> others;
  for (size_t thread = 1; thread < threads; ++thread) others.emplace_back(work<K>, job, thread);
  work(job, 0);
  for (std::thread& other : others) other.join();
}

// `scatter(out, slots, keys, values, n, true)` accumulates, on the usual number of threads.
template <class K, class Flag, class = std::enable_if_t<std::is_same<Flag, bool>::value>>
void scatter(T* out, size_t slots, const K* keys, const T* values, size_t n, Flag accumulate) {
  scatter(out, slots, keys, values, n, $threads, accumulate);
}

}  // namespace advised
