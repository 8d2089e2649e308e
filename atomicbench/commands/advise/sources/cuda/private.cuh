// Each block has a copy in shared memory, and merges the values that it has changed.
template <class K>
__global__ void apply_keys(Pack* out, const K* __restrict__ keys, const Pack* __restrict__ values,
                           u32 slots, u32 n) {
  extern __shared__ T own[];
  for (u32 j = threadIdx.x; j < slots * width; j += blockDim.x) own[j] = identity();
  __syncthreads();
#pragma unroll 4
  for (u32 i = thread(); i < n * packs; i += threads()) {
    const u32 target = target_of(keys, i, slots);
    const Pack pack = term(values[i]);
    if (target < slots * packs)
      for (u32 k = 0; k < pack_size; ++k) atomic_combine(own + target * pack_size + k, pack.at[k]);
  }
  __syncthreads();  // before the merge
  for (u32 j = threadIdx.x; j < slots * width; j += blockDim.x)
    if (own[j] != identity()) atomic_combine(reinterpret_cast<T*>(out) + j, own[j]);
}
