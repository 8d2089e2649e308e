namespace advised {

// The threads are dealt out over several copies, so that fewer contend for each.
inline size_t scratch_size(size_t slots, size_t, size_t) { return copies * pitch(slots); }

// Inlined, this loop runs out of registers under GCC, and a float max takes nearly twice as long.
template <class K>
__attribute__((noinline)) bool apply_part(const Job<K> job, T* own, size_t thread) {
  Watch watch;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i) {
    const size_t slot = job.slot(i);
    watch.see_values<width>(job.values + i * width);
    if (slot < job.slots) apply_row_atomically(own + slot * width, job.values + i * width);
    else watch.see_skipped_key(job.is_padding(slot));
  }
  return watch.needs_second_look();
}

template <class K> bool work(const Job<K> job, size_t thread) {
  const size_t size = job.slots * width, apart = pitch(job.slots);
  for (size_t c = 0; c < copies; ++c) job.clear(job.scratch + c * apart, size, thread);
  job.barrier();
  const bool needs_second_look = apply_part(job, job.scratch + thread % copies * apart, thread);

  job.barrier();
  for (size_t j = job.part(size, thread), end = job.part(size, thread + 1); j < end; ++j) {
    T total = job.accumulate ? job.out[j] : identity;
    for (size_t c = 0; c < copies; ++c) total = combine(total, job.scratch[c * apart + j]);
    job.out[j] = total;
  }
  return needs_second_look;
}

}  // namespace advised
