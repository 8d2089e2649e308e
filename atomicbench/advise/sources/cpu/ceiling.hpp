// It reads the keys and the values, and leaves a thread's checksum.
inline void work(const Job job, size_t thread) {
  constexpr size_t words = sizeof(T) / sizeof(Key);
  const Key* const values = reinterpret_cast<const Key*>(job.values);
  Key sum = 0;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i)
    sum += job.keys[i] + values[words * i];
  reinterpret_cast<Key*>(job.scratch)[thread] = sum;
}
