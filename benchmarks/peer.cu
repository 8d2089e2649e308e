// Add on `m` slots, written apart from atomicbench. With nvcc it is a program that prints its
// nanoseconds per operation: peer N BLOCKS M. T is defined by the build.
extern "C" __global__ void add(T* slots, unsigned n, unsigned m, T value) {
  const unsigned stride = gridDim.x * blockDim.x, step = stride % m;
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned slot = i % m; i < n; i += stride, slot += step, slot -= slot >= m ? m : 0)
    atomicAdd(slots + slot, value);
}

#ifndef __CUDACC_RTC__
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int, char** argv) {
  const unsigned n = std::atol(argv[1]), blocks = std::atol(argv[2]), m = std::atol(argv[3]);
  T* slots;
  cudaMalloc(&slots, m * sizeof(T));
  cudaEvent_t start, end;
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  std::vector<float> times(11);
  for (float& ms : times) {
    cudaMemset(slots, 0, m * sizeof(T));
    cudaEventRecord(start);
    add<<<blocks, 256>>>(slots, n, m, T(1));
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    cudaEventElapsedTime(&ms, start, end);
  }
  T first;
  if (cudaMemcpy(&first, slots, sizeof first, cudaMemcpyDeviceToHost) || first != T((n + m - 1) / m))
    return 1;
  std::sort(times.begin(), times.end());
  std::printf("%.9f\n", 1e6 * times[times.size() / 2] / n);
}
#endif
