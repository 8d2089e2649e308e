// A run of equal keys is combined in registers, and then has one atomic for each column.
inline size_t scratch_size(size_t, size_t, size_t) { return 0; }

template <class K> bool work(const Job<K> job, size_t thread) {
  if (!job.accumulate) job.clear(job.out, job.slots * width, thread);
  job.barrier();
  bool met_bad_key = false;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end;) {
    const size_t slot = job.slot(i);
    T run[width];
    for (size_t j = 0; j < width; ++j) run[j] = term(job.values[i * width + j]);
    while (++i < end && job.slot(i) == slot) apply_row(run, job.values + i * width);
    if (slot < job.slots)
      for (size_t j = 0; j < width; ++j) atomic_combine(job.out + slot * width + j, run[j]);
    else
      met_bad_key |= job.is_bad(slot);
  }
  return met_bad_key;
}
