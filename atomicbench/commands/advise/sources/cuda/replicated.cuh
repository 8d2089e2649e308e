// The blocks are dealt out over several copies in global memory, which lie `pitch` slots apart.
template <class K>
__global__ void apply_keys(Pack* scratch, const K* __restrict__ keys,
                           const Pack* __restrict__ values, u32 slots, u32 n, u32 pitch) {
  Pack* const own = scratch + blockIdx.x % copies * pitch * packs;
#pragma unroll 4
  for (u32 i = thread(); i < n * packs; i += threads()) {
    const u32 target = target_of(keys, i, slots);
    const Pack pack = term(values[i]);
    if (target < slots * packs) atomic_combine(own + target, pack);
  }
}

template <class K>
__global__ void merge(Pack* out, const Pack* __restrict__ scratch, u32 slots, u32 pitch,
                      u32 accumulate) {
  for (u32 j = thread(); j < slots * packs; j += threads()) {
    Pack total = accumulate ? out[j] : identities();
#pragma unroll 8
    for (u32 c = 0; c < copies; ++c) total = combine(total, scratch[c * pitch * packs + j]);
    out[j] = total;
  }
}
