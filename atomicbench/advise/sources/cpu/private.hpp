// Each thread has copies of its own, and needs no atomics. With several, it takes them in turn, so
// that a repeated key does not wait for its last store. The first thread's first copy is `out`.
inline size_t scratch_size(size_t slots, size_t threads) {
  return (threads * copies - 1) * pitch(slots) + 32;
}

inline void work(const Job job, size_t thread) {
  const auto copy = [&](size_t c) {
    return c ? job.scratch + 32 + (c - 1) * pitch(job.slots) : job.out;
  };
  T* own[copies];
  for (size_t c = 0; c < copies; ++c) {
    own[c] = copy(thread * copies + c);
    for (size_t j = 0; j < job.slots; ++j) own[c][j] = identity;
  }
  const auto add = [&](T* to, size_t i) {
    to[job.keys[i]] = combine(to[job.keys[i]], term(job.values[i]));
  };
  size_t i = job.part(job.n, thread);
  const size_t end = job.part(job.n, thread + 1);
  for (; i + 4 <= end; i += 4)
    for (size_t k = 0; k < 4; ++k) add(own[k % copies], i + k);
  for (; i < end; ++i) add(own[0], i);

  job.barrier();
  const size_t first = job.part(job.slots, thread), last = job.part(job.slots, thread + 1);
  for (size_t c = 1; c < job.threads * copies; ++c) {
    const T* from = copy(c);
    for (size_t j = first; j < last; ++j) job.out[j] = combine(job.out[j], from[j]);
  }
}
