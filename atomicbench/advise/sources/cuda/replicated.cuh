// The blocks are dealt out over several copies in global memory, which lie `pitch` apart.
extern "C" __global__ void accumulate(T* scratch, const u32* __restrict__ keys,
                                      const T* __restrict__ values, u32 pitch, u32 n) {
  T* const own = scratch + blockIdx.x % copies * pitch;
#pragma unroll 4
  for (u32 i = thread(); i < n; i += threads()) atomic_combine(own + keys[i], term(values[i]));
}

extern "C" __global__ void merge(T* out, const T* __restrict__ scratch, u32 slots, u32 pitch) {
  for (u32 j = thread(); j < slots; j += threads()) {
    T total = scratch[j];
#pragma unroll 8
    for (u32 c = 1; c < copies; ++c) total = combine(total, scratch[c * pitch + j]);
    out[j] = total;
  }
}
