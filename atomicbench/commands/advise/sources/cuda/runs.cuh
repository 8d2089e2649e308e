// A thread takes `chunk` consecutive keys, in one column of packs. It combines each run of equal
// keys in registers, so that the run needs atomics only once.
template <class U> struct alignas(chunk * sizeof(U) < 16 ? chunk * sizeof(U) : 16) Chunk {
  U at[chunk];
};

template <class K>
__global__ void apply_keys(Pack* out, const K* __restrict__ keys, const Pack* __restrict__ values,
                           u32 slots, u32 n) {
  const u32 chunks = n / chunk;
  for (u32 i = thread(); i < chunks * packs; i += threads()) {
    const u32 c = i / packs, column = i % packs;
    const Chunk<K> key = reinterpret_cast<const Chunk<K>*>(keys)[c];
    Chunk<Pack> value;
    if (packs == 1) {
      value = reinterpret_cast<const Chunk<Pack>*>(values)[c];
    } else {
#pragma unroll
      for (u32 k = 0; k < chunk; ++k) value.at[k] = values[(c * chunk + k) * packs + column];
    }
    Pack run = term(value.at[0]);
#pragma unroll
    for (u32 k = 1; k <= chunk; ++k) {
      const u32 slot = min(u32(key.at[k - 1]), slots);
      const bool goes_on = k < chunk && key.at[k] == key.at[k - 1];
      if (!goes_on && slot < slots) atomic_combine(out + slot * packs + column, run);
      if (k < chunk) run = goes_on ? combine(run, term(value.at[k])) : term(value.at[k]);
    }
    // This comes last, or the values would not be loaded until the keys had arrived.
#pragma unroll
    for (u32 k = 0; k < chunk; ++k) require_good_key(key.at[k], slots);
  }
  for (u32 i = chunks * chunk * packs + thread(); i < n * packs; i += threads()) {
    const u32 target = target_of(keys, i, slots);
    if (target < slots * packs) atomic_combine(out + target, term(values[i]));
  }
}
