namespace advised {

// It reads the keys and the values as 32-bit words, and leaves a thread's checksum.
template <class K> bool work(const Job<K> job, size_t thread) {
  std::uint32_t sum = 0;
  const auto read = [&](const void* array, size_t bytes) {
    const auto* const words = static_cast<const std::uint32_t*>(array);
    const size_t end = job.part(bytes / 4, thread + 1);
    for (size_t i = job.part(bytes / 4, thread); i < end; ++i) sum += words[i];
  };
  read(job.keys, job.n * sizeof(K));
  read(job.values, job.n * width * sizeof(T));
  reinterpret_cast<std::uint32_t*>(job.scratch)[thread] = sum;
  return false;
}

}  // namespace advised
