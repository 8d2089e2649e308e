// Each block has a copy in shared memory, and merges the slots that it has changed.
extern "C" __global__ void accumulate(T* out, const u32* __restrict__ keys,
                                      const T* __restrict__ values, u32 slots, u32 n) {
  extern __shared__ T own[];
  for (u32 j = threadIdx.x; j < slots; j += blockDim.x) own[j] = identity();
  __syncthreads();
#pragma unroll 4
  for (u32 i = thread(); i < n; i += threads()) atomic_combine(own + keys[i], term(values[i]));
  __syncthreads();  // before the merge
  for (u32 j = threadIdx.x; j < slots; j += blockDim.x)
    if (own[j] != identity()) atomic_combine(out + j, own[j]);
}
