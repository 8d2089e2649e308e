// C++20's std::atomic_ref. It has no min or max before C++26, so those are CAS loops, which treat
// NaN and -0.0 as the ones in cxx.hpp do.
// atomicbench: takes order
#pragma once

#include <atomic>

namespace standard {

#ifdef ATOMICBENCH_ORDER
constexpr auto order = std::memory_order(ATOMICBENCH_ORDER);
#else
constexpr auto order = std::memory_order_relaxed;
#endif
// Only a write can release, so then min and max cannot leave early.
constexpr bool releases = order >= std::memory_order_release;
constexpr auto first_load = releases ? std::memory_order_relaxed : order;

template <class T, class Next> inline T update(T* slot, Next next) {
  const std::atomic_ref<T> ref(*slot);
  T old = ref.load(std::memory_order_relaxed);
  while (!ref.compare_exchange_weak(old, next(old), order)) {}
  return old;
}

}  // namespace standard

template <class T> inline T atomic_add(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_add(value, standard::order);
}

template <class T> inline T atomic_sub(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_sub(value, standard::order);
}

template <class T> inline T atomic_min(T* slot, T value) {
  using namespace standard;
  if constexpr (releases) return update(slot, [=](T old) { return old > value ? value : old; });
  const std::atomic_ref<T> ref(*slot);
  T old = ref.load(first_load);
  while (value < old && !ref.compare_exchange_weak(old, value, order)) {}
  return old;
}

template <class T> inline T atomic_max(T* slot, T value) {
  using namespace standard;
  if constexpr (releases) return update(slot, [=](T old) { return old < value ? value : old; });
  const std::atomic_ref<T> ref(*slot);
  T old = ref.load(first_load);
  while (value > old && !ref.compare_exchange_weak(old, value, order)) {}
  return old;
}

template <class T> inline T atomic_exchange(T* slot, T value) {
  return std::atomic_ref<T>(*slot).exchange(value, standard::order);
}

template <class T> inline T atomic_cas(T* slot, T expected, T desired) {
  std::atomic_ref<T>(*slot).compare_exchange_strong(expected, desired, standard::order);
  return expected;
}

template <class T> inline T atomic_load(T* slot) {
  return std::atomic_ref<T>(*slot).load(standard::order);
}

template <class T> inline void atomic_store(T* slot, T value) {
  std::atomic_ref<T>(*slot).store(value, standard::order);
}

template <class T> inline T atomic_inc(T* slot) {
  return atomic_add(slot, T(1));
}

template <class T> inline T atomic_dec(T* slot) {
  return atomic_sub(slot, T(1));
}

template <class T> inline T atomic_inc_wrap(T* slot, T limit) {
  return standard::update(slot, [=](T old) { return old < limit ? T(old + 1) : T(0); });
}

template <class T> inline T atomic_dec_wrap(T* slot, T limit) {
  return standard::update(slot, [=](T old) { return old != 0 && old <= limit ? T(old - 1) : limit; });
}

template <class T> inline T atomic_and(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_and(value, standard::order);
}

template <class T> inline T atomic_or(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_or(value, standard::order);
}

template <class T> inline T atomic_xor(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_xor(value, standard::order);
}

template <class T> inline T atomic_mul(T* slot, T value) {
  // An integer product is unsigned, since a signed one may not overflow.
  using Product = decltype(T() * 1ull);
  return standard::update(slot, [=](T old) { return T(Product(old) * Product(value)); });
}
