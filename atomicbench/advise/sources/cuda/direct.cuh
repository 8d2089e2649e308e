// One atomic for each element.
extern "C" __global__ void accumulate(T* out, const u32* __restrict__ keys,
                                      const T* __restrict__ values, u32 slots, u32 n) {
#pragma unroll 4
  for (u32 i = thread(); i < n; i += threads()) atomic_combine(out + keys[i], term(values[i]));
}
