// --types uint64 --ops add,max --order acq_rel
// Its lock gives every ATOMICBENCH_ORDER. A native store of ours would be lost under it.
// atomicbench: takes order
#include "../parts.hpp"

struct TicketLock {
  unsigned next = 0, serving = 0;
  void lock() {
    const unsigned ticket = __atomic_fetch_add(&next, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&serving, __ATOMIC_SEQ_CST) != ticket) {}
  }
  void unlock() { __atomic_fetch_add(&serving, 1, __ATOMIC_SEQ_CST); }
};
inline TicketLock the_lock;

template <class T> T atomic_add(T* slot, T value) { return under(the_lock, slot, plus(value)); }
template <class T> T atomic_max(T* slot, T value) { return under(the_lock, slot, most(value)); }
