// --types int32 --ops add --memory global,shared
// An add that uses what ordinary CUDA has: a call, each kind of memory, assert and printf.
#ifndef __CUDACC_RTC__
#include <cassert>
#include <cstdio>
#endif

__constant__ unsigned weights[3] = {1, 0, 0};
__device__ unsigned long long calls;

struct Parts { unsigned of[3]; };

__device__ __noinline__ unsigned weighed(Parts parts, unsigned first) {
  unsigned sum = 0;
#pragma unroll 1
  for (unsigned at = first; at < first + 3; ++at) sum += parts.of[at % 3] * weights[at % 3];
  return sum;
}

__device__ int atomic_add(int* slot, int value) {
  __shared__ volatile unsigned staged[1024];
  assert(slot != nullptr);
  if (value == 77) printf("adding %d\n", value);
  atomicAdd(&calls, 1);
  staged[threadIdx.x] = value;
  return atomicAdd(slot, int(weighed({{staged[threadIdx.x], 5, 6}}, threadIdx.x)));
}
