
#ifndef __CUDACC_RTC__
namespace advised {

// All pointers are the device's, as cudaMalloc gives them. Each key is below `slots`, and `n` is at
// most 2^31. `scratch` has $scratch elements.
inline cudaError_t scatter(T* out, u32 slots, const u32* keys, const T* values, u32 n,
                           T* scratch = nullptr, cudaStream_t stream = nullptr) {
  constexpr u32 blocks = $blocks, block_size = $block_size;
$launches
  return cudaGetLastError();
}

}  // namespace advised
#endif
