// Add on `m` slots, written apart from atomicbench. With nvcc it is a program that prints its
// nanoseconds per operation: peer N BLOCKS THREADS M REPEATS. The build defines ELEMENT.
using T = ELEMENT;

extern "C" __global__ void add(T* slots, unsigned n, unsigned m, T value) {
  const unsigned stride = gridDim.x * blockDim.x, step = stride % m;
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (unsigned slot = i % m; i < n; i += stride, slot += step, slot -= slot >= m ? m : 0)
    atomicAdd(slots + slot, value);
}

#ifndef __CUDACC_RTC__
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void require(cudaError_t status) {
  if (status) std::fprintf(stderr, "%s\n", cudaGetErrorString(status)), std::exit(1);
}

int main(int, char** argv) {
  const unsigned n = std::atol(argv[1]), blocks = std::atol(argv[2]), threads = std::atol(argv[3]);
  const unsigned m = std::atol(argv[4]);
  std::vector<float> times(std::atol(argv[5]));
  T* slots;
  require(cudaMalloc(&slots, m * sizeof(T)));
  cudaEvent_t start, end;
  require(cudaEventCreate(&start));
  require(cudaEventCreate(&end));
  for (float& ms : times) {  // the median leaves out the first launch, which loads the kernel
    require(cudaMemset(slots, 0, m * sizeof(T)));
    require(cudaEventRecord(start));
    add<<<blocks, threads>>>(slots, n, m, T(1));
    require(cudaGetLastError());
    require(cudaEventRecord(end));
    require(cudaEventSynchronize(end));
    require(cudaEventElapsedTime(&ms, start, end));
  }
  T first;
  require(cudaMemcpy(&first, slots, sizeof first, cudaMemcpyDeviceToHost));
  if (first != T((n + m - 1) / m)) return std::fputs("the kernel did not do its work\n", stderr), 1;
  std::sort(times.begin(), times.end());
  std::printf("%.9g\n", 1e6 * times[times.size() / 2] / n);
}
#endif
