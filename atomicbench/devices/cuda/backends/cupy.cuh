// CUDA's built-in atomics, with the gaps in their overloads filled the usual way.
//
// Float min and max are CAS loops that leave as soon as the slot is as good as the operand. They
// compare as C++ does: a NaN operand changes nothing, a NaN in the slot stays, and -0.0 and 0.0
// are equal, so the one that came first stays.
//
// An 8- or 16-bit integer is changed through the aligned 32-bit word that holds it: by a CAS loop,
// or for and, or and xor by the word's own instruction. CUDA has only a 16-bit CAS for them.
// atomicbench: takes order,scope
#pragma once

#if defined(ATOMICBENCH_ORDER) || defined(ATOMICBENCH_SCOPE)
#include "cupy_ordered.cuh"
#else
namespace builtin {
constexpr bool acquires = false, releases = false;
using ::atomicAdd, ::atomicMin, ::atomicMax, ::atomicExch, ::atomicCAS;
using ::atomicInc, ::atomicDec, ::atomicAnd, ::atomicOr, ::atomicXor;
template <class T> __device__ T load(T* slot) { return *static_cast<volatile T*>(slot); }
template <class T> __device__ void store(T* slot, T value) { *static_cast<volatile T*>(slot) = value; }
}  // namespace builtin
#endif

