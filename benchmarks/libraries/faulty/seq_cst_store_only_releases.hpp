// --types int64 --ops load,store --order seq_cst
// Nothing keeps a later load from passing the store.
// Says: not ordered
// atomicbench: takes order
#include "../parts.hpp"

template <class T> T atomic_load(T* slot) { return __atomic_load_n(slot, ATOMICBENCH_ORDER); }
template <class T> void atomic_store(T* slot, T value) { __atomic_store_n(slot, value, __ATOMIC_RELEASE); }
