// libcu++'s cuda::atomic_ref, relaxed, at device scope.
#pragma once

#include <cuda/atomic>

#define LIBCUDACXX_FORWARD(name, method)                                \
  template <class T> __device__ T name(T* slot, T value) {              \
    return cuda::atomic_ref<T, cuda::thread_scope_device>(*slot).method( \
        value, cuda::memory_order_relaxed);                             \
  }

LIBCUDACXX_FORWARD(atomic_add, fetch_add)
LIBCUDACXX_FORWARD(atomic_sub, fetch_sub)
LIBCUDACXX_FORWARD(atomic_min, fetch_min)
LIBCUDACXX_FORWARD(atomic_max, fetch_max)
LIBCUDACXX_FORWARD(atomic_exchange, exchange)

template <class T> __device__ T atomic_cas(T* slot, T expected, T desired) {
  cuda::atomic_ref<T, cuda::thread_scope_device>(*slot).compare_exchange_strong(
      expected, desired, cuda::memory_order_relaxed);
  return expected;
}
