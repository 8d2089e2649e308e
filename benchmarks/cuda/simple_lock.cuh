// --types float64 --ops mul
// The lock of the textbooks.
__device__ int lock;

__device__ double atomic_mul(double* slot, double value) {
  while (atomicCAS(&lock, 0, 1) != 0) {}
  __threadfence();
  const double old = *slot;
  *slot = old * value;
  __threadfence();
  atomicExch(&lock, 0);
  return old;
}
