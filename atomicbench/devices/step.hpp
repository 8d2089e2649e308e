// One operation of the workload, for the CPU loop and the CUDA loop. The backend's file is
// included first. The build defines ATOMICBENCH_OP, _FUNCTION, _TYPE, _OTHER_TYPE and _BITS.
// No standard header is used, because NVRTC has none.
#pragma once

#ifdef __CUDACC__
#define ATOMICBENCH_INLINE __device__ __forceinline__
#else
#define ATOMICBENCH_INLINE inline __attribute__((always_inline))
#endif

namespace atomicbench {

using u32 = unsigned int;
using u64 = unsigned long long;
using Bits = ATOMICBENCH_BITS;

enum class Op { add, sub, min, max, exchange, cas };
constexpr Op op = Op::ATOMICBENCH_OP;

template <bool first, class A, class B> struct Choose { using type = A; };
template <class A, class B> struct Choose<false, A, B> { using type = B; };

// Whether the backend has the operation for U.
template <class U> struct Offers {
  template <class V>
  static ATOMICBENCH_INLINE auto binary(V* p) -> decltype(ATOMICBENCH_FUNCTION(p, V()), char());
  template <class V>
  static ATOMICBENCH_INLINE auto ternary(V* p)
      -> decltype(ATOMICBENCH_FUNCTION(p, V(), V()), char());
  static ATOMICBENCH_INLINE int binary(const void*);
  static ATOMICBENCH_INLINE int ternary(const void*);
  static constexpr bool value =
      (op == Op::cas ? sizeof(ternary((U*)nullptr)) : sizeof(binary((U*)nullptr))) == 1;
};

// int64_t is `long` on Linux and CUDA's atomics take `long long`; accept either.
using T = Choose<Offers<ATOMICBENCH_TYPE>::value, ATOMICBENCH_TYPE, ATOMICBENCH_OTHER_TYPE>::type;
static_assert(Offers<T>::value, "ATOMICBENCH_UNSUPPORTED");

template <class To, class From> ATOMICBENCH_INLINE To bit_cast(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

ATOMICBENCH_INLINE Bits load_relaxed(const T* slot) {
#ifdef __CUDACC__
  return bit_cast<Bits>(*static_cast<const volatile T*>(slot));
#else
  return __atomic_load_n(reinterpret_cast<const Bits*>(slot), __ATOMIC_RELAXED);
#endif
}

// The slot's bits before and after, as the returned value implies them. A loop that does not
// read `after` does not pay for it.
struct Change { Bits before, after; };

template <class U> ATOMICBENCH_INLINE Change step(U* slot, Bits operand) {
  if constexpr (!Offers<U>::value) {
    return {};
  } else if constexpr (op == Op::cas) {
    const Bits seen = load_relaxed(slot), next = seen + 1;
    const U old = ATOMICBENCH_FUNCTION(slot, bit_cast<U>(seen), bit_cast<U>(next));
    const Bits before = bit_cast<Bits>(old);
    return {before, before == seen ? next : before};
  } else {
    const U value = bit_cast<U>(operand);
    const U old = ATOMICBENCH_FUNCTION(slot, value);
    const U now = op == Op::add   ? U(old + value)
                  : op == Op::sub ? U(old - value)
                  : op == Op::min ? (value < old ? value : old)
                  : op == Op::max ? (value > old ? value : old)
                                  : value;
    return {bit_cast<Bits>(old), bit_cast<Bits>(now)};
  }
}

}  // namespace atomicbench
