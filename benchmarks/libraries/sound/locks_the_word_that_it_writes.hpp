// --types uint8 --ops add,store
// It rewrites the whole word, under a lock that the word's slots share.
#include "../parts.hpp"

inline SpinLock locks[61];

template <class T, class Next> T locked(T* slot, Next next) {
  const Field<unsigned, T> field(slot);
  SpinLock& lock = locks[reinterpret_cast<std::uintptr_t>(field.word) % 61];
  return field.in(under(lock, field.word, [&](unsigned old) { return field.with(old, next(field.in(old))); }));
}

template <class T> T atomic_add(T* slot, T value) { return locked(slot, plus(value)); }
template <class T> void atomic_store(T* slot, T value) { locked(slot, just(value)); }
