// For headers that compile on both devices.
#pragma once

#ifdef __CUDACC__
#define ANYWHERE __device__ inline
#define BUILT_IN "../../atomicbench/devices/cuda/backends/cupy.cuh"
#else
#define ANYWHERE inline
#define BUILT_IN "../../atomicbench/devices/cpu/backends/cxx.hpp"
#endif

namespace good {
#include BUILT_IN
}

template <class T> ANYWHERE T peek(T* slot) { return *static_cast<volatile T*>(slot); }
