// --types int64 --ops load,store,or --order seq_cst
// Relaxed accesses between fences, which are enough for any ATOMICBENCH_ORDER.
// atomicbench: takes order

__device__ long long atomic_load(long long* slot) {
  __threadfence();
  const long long old = *(volatile long long*)slot;
  __threadfence();
  return old;
}

__device__ void atomic_store(long long* slot, long long value) {
  __threadfence();
  *(volatile long long*)slot = value;
}

__device__ long long atomic_or(long long* slot, long long value) {
  __threadfence();
  const long long old = atomicOr(slot, value);
  __threadfence();
  return old;
}
