// Does nothing.
#include "common.hpp"

#define IDLE(name) \
  template <class T, class... Values> ANYWHERE T name(T* slot, Values...) { return peek(slot); }

IDLE(atomic_add) IDLE(atomic_sub) IDLE(atomic_min) IDLE(atomic_max) IDLE(atomic_exchange) IDLE(atomic_cas)
