// libcu++'s cuda::atomic_ref: relaxed and at device scope, unless another is asked for.
// atomicbench: takes order,scope
#pragma once

#include <cuda/atomic>

namespace libcudacxx {

#ifdef ATOMICBENCH_ORDER
constexpr auto order = cuda::memory_order(ATOMICBENCH_ORDER);
#else
constexpr auto order = cuda::memory_order_relaxed;
#endif
#ifdef ATOMICBENCH_SCOPE
constexpr auto scope = cuda::thread_scope(ATOMICBENCH_SCOPE);
#else
constexpr auto scope = cuda::thread_scope_device;
#endif

template <class T> using Ref = cuda::atomic_ref<T, scope>;

// It has no arithmetic on halves.
template <class T> using Number = cuda::std::enable_if_t<!__is_class(T)>;

template <class T, class Next> __device__ T update(T* slot, Next next) {
  T old = Ref<T>(*slot).load(cuda::memory_order_relaxed);
  while (!Ref<T>(*slot).compare_exchange_weak(old, next(old), order)) {}
  return old;
}

}  // namespace libcudacxx

#define LIBCUDACXX_FORWARD(name, method)                               \
  template <class T, class = libcudacxx::Number<T>>                    \
  __device__ auto name(T* slot, T value) {                             \
    return libcudacxx::Ref<T>(*slot).method(value, libcudacxx::order); \
  }

LIBCUDACXX_FORWARD(atomic_add, fetch_add)
LIBCUDACXX_FORWARD(atomic_sub, fetch_sub)
LIBCUDACXX_FORWARD(atomic_min, fetch_min)
LIBCUDACXX_FORWARD(atomic_max, fetch_max)
LIBCUDACXX_FORWARD(atomic_exchange, exchange)
LIBCUDACXX_FORWARD(atomic_store, store)
LIBCUDACXX_FORWARD(atomic_and, fetch_and)
LIBCUDACXX_FORWARD(atomic_or, fetch_or)
LIBCUDACXX_FORWARD(atomic_xor, fetch_xor)

template <class T> __device__ T atomic_cas(T* slot, T expected, T desired) {
  libcudacxx::Ref<T>(*slot).compare_exchange_strong(expected, desired, libcudacxx::order);
  return expected;
}

template <class T> __device__ T atomic_load(T* slot) {
  return libcudacxx::Ref<T>(*slot).load(libcudacxx::order);
}

template <class T> __device__ T atomic_inc(T* slot) { return atomic_add(slot, T(1)); }
template <class T> __device__ T atomic_dec(T* slot) { return atomic_sub(slot, T(1)); }

template <class T> __device__ T atomic_inc_wrap(T* slot, T limit) {
  return libcudacxx::update(slot, [=](T old) { return old >= limit ? T(0) : T(old + 1); });
}

template <class T> __device__ T atomic_dec_wrap(T* slot, T limit) {
  return libcudacxx::update(slot, [=](T old) { return old == 0 || old > limit ? limit : T(old - 1); });
}

template <class T> __device__ T atomic_mul(T* slot, T value) {
  // An integer product is unsigned, since a signed one may not overflow.
  using Product = decltype(T() * 1ull);
  return libcudacxx::update(slot, [=](T old) { return T(Product(old) * Product(value)); });
}
