// --types uint32 --ops load,add --order seq_cst
// An unlock only releases, so a later load, which takes no lock, can pass the add.
// Says: not ordered
// atomicbench: takes order
#include "../parts.hpp"

struct alignas(64) PaddedLock : SpinLock {};
inline PaddedLock locks[61];

template <class T> T atomic_load(T* slot) { return __atomic_load_n(slot, ATOMICBENCH_ORDER); }
template <class T> T atomic_add(T* slot, T value) {
  return under(locks[reinterpret_cast<std::uintptr_t>(slot) % 61], slot, plus(value));
}
