// One operation of the workload, for the CPU loop and the CUDA loop. The backend's file is
// included first. macros.py defines the ATOMICBENCH_ macros from the tables.
// No standard header is used, because NVRTC has none.
#pragma once

#ifdef __CUDACC__
#define ATOMICBENCH_INLINE __device__ __forceinline__
#define ATOMICBENCH_DATA __device__
#else
#define ATOMICBENCH_INLINE inline __attribute__((always_inline))
#define ATOMICBENCH_DATA __attribute__((visibility("default")))
#endif

namespace atomicbench {

using u32 = unsigned int;
using u64 = unsigned long long;
using Bits = ATOMICBENCH_BITS;
using Counter = ATOMICBENCH_COUNTER;

template <bool first, class A, class B> struct Choose { using type = A; };
template <class A, class B> struct Choose<false, A, B> { using type = B; };

// Whether the backend has the operation for U.
template <class U>
ATOMICBENCH_INLINE auto offers(U* slot, U expected, U value) -> decltype(ATOMICBENCH_CALL, char());
template <class U> ATOMICBENCH_INLINE int offers(const void*, U, U);
template <class U> constexpr bool offered = sizeof(offers((U*)nullptr, U(), U())) == 1;

// int64_t is `long` on Linux and CUDA's atomics take `long long`; accept either.
using T = Choose<offered<ATOMICBENCH_TYPE>, ATOMICBENCH_TYPE, ATOMICBENCH_OTHER_TYPE>::type;
static_assert(offered<T>, "ATOMICBENCH_UNSUPPORTED");

template <class R> constexpr bool is_value = true;
template <> constexpr bool is_value<void> = false;
template <class U>
ATOMICBENCH_INLINE auto result(U* slot, U expected, U value) -> decltype(ATOMICBENCH_CALL);
template <class U> ATOMICBENCH_INLINE void result(const void*, U, U);
template <class U>
constexpr bool returns = ATOMICBENCH_RETURNS && is_value<decltype(result((U*)nullptr, U(), U()))>;

// The build looks for this text in the binary: whether the first type was taken, and `returns`.
extern "C" {
ATOMICBENCH_DATA char atomicbench_facts[] = {
    '<', 'a', 't', 'o', 'm', 'i', 'c', 'b', 'e', 'n', 'c', 'h', ' ',
    '0' + offered<ATOMICBENCH_TYPE>, '0' + returns<T>, '>'};
#ifdef _LIBCUDACXX_CUDA_API_VERSION
#define ATOMICBENCH_QUOTE(text) #text
#define ATOMICBENCH_TEXT(macro) ATOMICBENCH_QUOTE(macro)
ATOMICBENCH_DATA char atomicbench_library[] =
    "<atomicbench libcu++ " ATOMICBENCH_TEXT(_LIBCUDACXX_CUDA_API_VERSION) ">";
#endif
}

// Timed halves are positive in min and max, where their bits are ordered as they are.
template <class U> using Number = typename Choose<ATOMICBENCH_HALF, Bits, U>::type;

template <class To, class From> ATOMICBENCH_INLINE To bit_cast(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

ATOMICBENCH_INLINE Bits load_relaxed(const T* slot) {
#ifdef __CUDACC__
  return bit_cast<Bits>(*reinterpret_cast<const volatile Number<T>*>(slot));
#else
  return __atomic_load_n(reinterpret_cast<const Bits*>(slot), __ATOMIC_RELAXED);
#endif
}

// So that the host's compilers all make a bit in the same way.
template <class U> ATOMICBENCH_INLINE U opaque(U value) {
#ifndef __CUDACC__
  asm("" : "+r"(value));
#endif
  return value;
}

ATOMICBENCH_INLINE void store_plainly(T* slot, Bits bits) { *slot = bit_cast<T>(bits); }

// What an operation's row may use.
// Arithmetic makes an `int` of a narrow integer, so the two sides can differ in type.
template <class Yes, class No> ATOMICBENCH_INLINE auto select(bool test, Yes yes, No no) {
  return test ? yes : no;
}
template <class U> ATOMICBENCH_INLINE bool less(U a, U b) { return a < b; }
template <class U> ATOMICBENCH_INLINE bool same(U a, U b) {
  return bit_cast<Bits>(a) == bit_cast<Bits>(b);
}

// The slot's bits before and after, as the returned value implies them. A loop that does not
// read `after` does not pay for it.
struct Change { Bits before, after; };

template <class N>
ATOMICBENCH_INLINE Bits leaves(const N old, [[maybe_unused]] const N expected,
                               [[maybe_unused]] const N value) {
  [[maybe_unused]] const N zero = 0, one = 1;
  return bit_cast<Bits>(N(ATOMICBENCH_LEAVES));
}

template <class U>
ATOMICBENCH_INLINE Change apply(U* slot, [[maybe_unused]] const U expected, const U value) {
  if constexpr (returns<U>) {
    using N = Number<U>;
    const U old = ATOMICBENCH_CALL;
    return {bit_cast<Bits>(old), leaves(bit_cast<N>(old), bit_cast<N>(expected), bit_cast<N>(value))};
  } else {
    if constexpr (offered<U>) ATOMICBENCH_CALL;
    return {bit_cast<Bits>(expected), bit_cast<Bits>(value)};  // true of a store alone
  }
}

// One call of a timed loop. The kinds in workload/operands/ explain what it makes of the counter.
template <bool counted> ATOMICBENCH_INLINE Change step(T* slot, Counter counter) {
  constexpr Bits start = ATOMICBENCH_START;
  Bits operand = (counter >> ATOMICBENCH_COUNTER_SHIFT) * ATOMICBENCH_SPREAD;  // in each lane
  if constexpr (ATOMICBENCH_WALKS) {
    const Bits place = operand >> ATOMICBENCH_PLACE_SHIFT;
    if (__builtin_expect(place == 0, 0)) store_plainly(slot, start);
    operand = start ^ opaque(Bits(Bits(1) << place));
  } else if constexpr (ATOMICBENCH_RESTARTS_RAMP) {
    if (__builtin_expect(operand == start, 0)) {
      store_plainly(slot, start);
      operand = start ^ 1;  // the next value, from either end
    }
  }
  const bool loads = ATOMICBENCH_SUCCESSOR || (counted && !ATOMICBENCH_RETURNS);
  const Bits seen = loads ? load_relaxed(slot) : 0;
  const Bits value = ATOMICBENCH_SUCCESSOR ? Bits(seen + 1) : operand;
  return apply(slot, bit_cast<T>(seen), bit_cast<T>(value));
}

// A thread's calls from the tape. With `loads`, each expects what it has just seen in its slot.
// A row whose last word is set is our half of a contest: a store against loads, or a load.
ATOMICBENCH_INLINE void play(T* slots, u64* row, u64 turns, bool loads) {
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (u64* const end = row + 4 * turns; row != end; row += 4) {
    T* const slot = slots + row[0];
    if ((ATOMICBENCH_ONLY_READS || !ATOMICBENCH_RETURNS) && row[3]) {
      if (ATOMICBENCH_ONLY_READS) store_plainly(slot, Bits(row[1]));
      else row[3] = load_relaxed(slot);
      continue;
    }
    const Bits expected = loads ? load_relaxed(slot) : Bits(row[2]);
    row[3] = apply(slot, bit_cast<T>(expected), bit_cast<T>(Bits(row[1]))).before;
    row[2] = expected;
  }
}

}  // namespace atomicbench
