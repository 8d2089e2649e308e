// The threads are dealt out over several copies, so that fewer contend for each.
inline size_t scratch_size(size_t slots, size_t) { return copies * pitch(slots); }

inline void work(const Job job, size_t thread) {
  const size_t apart = pitch(job.slots);
  for (size_t c = 0; c < copies; ++c) job.clear(job.scratch + c * apart, job.slots, thread);
  job.barrier();
  T* const own = job.scratch + thread % copies * apart;
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i)
    atomic_combine(own + job.keys[i], term(job.values[i]));

  job.barrier();
  for (size_t j = job.part(job.slots, thread), end = job.part(job.slots, thread + 1); j < end; ++j) {
    T total = job.scratch[j];
    for (size_t c = 1; c < copies; ++c) total = combine(total, job.scratch[c * apart + j]);
    job.out[j] = total;
  }
}
