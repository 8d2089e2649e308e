// Boost.Atomic, in its default order. It has no min or max.
#include <boost/atomic/atomic_ref.hpp>

template <class T> T atomic_add(T* slot, T value) { return boost::atomic_ref<T>(*slot).fetch_add(value); }
template <class T> T atomic_sub(T* slot, T value) { return boost::atomic_ref<T>(*slot).fetch_sub(value); }
template <class T> T atomic_exchange(T* slot, T value) { return boost::atomic_ref<T>(*slot).exchange(value); }

template <class T> T atomic_cas(T* slot, T expected, T desired) {
  boost::atomic_ref<T>(*slot).compare_exchange_strong(expected, desired);
  return expected;
}
