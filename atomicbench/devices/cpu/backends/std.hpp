// C++20's std::atomic_ref, relaxed. It has no min or max before C++26, so those are CAS loops,
// which treat NaN and -0.0 as the ones in cxx.hpp do.
#pragma once

#include <atomic>

template <class T> inline T atomic_add(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_add(value, std::memory_order_relaxed);
}

template <class T> inline T atomic_sub(T* slot, T value) {
  return std::atomic_ref<T>(*slot).fetch_sub(value, std::memory_order_relaxed);
}

template <class T> inline T atomic_min(T* slot, T value) {
  const std::atomic_ref<T> ref(*slot);
  T old = ref.load(std::memory_order_relaxed);
  while (value < old && !ref.compare_exchange_weak(old, value, std::memory_order_relaxed)) {}
  return old;
}

template <class T> inline T atomic_max(T* slot, T value) {
  const std::atomic_ref<T> ref(*slot);
  T old = ref.load(std::memory_order_relaxed);
  while (value > old && !ref.compare_exchange_weak(old, value, std::memory_order_relaxed)) {}
  return old;
}

template <class T> inline T atomic_exchange(T* slot, T value) {
  return std::atomic_ref<T>(*slot).exchange(value, std::memory_order_relaxed);
}

template <class T> inline T atomic_cas(T* slot, T expected, T desired) {
  std::atomic_ref<T>(*slot).compare_exchange_strong(expected, desired, std::memory_order_relaxed);
  return expected;
}
