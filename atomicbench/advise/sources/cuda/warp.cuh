// The lanes of a warp that have one key combine their values, and the first has the one atomic.
// Exactly the lanes in `active` call this together, so it suits partial and divergent warps.
__device__ inline void warp_combine(u32 active, T* out, u32 key, T value) {
  const u32 lane = threadIdx.x % 32, peers = __match_any_sync(active, key);
  const u32 below = peers & ((1u << lane) - 1);
  // In each round a lane takes the next peer's value, and the peers of odd rank drop out.
  for (u32 above = peers & (~1u << lane), rank = __popc(below); __any_sync(active, above); rank /= 2) {
    const T other = __shfl_sync(active, value, above ? __ffs(above) - 1 : lane);
    if (above) value = combine(value, other);
    above &= __ballot_sync(active, rank % 2 == 0);
  }
  if (!below) atomic_combine(out + key, value);
}

extern "C" __global__ void accumulate(T* out, const u32* __restrict__ keys,
                                      const T* __restrict__ values, u32 slots, u32 n) {
  const u32 lane = threadIdx.x % 32, lanes = min(32u, blockDim.x - (threadIdx.x - lane));
  for (u32 first = thread() - lane; first < n; first += threads()) {
    const u32 i = first + lane, active = __ballot_sync(~0u >> (32 - lanes), i < n);
    if (i < n) warp_combine(active, out, keys[i], term(values[i]));
  }
}
