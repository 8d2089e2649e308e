// The __atomic built-ins of GCC and Clang, relaxed, with CAS loops where they have no operation.
//
// Min and max leave as soon as the slot is as good as the operand. They compare as C++ does: a
// NaN operand changes nothing, a NaN in the slot stays, and -0.0 and 0.0 are equal.
#pragma once

namespace builtin {

template <int size> struct Unsigned;
template <> struct Unsigned<4> { using type = unsigned int; };
template <> struct Unsigned<8> { using type = unsigned long long; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;

template <class T> constexpr bool is_float = T(0.5) != T(0);

template <class To, class From> inline To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> inline Bits<T>* as_bits(T* slot) { return reinterpret_cast<Bits<T>*>(slot); }

// While `wanted(old)`, try to store `next(old)`. It works on the bits because GCC would pass a
// float through the stack, and that store would delay every CAS.
template <class T, class Wanted, class Next> inline T update(T* slot, Wanted wanted, Next next) {
  Bits<T> old = __atomic_load_n(as_bits(slot), __ATOMIC_RELAXED);
  while (wanted(bit_cast<T>(old)) &&
         !__atomic_compare_exchange_n(as_bits(slot), &old, bit_cast<Bits<T>>(next(bit_cast<T>(old))),
                                      true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
  return bit_cast<T>(old);
}

}  // namespace builtin

template <class T> inline T atomic_add(T* slot, T value) {
  if constexpr (builtin::is_float<T>)
    return builtin::update(slot, [](T) { return true; }, [=](T old) { return old + value; });
  else
    return __atomic_fetch_add(slot, value, __ATOMIC_RELAXED);
}

template <class T> inline T atomic_sub(T* slot, T value) {
  if constexpr (builtin::is_float<T>)
    return builtin::update(slot, [](T) { return true; }, [=](T old) { return old - value; });
  else
    return __atomic_fetch_sub(slot, value, __ATOMIC_RELAXED);
}

template <class T> inline T atomic_min(T* slot, T value) {
  return builtin::update(slot, [=](T old) { return value < old; }, [=](T) { return value; });
}

template <class T> inline T atomic_max(T* slot, T value) {
  return builtin::update(slot, [=](T old) { return value > old; }, [=](T) { return value; });
}

template <class T> inline T atomic_exchange(T* slot, T value) {
  using namespace builtin;
  return bit_cast<T>(__atomic_exchange_n(as_bits(slot), bit_cast<Bits<T>>(value), __ATOMIC_RELAXED));
}

template <class T> inline T atomic_cas(T* slot, T expected, T desired) {
  using namespace builtin;
  Bits<T> old = bit_cast<Bits<T>>(expected);
  __atomic_compare_exchange_n(as_bits(slot), &old, bit_cast<Bits<T>>(desired), false,
                              __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return bit_cast<T>(old);
}
