__device__ inline u32 add_words(const void* array, u64 bytes) {
  const uint4* const vectors = static_cast<const uint4*>(array);
  const u32 n = bytes / 16, left_over = bytes / 4 % 4;
  u32 sum = 0;
#pragma unroll 4
  for (u32 c = thread(); c < n; c += threads()) {
    const uint4 words = vectors[c];
    sum += words.x + words.y + words.z + words.w;
  }
  for (u32 i = thread(); i < left_over; i += threads())
    sum += reinterpret_cast<const u32*>(vectors + n)[i];
  return sum;
}

// It reads the keys and the values as vectors, and leaves a thread's checksum.
template <class K>
__global__ void apply_keys(u32* sums, const K* __restrict__ keys, const T* __restrict__ values,
                           u32, u32 n) {
  sums[thread()] = add_words(keys, sizeof(K) * n) + add_words(values, sizeof(T) * width * n);
}