namespace builtin {

template <int size> struct Unsigned;
template <> struct Unsigned<1> { using type = unsigned char; };
template <> struct Unsigned<2> { using type = unsigned short; };
template <> struct Unsigned<4> { using type = unsigned int; };
template <> struct Unsigned<8> { using type = unsigned long long; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;

template <class T> constexpr bool is_float = T(0.5) != T(0);

template <class To, class From> __device__ To bit_cast(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

template <class T> __device__ Bits<T>* as_bits(T* slot) { return reinterpret_cast<Bits<T>*>(slot); }

template <class T, class Next> __device__ T update(T* slot, Next next) {
  Bits<T> expected, found = *static_cast<volatile Bits<T>*>(as_bits(slot));
  do {
    expected = found;
    found = atomicCAS(as_bits(slot), expected, bit_cast<Bits<T>>(next(bit_cast<T>(expected))));
  } while (found != expected);
  return bit_cast<T>(found);
}

template <class T> constexpr bool is_narrow = sizeof(T) < 4;

// A narrow slot, as a part of its word.
template <class T> struct Part {
  unsigned* word;
  unsigned shift;

  // The word is found by subtraction, so that the compiler still knows which memory it is in.
  __device__ explicit Part(T* slot) {
    const unsigned offset = reinterpret_cast<unsigned long long>(slot) % 4;
    word = reinterpret_cast<unsigned*>(reinterpret_cast<char*>(slot) - offset);
    shift = 8 * offset;
  }
  __device__ unsigned placed(T value) const { return unsigned(Bits<T>(value)) << shift; }
  __device__ unsigned others() const { return ~placed(T(-1)); }
  __device__ T taken_from(unsigned whole) const { return T(whole >> shift); }
};

// It tries again whenever any part of the word has changed. With `may_exit`, a call that would
// change nothing only reads.
template <bool may_exit = false, class T, class Next> __device__ T update_part(T* slot, Next next) {
  const Part<T> part(slot);
  unsigned seen;
  if constexpr (may_exit && acquires) seen = load(part.word);
  else seen = *static_cast<volatile unsigned*>(part.word);
  for (;;) {
    const T old = part.taken_from(seen), wanted = T(next(old));
    if (may_exit && !releases && wanted == old) return old;
    const unsigned found = atomicCAS(part.word, seen, (seen & part.others()) | part.placed(wanted));
    if (found == seen) return old;
    seen = found;
  }
}

template <bool minimum, class T> __device__ T improve(T* slot, T value) {
  if constexpr (releases)  // only a write can, so it may not leave early
    return update(slot, [=](T old) { return (minimum ? value < old : value > old) ? value : old; });
  T old;
  if constexpr (acquires) old = bit_cast<T>(load(as_bits(slot)));
  else old = *static_cast<volatile T*>(slot);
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
  if constexpr (builtin::is_narrow<T>)
    return builtin::update_part(slot, [=](T old) { return old + value; });
  else if constexpr (builtin::is_float<T>) return builtin::atomicAdd(slot, value);
  else return T(builtin::atomicAdd(builtin::as_bits(slot), builtin::Bits<T>(value)));
}

template <class T> __device__ T atomic_sub(T* slot, T value) {
  if constexpr (builtin::is_narrow<T>)
    return builtin::update_part(slot, [=](T old) { return old - value; });
  else if constexpr (builtin::is_float<T>) return builtin::atomicAdd(slot, -value);
  else return T(builtin::atomicAdd(builtin::as_bits(slot), -builtin::Bits<T>(value)));
}

template <class T> __device__ T atomic_min(T* slot, T value) {
  if constexpr (builtin::is_narrow<T>)
    return builtin::update_part<true>(slot, [=](T old) { return value < old ? value : old; });
  else if constexpr (builtin::is_float<T>) return builtin::improve<true>(slot, value);
  else return builtin::atomicMin(slot, value);
}

template <class T> __device__ T atomic_max(T* slot, T value) {
  if constexpr (builtin::is_narrow<T>)
    return builtin::update_part<true>(slot, [=](T old) { return value > old ? value : old; });
  else if constexpr (builtin::is_float<T>) return builtin::improve<false>(slot, value);
  else return builtin::atomicMax(slot, value);
}

template <class T> __device__ T atomic_exchange(T* slot, T value) {
  using namespace builtin;
  if constexpr (is_narrow<T>) return update_part(slot, [=](T) { return value; });
  else return bit_cast<T>(builtin::atomicExch(as_bits(slot), bit_cast<Bits<T>>(value)));
}

template <class T> __device__ T atomic_cas(T* slot, T expected, T desired) {
  using namespace builtin;
  if constexpr (sizeof(T) == 1)
    return update_part<true>(slot, [=](T old) { return old == expected ? desired : old; });
  else
    return bit_cast<T>(
        builtin::atomicCAS(as_bits(slot), bit_cast<Bits<T>>(expected), bit_cast<Bits<T>>(desired)));
}

template <class T> __device__ T atomic_load(T* slot) {
  return builtin::bit_cast<T>(builtin::load(builtin::as_bits(slot)));
}

template <class T> __device__ void atomic_store(T* slot, T value) {
  builtin::store(builtin::as_bits(slot), builtin::bit_cast<builtin::Bits<T>>(value));
}

template <class T> __device__ T atomic_inc(T* slot) { return atomic_add(slot, T(1)); }
template <class T> __device__ T atomic_dec(T* slot) { return atomic_sub(slot, T(1)); }

template <class T> __device__ T atomic_inc_wrap(T* slot, T limit) {
  [[maybe_unused]] const auto next = [=](T old) { return old >= limit ? T(0) : old + 1; };
  if constexpr (builtin::is_narrow<T>) return builtin::update_part(slot, next);
  else if constexpr (sizeof(T) == 4) return builtin::atomicInc(slot, limit);
  else return builtin::update(slot, next);
}

template <class T> __device__ T atomic_dec_wrap(T* slot, T limit) {
  [[maybe_unused]] const auto next = [=](T old) { return old == 0 || old > limit ? limit : old - 1; };
  if constexpr (builtin::is_narrow<T>) return builtin::update_part(slot, next);
  else if constexpr (sizeof(T) == 4) return builtin::atomicDec(slot, limit);
  else return builtin::update(slot, next);
}

template <class T> __device__ T atomic_and(T* slot, T value) {
  if constexpr (builtin::is_narrow<T>) {
    const builtin::Part<T> part(slot);
    return part.taken_from(builtin::atomicAnd(part.word, part.placed(value) | part.others()));
  } else {
    return T(builtin::atomicAnd(builtin::as_bits(slot), builtin::Bits<T>(value)));
  }
}

template <class T> __device__ T atomic_or(T* slot, T value) {
  if constexpr (builtin::is_narrow<T>) {
    const builtin::Part<T> part(slot);
    return part.taken_from(builtin::atomicOr(part.word, part.placed(value)));
  } else {
    return T(builtin::atomicOr(builtin::as_bits(slot), builtin::Bits<T>(value)));
  }
}

template <class T> __device__ T atomic_xor(T* slot, T value) {
  if constexpr (builtin::is_narrow<T>) {
    const builtin::Part<T> part(slot);
    return part.taken_from(builtin::atomicXor(part.word, part.placed(value)));
  } else {
    return T(builtin::atomicXor(builtin::as_bits(slot), builtin::Bits<T>(value)));
  }
}

template <class T> __device__ T atomic_mul(T* slot, T value) {
  // An integer product is unsigned, since a signed one may not overflow.
  using Product = decltype(T() * 1ull);
  const auto next = [=](T old) { return T(Product(old) * Product(value)); };
  if constexpr (builtin::is_narrow<T>) return builtin::update_part(slot, next);
  else return builtin::update(slot, next);
}

// Halves, and pairs of them. atomicbench includes the header of the type that it asks for.
namespace builtin {

template <bool minimum, class Lane, class T> __device__ T improve_lanes(T* slot, T value) {
  Bits<T> old;
  if constexpr (acquires) old = load(as_bits(slot));
  else old = *static_cast<volatile Bits<T>*>(as_bits(slot));
  for (;;) {
    Bits<T> best = 0;
    for (int shift = 0; shift < 8 * sizeof(T); shift += 16) {
      const unsigned short held = old >> shift, given = bit_cast<Bits<T>>(value) >> shift;
      const Lane a = bit_cast<Lane>(given), b = bit_cast<Lane>(held);
      best |= Bits<T>((minimum ? __hlt(a, b) : __hgt(a, b)) ? given : held) << shift;
    }
    const Bits<T> found = best == old && !releases ? old : atomicCAS(as_bits(slot), old, best);
    if (found == old) return bit_cast<T>(old);
    old = found;
  }
}

}  // namespace builtin

#define BUILTIN_HALF(T, Lane, negated)                                                         \
  __device__ inline T atomic_add(T* slot, T value) { return builtin::atomicAdd(slot, value); } \
  __device__ inline T atomic_sub(T* slot, T value) { return atomic_add(slot, negated(value)); } \
  __device__ inline T atomic_min(T* slot, T value) {                                           \
    return builtin::improve_lanes<true, Lane>(slot, value);                                    \
  }                                                                                            \
  __device__ inline T atomic_max(T* slot, T value) {                                           \
    return builtin::improve_lanes<false, Lane>(slot, value);                                   \
  }

#ifdef __CUDA_FP16_TYPES_EXIST__
BUILTIN_HALF(__half, __half, __hneg)
BUILTIN_HALF(__half2, __half, __hneg2)
#endif
#ifdef __CUDA_BF16_TYPES_EXIST__
BUILTIN_HALF(__nv_bfloat16, __nv_bfloat16, __hneg)
BUILTIN_HALF(__nv_bfloat162, __nv_bfloat16, __hneg2)
#endif
