#ifndef __CUDACC_RTC__
namespace advised {

constexpr u32 blocks = $blocks, block_size = $block_size;

// How many elements of T the scratch memory needs.
inline u64 scratch_size([[maybe_unused]] u64 slots, [[maybe_unused]] u64 n) {
  return $scratch_size;
}

// All pointers are the device's, aligned as cudaMalloc gives them. `out` is slots × width, and is
// reset first unless `accumulate` is true. `values` is n × width. The keys are of any integer
// type, and -1 is skipped. Any other that names no slot fails a device-side assert, so that a later
// wait returns cudaErrorAssert. No array of T may have over 2^31 elements.
template <class K>
cudaError_t scatter(T* out_rows, u32 slots, const K* keys, const T* value_rows, u32 n,
                    T* scratch_rows = nullptr, cudaStream_t stream = nullptr,
                    bool accumulate = false) {
  constexpr u64 most = 1ull << 31;
  if (u64(slots) * width > most || u64(n) * width > most) return cudaErrorInvalidValue;
  if (scratch_size(slots, n) > (scratch_rows ? most : 0)) return cudaErrorInvalidValue;
  Pack* const out = reinterpret_cast<Pack*>(out_rows);
  const Pack* const values = reinterpret_cast<const Pack*>(value_rows);
$launches
  return cudaGetLastError();
}

}  // namespace advised
#endif
