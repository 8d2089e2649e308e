// One atomic for each value.
inline size_t scratch_size(size_t, size_t, size_t = 0) { return 0; }

template <class K> void work(const JobOf<K> job, size_t thread) {
  if (!job.accumulate) job.clear(job.out, job.slots * width, thread);
  job.barrier();
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i)
    if (job.slot(i) < job.slots)
      apply_row_atomically(job.out + job.slot(i) * width, job.values + i * width);
}
