// CuPy's own atomics, as its scatter kernels use them. Give CuPy's _core/include with --include.
#include <cupy/atomics.cuh>

template <class T> __device__ auto atomic_add(T* slot, T value) -> decltype(atomicAdd(slot, value)) {
  return atomicAdd(slot, value);
}

template <class T> __device__ auto atomic_min(T* slot, T value) -> decltype(atomicMin(slot, value)) {
  return atomicMin(slot, value);
}

template <class T> __device__ auto atomic_max(T* slot, T value) -> decltype(atomicMax(slot, value)) {
  return atomicMax(slot, value);
}

#ifdef __CUDA_FP16_TYPES_EXIST__
#include <cupy/float16.cuh>

__device__ __half atomic_add(__half* slot, __half value) {
  const float16 given = float16::from_bits(__half_as_ushort(value));
  return __ushort_as_half(atomicAdd(reinterpret_cast<float16*>(slot), given).to_bits());
}
#endif
