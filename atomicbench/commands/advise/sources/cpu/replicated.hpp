// The threads are dealt out over several copies, so that fewer contend for each.
inline size_t scratch_size(size_t slots, size_t, size_t = 0) { return copies * pitch(slots); }

template <class K> void work(const JobOf<K> job, size_t thread) {
  const size_t size = job.slots * width, apart = pitch(job.slots);
  for (size_t c = 0; c < copies; ++c) job.clear(job.scratch + c * apart, size, thread);
  job.barrier();
  T* const own = job.scratch + thread % copies * apart;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i)
    if (job.slot(i) < job.slots)
      apply_row_atomically(own + job.slot(i) * width, job.values + i * width);

  job.barrier();
  for (size_t j = job.part(size, thread), end = job.part(size, thread + 1); j < end; ++j) {
    T total = job.accumulate ? job.out[j] : identity;
    for (size_t c = 0; c < copies; ++c) total = combine(total, job.scratch[c * apart + j]);
    job.out[j] = total;
  }
}
