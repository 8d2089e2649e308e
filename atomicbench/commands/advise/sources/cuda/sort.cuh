// A radix sort orders the keys' positions by slot, a byte in each pass. Then one thread reduces each
// column of each slot. There are no atomics, and the order of a sum depends only on the keys. So the
// result is the same on every run, to the last bit.
//
// A block is one warp, and sorts one tile of the keys. `words` holds two buffers of `n` entries,
// which the passes take in turn, and then 256 counts for each tile and 256 totals.
constexpr u32 digits = 256, all_lanes = ~0u;
constexpr u32 span = 256;  // so many entries of one slot are reduced ahead, by another thread

struct alignas(8) Entry { u32 slot, position; };

__device__ inline Entry* buffer(u32* words, u32 n, u32 pass) {
  return reinterpret_cast<Entry*>(words) + u64(pass % 2) * n;
}

__device__ inline u32* counts_of(u32* words, u32 n, u32 tile) {
  return words + 4 * u64(n) + tile * digits;
}

// Padding has the slot `slots`, so there is a pass for each byte of that.
__device__ inline const Entry* sorted(u32* words, u32 slots, u32 n) {
  return buffer(words, n, (31 - __clz(slots | 1)) / 8);
}

// Take this block's entries in their order. For each, raise `next[digit]`, and write the entry to
// the place that it named, unless `to` is null.
template <class K>
__device__ inline void deal(u32* next, Entry* to, const K* keys, u32* words, u32 slots, u32 n,
                            u32 pass) {
  const u32 tile_size = n / gridDim.x + 1, end = min(n, (blockIdx.x + 1) * tile_size);
  for (u32 first = blockIdx.x * tile_size; first < end; first += 32) {
    const u32 i = first + threadIdx.x;
    Entry entry{0, i};
    if (i < end && pass == 0) entry.slot = slot_of(keys[i], slots);
    if (i < end && pass > 0) entry = buffer(words, n, pass - 1)[i];
    const u32 digit = i < end ? (entry.slot >> 8 * pass) % digits : digits;
    const u32 peers = __match_any_sync(all_lanes, digit);
    const u32 rank = __popc(peers & ((1u << threadIdx.x) - 1));
    if (i < end && to) to[next[digit] + rank] = entry;
    __syncthreads();
    if (i < end && rank == 0) next[digit] += __popc(peers);
    __syncthreads();
  }
}

template <class K>
__global__ void count_digits(const K* keys, u32* words, u32 slots, u32 n, u32 pass) {
  extern __shared__ u32 next[];
  for (u32 d = threadIdx.x; d < digits; d += 32) next[d] = 0;
  __syncthreads();
  deal(next, nullptr, keys, words, slots, n, pass);
  for (u32 d = threadIdx.x; d < digits; d += 32) counts_of(words, n, blockIdx.x)[d] = next[d];
}

// Each count becomes the sum of the earlier tiles' counts.
template <class K> __global__ void sum_counts(u32* words, u32 n) {
  for (u32 d = thread(); d < digits; d += threads()) {
    u32 total = 0;
    for (u32 tile = 0; tile < gridDim.x; ++tile) {
      const u32 count = counts_of(words, n, tile)[d];
      counts_of(words, n, tile)[d] = total;
      total += count;
    }
    counts_of(words, n, gridDim.x)[d] = total;
  }
}

template <class K>
__global__ void move_entries(const K* keys, u32* words, u32 slots, u32 n, u32 pass) {
  extern __shared__ u32 next[];
  if (threadIdx.x == 0)
    for (u32 d = 0, start = 0; d < digits; ++d) {
      next[d] = start + counts_of(words, n, blockIdx.x)[d];
      start += counts_of(words, n, gridDim.x)[d];
    }
  __syncthreads();
  deal(next, buffer(words, n, pass), keys, words, slots, n, pass);
}

__device__ inline Pack total_of(const Entry* entries, u32 first, u32 end, const Pack* column) {
  Pack total = identities();
#pragma unroll 4
  for (u32 i = first; i < end; ++i) total = combine(total, term(column[entries[i].position * packs]));
  return total;
}

// So that a hot slot is not left to one thread, each span that lies within a slot is reduced first.
template <class K>
__global__ void reduce_spans(Pack* partials, const Pack* values, u32* words, u32 slots, u32 n) {
  const Entry* const entries = sorted(words, slots, n);
  for (u32 j = thread(); j < n / span * packs; j += threads()) {
    const u32 first = j / packs * span;
    if (entries[first].slot == entries[first + span - 1].slot)
      partials[j] = total_of(entries, first, first + span, values + j % packs);
  }
}

// The first entry whose slot is this one or a later one.
__device__ inline u32 start_of(const Entry* entries, u32 n, u32 slot) {
  u32 low = 0, high = n;
  while (low < high) {
    const u32 middle = low + (high - low) / 2;
    if (entries[middle].slot < slot) low = middle + 1;
    else high = middle;
  }
  return low;
}

template <class K>
__global__ void reduce_slots(Pack* out, const Pack* partials, const Pack* values, u32* words,
                             u32 slots, u32 n, u32 accumulate) {
  const Entry* const entries = sorted(words, slots, n);
  for (u32 j = thread(); j < slots * packs; j += threads()) {
    const u32 slot = j / packs, column = j % packs;
    const u32 first = start_of(entries, n, slot), end = start_of(entries, n, slot + 1);
    const u32 spans_first = min(end, (first + span - 1) / span * span);
    const u32 spans_end = max(spans_first, end / span * span);
    Pack total = total_of(entries, first, spans_first, values + column);
#pragma unroll 4
    for (u32 s = spans_first / span; s < spans_end / span; ++s)
      total = combine(total, partials[s * packs + column]);
    total = combine(total, total_of(entries, spans_end, end, values + column));
    out[j] = accumulate ? combine(out[j], total) : total;
  }
}
