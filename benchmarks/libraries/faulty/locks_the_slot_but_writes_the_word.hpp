// --types uint16 --ops add
// Neighbours take different locks, and each writes back the other's half.
// Says: neighbouring slots
#include "../parts.hpp"

inline SpinLock locks[61];

template <class T> T atomic_add(T* slot, T value) {
  const Field<unsigned, T> field(slot);
  SpinLock& lock = locks[reinterpret_cast<std::uintptr_t>(slot) % 61];
  return field.in(under(lock, field.word, [&](unsigned old) { return field.with(old, field.in(old) + value); }));
}
