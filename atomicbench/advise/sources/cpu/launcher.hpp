
#include <memory>
#include <thread>
#include <vector>

namespace advised {

// Only `work` was timed. To call this often, keep the threads and the scratch memory.
inline void scatter(T* out, size_t slots, const Key* keys, const T* values, size_t n,
                    size_t threads = $threads) {
  const std::unique_ptr<T[]> scratch(new T[scratch_size(slots, threads)]);
  size_t arrivals = 0;
  const Job job{out, slots, keys, values, n, scratch.get(), threads, &arrivals};
  std::vector<std::thread> others;
  for (size_t thread = 1; thread < threads; ++thread) others.emplace_back(work, job, thread);
  work(job, 0);
  for (std::thread& other : others) other.join();
}

}  // namespace advised
