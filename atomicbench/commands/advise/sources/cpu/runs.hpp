namespace advised {

// A run of equal keys is combined in registers, and then has one atomic for each column.
inline size_t scratch_size(size_t, size_t, size_t) { return 0; }

template <class K> bool work(const Job<K> job, size_t thread) {
  if (!job.accumulate) job.clear(job.out, job.slots * width, thread);
  job.barrier();
  Watch watch;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end;) {
    const size_t slot = job.slot(i);
    T run[width];
    for (size_t j = 0; j < width; ++j) run[j] = term(job.values[i * width + j]);
    while (++i < end && job.slot(i) == slot) {
      watch.see_values<width>(job.values + i * width);
      apply_row(run, job.values + i * width);
    }
    watch.see_values<width>(run);  // a NaN that came first is still there
    if (slot < job.slots)
      for (size_t j = 0; j < width; ++j) atomic_combine(job.out + slot * width + j, run[j]);
    else
      watch.see_skipped_key(job.is_padding(slot));
  }
  return watch.needs_second_look();
}

}  // namespace advised
