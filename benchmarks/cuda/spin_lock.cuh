// --types int32 --ops add,exchange
// One lock for every operation. It counts its tries, and sleeps after many.
static __device__ unsigned locks[2];

template <class Next> __device__ int under_lock(int* slot, unsigned* lock, Next next) {
  for (unsigned tries = 0; atomicCAS(lock, 0u, 1u) != 0; ++tries)
    if (tries > 50) __nanosleep(100);
  __threadfence();
  const int old = *slot;
  *slot = next(old);
  __threadfence();
  atomicExch(lock, 0u);
  return old;
}

__device__ int atomic_add(int* slot, int value) {
  return under_lock(slot, locks, [=](int old) { return int(unsigned(old) + value); });
}

__device__ int atomic_exchange(int* slot, int value) {
  return under_lock(slot, locks + 0, [=](int) { return value; });
}
