// Each value goes straight to its slot, with an atomic.
template <class K>
__global__ void apply_keys(Pack* out, const K* __restrict__ keys, const Pack* __restrict__ values,
                           u32 slots, u32 n) {
#pragma unroll 4
  for (u32 i = thread(); i < n * packs; i += threads()) {
    const u32 target = target_of(keys, i, slots);
    const Pack pack = term(values[i]);
    if (target < slots * packs) atomic_combine(out + target, pack);
  }
}
