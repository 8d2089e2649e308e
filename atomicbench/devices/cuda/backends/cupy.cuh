// CUDA's built-in atomics, with the gaps in their overloads filled the usual way.
//
// Float min and max are CAS loops that leave as soon as the slot is as good as the operand. They
// compare as C++ does: a NaN operand changes nothing, a NaN in the slot stays, and -0.0 and 0.0
// are equal, so the one that came first stays.
#pragma once

namespace builtin {

template <int size> struct Unsigned;
template <> struct Unsigned<4> { using type = unsigned int; };
template <> struct Unsigned<8> { using type = unsigned long long; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;

template <class T> constexpr bool is_float = T(0.5) != T(0);

template <class To, class From> __device__ To bit_cast(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

template <class T> __device__ Bits<T>* as_bits(T* slot) { return reinterpret_cast<Bits<T>*>(slot); }

template <bool minimum, class T> __device__ T improve(T* slot, T value) {
  T old = *static_cast<volatile T*>(slot);
  while (minimum ? value < old : value > old) {
    const Bits<T> expected = bit_cast<Bits<T>>(old);
    const Bits<T> found = atomicCAS(as_bits(slot), expected, bit_cast<Bits<T>>(value));
    if (found == expected) break;
    old = bit_cast<T>(found);
  }
  return old;
}

}  // namespace builtin

template <class T> __device__ T atomic_add(T* slot, T value) {
  if constexpr (builtin::is_float<T>) return atomicAdd(slot, value);
  else return T(atomicAdd(builtin::as_bits(slot), builtin::Bits<T>(value)));
}

template <class T> __device__ T atomic_sub(T* slot, T value) {
  if constexpr (builtin::is_float<T>) return atomicAdd(slot, -value);
  else return T(atomicAdd(builtin::as_bits(slot), -builtin::Bits<T>(value)));
}

template <class T> __device__ T atomic_min(T* slot, T value) {
  if constexpr (builtin::is_float<T>) return builtin::improve<true>(slot, value);
  else return atomicMin(slot, value);
}

template <class T> __device__ T atomic_max(T* slot, T value) {
  if constexpr (builtin::is_float<T>) return builtin::improve<false>(slot, value);
  else return atomicMax(slot, value);
}

template <class T> __device__ T atomic_exchange(T* slot, T value) {
  using namespace builtin;
  return bit_cast<T>(atomicExch(as_bits(slot), bit_cast<Bits<T>>(value)));
}

template <class T> __device__ T atomic_cas(T* slot, T expected, T desired) {
  using namespace builtin;
  return bit_cast<T>(
      atomicCAS(as_bits(slot), bit_cast<Bits<T>>(expected), bit_cast<Bits<T>>(desired)));
}
