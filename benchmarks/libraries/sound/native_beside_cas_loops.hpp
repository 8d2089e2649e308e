// --types uint32 --ops add,max,store,load --order seq_cst
// One instruction, a CAS loop, an exchange and a load, all without a lock.
// atomicbench: takes order
#include "../parts.hpp"

template <class T> T atomic_add(T* slot, T value) { return __atomic_fetch_add(slot, value, ATOMICBENCH_ORDER); }
template <class T> T atomic_max(T* slot, T value) { return by_cas(slot, most(value)); }
template <class T> void atomic_store(T* slot, T value) { __atomic_exchange_n(slot, value, ATOMICBENCH_ORDER); }
template <class T> T atomic_load(T* slot) { return __atomic_load_n(slot, ATOMICBENCH_ORDER); }
