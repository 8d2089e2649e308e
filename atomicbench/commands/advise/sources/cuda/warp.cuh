// The lanes of a warp that have one target combine their packs, and the first has the atomics.
// Exactly the lanes in `active` call this together, so it suits partial and divergent warps.
__device__ inline void warp_combine(u32 active, Pack* out, u32 target, Pack pack) {
  const u32 lane = threadIdx.x % 32, peers = __match_any_sync(active, target);
  const u32 below = peers & ((1u << lane) - 1);
  // In each round a lane takes the next peer's pack, and the peers of odd rank drop out.
  for (u32 above = peers & (~1u << lane), rank = __popc(below); __any_sync(active, above); rank /= 2) {
    for (T& value : pack.at) {
      const T other = __shfl_sync(active, value, above ? __ffs(above) - 1 : lane);
      if (above) value = combine(value, other);
    }
    above &= __ballot_sync(active, rank % 2 == 0);
  }
  if (!below) atomic_combine(out + target, pack);
}

template <class K>
__global__ void apply_keys(Pack* out, const K* __restrict__ keys, const Pack* __restrict__ values,
                           u32 slots, u32 n) {
  const u32 lane = threadIdx.x % 32, lanes = min(32u, blockDim.x - (threadIdx.x - lane));
  for (u32 first = thread() - lane; first < n * packs; first += threads()) {
    const u32 i = first + lane, none = slots * packs;
    const u32 target = i < n * packs ? target_of(keys, i, slots) : none;
    const u32 active = __ballot_sync(~0u >> (32 - lanes), target < none);
    if (target < none) warp_combine(active, out, target, term(values[i]));
  }
}
