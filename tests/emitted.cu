// Calls what `advise --emit` wrote, which the build names as EMITTED.
#include <cstdio>

#include EMITTED

template <class U, int n> U* on_device(const U (&host)[n]) {
  U* copy;
  cudaMalloc(&copy, sizeof host);
  cudaMemcpy(copy, host, sizeof host, cudaMemcpyHostToDevice);
  return copy;
}

int main() {
  float out[] = {9, 9, 9}, scratch[8192] = {};
  float* const held = on_device(out);
  const unsigned* const keys = on_device<unsigned>({2, 0, 2, 2, 0});
  if (advised::scatter(held, 3, keys, on_device<float>({1, 2, 3, 4, 5}), 5, on_device(scratch))) return 1;
  cudaMemcpy(out, held, sizeof out, cudaMemcpyDeviceToHost);
  std::printf("%g %g %g", out[0], out[1], out[2]);
}
