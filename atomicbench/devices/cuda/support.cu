// The kernels that run before the timed launches of a sample.

// `pattern` is the slot's bits, twice if the slot has 4 bytes.
extern "C" __global__ void fill(unsigned long long* words, unsigned long long size,
                                unsigned long long pattern) {
  const unsigned long long stride = gridDim.x * blockDim.x;
#pragma unroll 1
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += stride)
    words[i] = pattern;
}

// Holds the stream while the host queues a sample, so that no launch waits for the host.
extern "C" __global__ void delay(unsigned long long ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < ns);
}
