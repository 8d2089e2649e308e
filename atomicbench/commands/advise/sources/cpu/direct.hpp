namespace advised {

// One atomic for each value.
inline size_t scratch_size(size_t, size_t, size_t) { return 0; }

template <class K> bool work(const Job<K> job, size_t thread) {
  if (!job.accumulate) job.clear(job.out, job.slots * width, thread);
  job.barrier();
  Watch watch;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i) {
    const size_t slot = job.slot(i);
    watch.see_values<width>(job.values + i * width);
    if (slot < job.slots) apply_row_atomically(job.out + slot * width, job.values + i * width);
    else watch.see_skipped_key(job.is_padding(slot));
  }
  return watch.needs_second_look();
}

}  // namespace advised
