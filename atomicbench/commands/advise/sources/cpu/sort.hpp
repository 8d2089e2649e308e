#include <stdexcept>

namespace advised {

// The keys are sorted into buckets of neighbouring slots. Then one thread reduces each bucket.
// There are no atomics, and a slot takes its values in their order in `values`. So the result is
// the same on every run and for any number of threads, to the last bit.
constexpr size_t max_buckets = 1024;
constexpr size_t ahead = width * sizeof(T) > 256 ? 16 : 48;  // entries, for prefetching

// A single value moves with its key. A row stays where it is, and its position moves.
struct Entry {
  std::uint32_t slot;
  union {
    T value;
    std::uint32_t position;
  };
};

// It holds each thread's count for each bucket, and then the entries.
inline size_t scratch_size(size_t slots, size_t threads, size_t n) {
  if (std::max(slots, n) > UINT32_MAX)
    throw std::length_error("there are 2^32 keys or slots, or more; scatter them in parts");
  return (threads * max_buckets * sizeof(size_t) + n * sizeof(Entry)) / sizeof(T);
}

// A key shifted right by this is its bucket. A bucket fits the cache, if there are not too many.
inline unsigned bucket_shift(size_t slots, size_t threads) {
  const size_t wanted = std::min(bucket_kib * 1024 / (width * sizeof(T)), slots / (4 * threads));
  unsigned shift = 0;
  while ((size_t(2) << shift) <= wanted || (slots >> shift) >= max_buckets) ++shift;
  return shift;
}

template <class K>
void reduce(const Job<K>& job, const Entry* entry, const Entry* end, Watch& watch) {
  for (; entry < end; ++entry) {
    if (width > 1 && size_t(end - entry) > ahead) {
      prefetch_row(job.values, entry[ahead].position);
      prefetch_row(job.out, entry[ahead].slot);
    }
    const T* const row = width > 1 ? job.values + entry->position * width : &entry->value;
    watch.see_values<width>(row);
    apply_row(job.out + entry->slot * width, row);
  }
}

template <class K> bool work(const Job<K> job, size_t thread) {
  const unsigned shift = bucket_shift(job.slots, job.threads);
  const size_t buckets = (job.slots >> shift) + 1;
  size_t* const counts = reinterpret_cast<size_t*>(job.scratch);
  Entry* const entries = reinterpret_cast<Entry*>(counts + job.threads * max_buckets);
  const size_t first = job.part(job.n, thread), end = job.part(job.n, thread + 1);

  size_t* const own = counts + thread * max_buckets;
  std::fill_n(own, buckets, 0);
  Watch watch;
  for (size_t i = first; i < end; ++i) {
    const size_t slot = job.slot(i);
    if (slot < job.slots) ++own[slot >> shift];
    else watch.see_skipped_key(job.is_padding(slot));
  }
  job.barrier();

  // The entries lie bucket by bucket, and within a bucket thread by thread.
  size_t starts[max_buckets + 1], places[max_buckets], total = 0;
  for (size_t b = 0; b < buckets; ++b) {
    starts[b] = total;
    for (size_t t = 0; t < job.threads; ++t) {
      if (t == thread) places[b] = total;
      total += counts[t * max_buckets + b];
    }
  }
  starts[buckets] = total;
  for (size_t i = first; i < end; ++i) {
    const size_t slot = job.slot(i);
    if (slot >= job.slots) continue;
    Entry& entry = entries[places[slot >> shift]++];
    entry.slot = slot;
    if (width > 1) entry.position = i;
    else entry.value = job.values[i];
  }
  job.barrier();

  // Each thread gets neighbouring buckets with an equal share of the work.
  const auto work_before = [&](size_t b) { return starts[b] + (job.accumulate ? 0 : (b << shift) / 2); };
  for (size_t b = 0; b < buckets; ++b) {
    if (work_before(b) * job.threads / (work_before(buckets) + 1) != thread) continue;
    const size_t last_slot = std::min((b + 1) << shift, job.slots);
    if (!job.accumulate) std::fill(job.out + (b << shift) * width, job.out + last_slot * width, identity);
    reduce(job, entries + starts[b], entries + starts[b + 1], watch);
  }
  return watch.needs_second_look();
}

}  // namespace advised
