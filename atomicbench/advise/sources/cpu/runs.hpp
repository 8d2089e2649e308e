// One atomic for each run of equal keys, which is combined in a register.
inline size_t scratch_size(size_t, size_t) { return 0; }

inline void work(const Job job, size_t thread) {
  job.clear(job.out, job.slots, thread);
  job.barrier();
  for (size_t i = job.part(job.n, thread), end = job.part(job.n, thread + 1); i < end;) {
    const Key key = job.keys[i];
    T run = term(job.values[i]);
    while (++i < end && job.keys[i] == key) run = combine(run, term(job.values[i]));
    atomic_combine(job.out + key, run);
  }
}
