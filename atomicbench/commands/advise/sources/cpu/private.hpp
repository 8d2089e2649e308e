namespace advised {

// Each thread has copies of its own, and needs no atomics. With several, it takes them in turn, so
// that a repeated key does not wait for its last store. The first thread's first copy is `out`.
inline size_t scratch_size(size_t slots, size_t threads, size_t) {
  return (threads * copies - 1) * pitch(slots) + 32;
}

template <class K> bool work(const Job<K> job, size_t thread) {
  const size_t size = job.slots * width;
  const auto copy = [&](size_t c) {
    return c ? job.scratch + 32 + (c - 1) * pitch(job.slots) : job.out;
  };
  T* own[copies];
  for (size_t c = 0; c < copies; ++c) {
    own[c] = copy(thread * copies + c);
    const bool is_out = thread == 0 && c == 0;
    if (!(is_out && job.accumulate)) std::fill_n(own[c], size, identity);
  }
  Watch watch;
  const auto apply = [&](T* to, size_t i) {
    const size_t slot = job.slot(i);
    if (__builtin_expect(slot < job.slots, 1)) apply_row(to + slot * width, job.values + i * width);
    else watch.see_skipped_key(job.is_padding(slot));
  };
  size_t i = job.part(job.n, thread);
  const size_t end = job.part(job.n, thread + 1);
  for (; i + 8 + prefetch <= end; i += 8) {
    prefetch_element(job.keys, i + 512);
#pragma GCC unroll 8
    for (size_t k = 0; k < 8; ++k) {
      if (width > 1 || k == 0) prefetch_row(job.values, i + k + 1024 / width + 1);
      if (prefetch > 0) prefetch_row(own[k % copies], job.slot(i + k + prefetch));
      if (width >= lanes) watch.see_values<width>(job.values + (i + k) * width);
      apply(own[k % copies], i + k);
    }
    if (width < lanes) watch.see_values<8 * width>(job.values + i * width);
  }
  for (; i < end; ++i) {
    watch.see_values<width>(job.values + i * width);
    apply(own[0], i);
  }

  job.barrier();
  const size_t first = job.part(size, thread), last = job.part(size, thread + 1);
  for (size_t c = 1; c < job.threads * copies; ++c) {
    const T* from = copy(c);
    for (size_t j = first; j < last; ++j) job.out[j] = combine(job.out[j], from[j]);
  }
  return watch.needs_second_look();
}

}  // namespace advised
