// The __atomic built-ins of GCC and Clang, with CAS loops where they have no operation.
//
// Min and max leave as soon as the slot is as good as the operand. They compare as C++ does: a
// NaN operand changes nothing, a NaN in the slot stays, and -0.0 and 0.0 are equal.
// atomicbench: takes order
#pragma once

namespace builtin {

#ifdef ATOMICBENCH_ORDER
constexpr int order = ATOMICBENCH_ORDER;
#else
constexpr int order = __ATOMIC_RELAXED;
#endif
// Only a write can release. So a failed CAS does not, and min and max cannot leave early.
constexpr bool releases = order >= __ATOMIC_RELEASE;
constexpr int read_order = order == __ATOMIC_RELEASE   ? __ATOMIC_RELAXED
                           : order == __ATOMIC_ACQ_REL ? __ATOMIC_ACQUIRE
                                                       : order;

template <int size> struct Unsigned;
template <> struct Unsigned<1> { using type = unsigned char; };
template <> struct Unsigned<2> { using type = unsigned short; };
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
  Bits<T> old = __atomic_load_n(as_bits(slot), releases ? __ATOMIC_RELAXED : order);
  while (wanted(bit_cast<T>(old)) &&
         !__atomic_compare_exchange_n(as_bits(slot), &old, bit_cast<Bits<T>>(next(bit_cast<T>(old))),
                                      true, order, read_order)) {}
  return bit_cast<T>(old);
}

template <class T, class Better> inline T improve(T* slot, T value, Better better) {
  if constexpr (releases)
    return update(slot, [](T) { return true; }, [=](T old) { return better(old) ? value : old; });
  else
    return update(slot, better, [=](T) { return value; });
}

}  // namespace builtin

template <class T> inline T atomic_add(T* slot, T value) {
  if constexpr (builtin::is_float<T>)
    return builtin::update(slot, [](T) { return true; }, [=](T old) { return old + value; });
  else
    return __atomic_fetch_add(slot, value, builtin::order);
}

template <class T> inline T atomic_sub(T* slot, T value) {
  if constexpr (builtin::is_float<T>)
    return builtin::update(slot, [](T) { return true; }, [=](T old) { return old - value; });
  else
    return __atomic_fetch_sub(slot, value, builtin::order);
}

template <class T> inline T atomic_min(T* slot, T value) {
  return builtin::improve(slot, value, [=](T old) { return value < old; });
}

template <class T> inline T atomic_max(T* slot, T value) {
  return builtin::improve(slot, value, [=](T old) { return value > old; });
}

template <class T> inline T atomic_exchange(T* slot, T value) {
  using namespace builtin;
  return bit_cast<T>(__atomic_exchange_n(as_bits(slot), bit_cast<Bits<T>>(value), order));
}

template <class T> inline T atomic_cas(T* slot, T expected, T desired) {
  using namespace builtin;
  Bits<T> old = bit_cast<Bits<T>>(expected);
  __atomic_compare_exchange_n(as_bits(slot), &old, bit_cast<Bits<T>>(desired), false, order,
                              read_order);
  return bit_cast<T>(old);
}

template <class T> inline T atomic_load(T* slot) {
  using namespace builtin;
  return bit_cast<T>(__atomic_load_n(as_bits(slot), order));
}

template <class T> inline void atomic_store(T* slot, T value) {
  using namespace builtin;
  __atomic_store_n(as_bits(slot), bit_cast<Bits<T>>(value), order);
}

template <class T> inline T atomic_inc(T* slot) {
  return atomic_add(slot, T(1));
}

template <class T> inline T atomic_dec(T* slot) {
  return atomic_sub(slot, T(1));
}

template <class T> inline T atomic_inc_wrap(T* slot, T limit) {
  const auto next = [=](T old) { return old >= limit ? T(0) : T(old + 1); };
  return builtin::update(slot, [](T) { return true; }, next);
}

template <class T> inline T atomic_dec_wrap(T* slot, T limit) {
  const auto next = [=](T old) { return old == 0 || old > limit ? limit : T(old - 1); };
  return builtin::update(slot, [](T) { return true; }, next);
}

template <class T> inline T atomic_and(T* slot, T value) {
  return __atomic_fetch_and(slot, value, builtin::order);
}

template <class T> inline T atomic_or(T* slot, T value) {
  return __atomic_fetch_or(slot, value, builtin::order);
}

template <class T> inline T atomic_xor(T* slot, T value) {
  return __atomic_fetch_xor(slot, value, builtin::order);
}

template <class T> inline T atomic_mul(T* slot, T value) {
  // An integer product is unsigned, since a signed one may not overflow.
  using Product = decltype(T() * 1ull);
  const auto next = [=](T old) { return T(Product(old) * Product(value)); };
  return builtin::update(slot, [](T) { return true; }, next);
}
