// One atomic for each element.
inline size_t scratch_size(size_t, size_t) { return 0; }

inline void work(const Job job, size_t thread) {
  job.clear(job.out, job.slots, thread);
  job.barrier();
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end; ++i)
    atomic_combine(job.out + job.keys[i], term(job.values[i]));
}
