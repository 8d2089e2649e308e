// --types float64 --ops add,store
// A store can land between a locked add's read and its write.
// Says: with add and store on one slot
#include "../parts.hpp"

inline SpinLock the_lock;

inline double atomic_add(double* slot, double value) { return under(the_lock, slot, plus(value)); }
inline void atomic_store(double* slot, double value) { poke(slot, value); }
