// Kernels whose atomics come with fences. The comment above each has the rules that give a hint.
#include <cuda/atomic>

#define KERNEL extern "C" __global__ void
#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
template <class T> using OnDevice = cuda::atomic_ref<T, cuda::thread_scope_device>;

// ---- A scatter, with nothing to order

// strong-order wide-scope
KERNEL with_every_default(int* bins, const int* keys, int n) {
#pragma unroll 4
  EACH(i, n) cuda::atomic_ref<int>(bins[keys[i]]).fetch_add(1);
}

// strong-order wide-scope: the compiler may share a result among the warp, which nothing then uses
KERNEL counts_in_one_slot(int* count, const float* x) {
  if (x[threadIdx.x] > 0) cuda::atomic_ref<int>(*count).fetch_add(1);
}

// strong-order
KERNEL with_the_default_order(float* sums, const float* x, const int* keys, int n) {
  EACH(i, n) OnDevice<float>(sums[keys[i]]).fetch_add(x[i]);
}

// strong-order
KERNEL through_shared_memory(int* bins, const int* keys) {
  __shared__ int staged[32];
  staged[threadIdx.x] = keys[threadIdx.x];
  __syncthreads();
  OnDevice<int>(bins[staged[31 - threadIdx.x]]).fetch_add(1);
}

// strong-order: a relaxed call in place of the loop would lose its order
KERNEL by_a_loop(float* most, const float* x, const int* keys) {
  OnDevice<float>(most[keys[threadIdx.x]]).fetch_max(x[threadIdx.x]);
}

// strong-order: somebody chose the scope
KERNEL for_other_gpus(int* bins, const int* keys) {
  const int key = keys[threadIdx.x];
  __threadfence_system();
  atomicAdd_system(bins + key, 1);
}

// ---- A fence that may publish or receive

// none
KERNEL publishes_a_store(int* data, const int* x, int* done) {
  data[threadIdx.x] = x[threadIdx.x];
  cuda::atomic_ref<int>(*done).fetch_add(1);
}

// none
KERNEL publishes_for_its_block(int* data, const int* x, int* done) {
  if (threadIdx.x) data[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  if (!threadIdx.x) OnDevice<int>(*done).fetch_add(1);
}

// none
KERNEL publishes_an_atomic(int* sum, const int* x, int* done) {
  atomicAdd(sum, x[threadIdx.x]);
  __threadfence();
  atomicAdd(done, 1);
}

// none
KERNEL publishes_an_atomic_just_like_it(int* sum, const int* x, int* done) {
  OnDevice<int>(sum[threadIdx.x]).fetch_add(x[threadIdx.x]);
  OnDevice<int>(done[threadIdx.x]).fetch_add(1);
}

// none
KERNEL publishes_its_neighbour(int* sum_and_done, const int* x) {
  OnDevice<int>(sum_and_done[0]).fetch_add(x[threadIdx.x]);
  OnDevice<int>(sum_and_done[1]).fetch_add(1);
}

// none
KERNEL is_published(int* sum, const int* x, volatile int* done) {
  atomicAdd(sum, x[threadIdx.x]);
  __threadfence();
  *done = 1;
}

// none
KERNEL publishes_an_earlier_kernel(int* done) { cuda::atomic_ref<int>(*done).fetch_add(1); }

// none
KERNEL the_last_one_receives(const int* parts, int* total, int* tickets) {
  if (OnDevice<int>(*tickets).fetch_add(1, cuda::memory_order_acquire) == gridDim.x - 1) *total = parts[0] + parts[1];
}

// none
KERNEL receives_through_its_own_array(int* slots, const int* keys, int n) {
#pragma unroll 1
  for (int at = 0; n--;) at = keys[OnDevice<int>(slots[at]).fetch_add(1)];
}

// none
KERNEL receives_after_a_wait(volatile int* ready, const int* x, int* sum) {
  while (!*ready) {}
  __threadfence();
  atomicAdd(sum, x[threadIdx.x]);
}

// none
KERNEL receives_after_a_look(int* ready, const int* x, int* sum) {
  if (*(volatile int*)ready) OnDevice<int>(*sum).fetch_add(x[threadIdx.x]);
}

// none
KERNEL receives_in_shared_memory(const int* x, int* sum) {
  __shared__ volatile int data, ready;
  if (threadIdx.x == 0) {
    data = x[0];
    __threadfence();
    ready = 1;
  } else if (ready) {
    __threadfence();
    atomicAdd(sum, data);
  }
}

// none
KERNEL calls_unread_code(int* done, const int* x) {
  printf("%d", x[0]);
  OnDevice<int>(*done).fetch_add(1);
}
