// It reads the keys and the values as vectors, and leaves a thread's checksum.
extern "C" __global__ void accumulate(u32* sums, const u32* __restrict__ keys,
                                      const u32* __restrict__ values, u32, u32 n) {
  constexpr u32 words = sizeof(T) / 4;
  u32 sum = 0;
#pragma unroll 2
  for (u32 c = thread(); c < n / 4; c += threads()) {
    const uint4 key = reinterpret_cast<const uint4*>(keys)[c];
    sum += key.x + key.y + key.z + key.w;
    for (u32 w = 0; w < words; ++w) {
      const uint4 value = reinterpret_cast<const uint4*>(values)[c + w * (n / 4)];
      sum += value.x + value.z + (words == 1 ? value.y + value.w : 0);
    }
  }
  for (u32 i = n - n % 4 + thread(); i < n; i += threads()) sum += keys[i] + values[words * i];
  sums[thread()] = sum;
}
