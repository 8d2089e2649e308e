namespace advised {

using T = $type;
using u32 = unsigned int;
$constants
__device__ inline T term(T value) { return $term; }
__device__ inline T combine(T a, T b) { return $combined; }

__device__ inline void atomic_combine(T* slot, T value) {
$atomic
}

__device__ inline u32 thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline u32 threads() { return gridDim.x * blockDim.x; }

extern "C" __global__ void clear(T* array, u32 size) {
  for (u32 j = thread(); j < size; j += threads()) array[j] = identity();
}

$strategy
}  // namespace advised
