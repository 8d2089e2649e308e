// Sound kernels, of the kinds that people write around atomics. Each takes (in, out, scratch, sync).
// The benchmark takes out each fence, barrier, acquire and release in turn.

#define KERNEL(name) \
  extern "C" __global__ void name(const int* in, int* out, int* scratch, int* sync)
#define PLACE (blockIdx.x * blockDim.x + threadIdx.x)

__device__ int read_volatile(const int* place) { return *(const volatile int*)place; }
__device__ void write_volatile(int* place, int value) { *(volatile int*)place = value; }

// The block that draws the last ticket adds up, and resets the counter with a plain store.
KERNEL(last_block_sum) {
  __shared__ int sum;
  __shared__ bool is_last;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[PLACE]);
  __syncthreads();
  if (threadIdx.x == 0) {
    scratch[blockIdx.x] = sum;
    __threadfence();
    is_last = atomicAdd(sync, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  if (threadIdx.x < gridDim.x) atomicAdd(out, scratch[threadIdx.x]);
  if (threadIdx.x == 0) *sync = 0;
}

// Every thread fences, and the one that draws the ticket has no fence of its own beside it.
KERNEL(column_sums) {
  __shared__ bool is_last;
  scratch[PLACE] = in[PLACE];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc((unsigned*)sync, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  int sum = 0;
  for (int block = 0; block < gridDim.x; ++block) sum += scratch[block * blockDim.x + threadIdx.x];
  out[threadIdx.x] = sum;
}

// Every access is atomic or volatile, so only a result can show that a fence is missing.
KERNEL(volatile_partial_sums) {
  if (threadIdx.x != 0) return;
  write_volatile(&scratch[blockIdx.x], in[blockIdx.x]);
  __threadfence();
  if (atomicAdd(sync, 1) != gridDim.x - 1) return;
  __threadfence();
  for (int block = 0; block < gridDim.x; ++block) *out += read_volatile(&scratch[block]);
}

KERNEL(float_sum) {
  atomicAdd((float*)scratch, 1.0f / in[PLACE]);
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  if (atomicAdd(sync, 1) != gridDim.x - 1) return;
  __threadfence();
  *out = 10 * atomicExch((float*)scratch, 0.0f);
}

// Blocks add their tiles in turn, as the parts of a split-K product do.
KERNEL(split_k_semaphore) {
  int turn = -1;
  while (__syncthreads_and(turn != blockIdx.x))
    if (threadIdx.x == 0)
      asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(turn) : "l"(sync) : "memory");
  out[threadIdx.x] += in[PLACE];
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(sync), "r"(blockIdx.x + 1) : "memory");
}

// Tiles are handed out by a ticket. A flag of 1 publishes a tile's sum, and 2 its whole prefix.
KERNEL(look_back_scan) {
  if (threadIdx.x != 0) return;
  const int tile = atomicAdd(sync, 1);
  int *flags = sync + 1, *sums = scratch, *prefixes = scratch + gridDim.x, before = 0;
  sums[tile] = in[tile];
  __threadfence();
  write_volatile(&flags[tile], 1);
  for (int earlier = tile - 1, flag = 0; earlier >= 0 && flag != 2; --earlier) {
    while ((flag = read_volatile(&flags[earlier])) == 0) {}
    __threadfence();
    before += flag == 2 ? prefixes[earlier] : sums[earlier];
  }
  out[tile] = prefixes[tile] = before + in[tile];
  __threadfence();
  write_volatile(&flags[tile], 2);
}

KERNEL(rotate_with_grid_barriers) {
  const int count = gridDim.x * blockDim.x;
  int value = in[PLACE];
  for (int step = 0; step < 3; ++step) {
    int* stage = scratch + step % 2 * count;
    stage[PLACE] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(sync, 1);
      while (read_volatile(sync) < (step + 1) * gridDim.x) {}
      __threadfence();
    }
    __syncthreads();
    value = stage[(PLACE + blockDim.x + 1) % count];
  }
  out[PLACE] = value;
}

KERNEL(bucket_locks) {
  const int bucket = in[PLACE] % 4;
  for (int pause = 8; atomicCAS(&sync[bucket], 0, 1) != 0; pause = min(2 * pause, 256))
    __nanosleep(pause);
  __threadfence();
  out[bucket] += in[PLACE];
  __threadfence();
  atomicExch(&sync[bucket], 0);
}

KERNEL(ticket_lock_around_volatile) {
  const int ticket = atomicAdd(&sync[0], 1);
  while (read_volatile(&sync[1]) != ticket) {}
  __threadfence();
  write_volatile(out, read_volatile(out) + in[PLACE]);
  __threadfence();
  atomicAdd(&sync[1], 1);
}

KERNEL(lock_in_shared_memory) {
  __shared__ int lock, sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS_block(&lock, 0, 1) != 0) {}
  __threadfence_block();
  sum += in[PLACE];
  __threadfence_block();
  atomicExch_block(&lock, 0);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// It needs a store to stay before a later load, which only `fence.sc` gives.
KERNEL(peterson_lock) {
  if (threadIdx.x != 0 || blockIdx.x > 1) return;
  const int other = 1 - blockIdx.x;
  write_volatile(&sync[blockIdx.x], 1);
  __threadfence();
  write_volatile(&sync[2], other);
  __threadfence();
  while (read_volatile(&sync[other]) && read_volatile(&sync[2]) == other) {}
  __threadfence();
  *out += in[blockIdx.x];
  __threadfence();
  write_volatile(&sync[blockIdx.x], 0);
}

// The second child to reach a node sums it and goes up, as in the refit of a bounding hierarchy.
KERNEL(tree_from_its_leaves) {
  int node = gridDim.x * blockDim.x + PLACE;
  scratch[node] = in[PLACE];
  while ((node /= 2) > 0) {
    __threadfence();
    if (atomicAdd(&sync[node], 1) == 0) return;
    __threadfence();
    scratch[node] = scratch[2 * node] + scratch[2 * node + 1];
  }
  *out = scratch[1];
}

// The first block fills a queue, and the second empties it.
KERNEL(queue_with_ready_flags) {
  if (blockIdx.x > 1) return;
  const int slot = atomicAdd(&sync[blockIdx.x], 1);
  int* ready = sync + 2 + slot;
  if (blockIdx.x == 0) {
    scratch[slot] = in[threadIdx.x];
    asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(ready) : "memory");
    return;
  }
  for (int is_ready = 0; !is_ready;)
    asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(is_ready) : "l"(ready) : "memory");
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
  atomicAdd(out, scratch[slot]);
}

KERNEL(tree_sum_in_a_block) {
  __shared__ int sums[64];
  sums[threadIdx.x] = in[PLACE];
  __syncthreads();
  if (threadIdx.x >= 32) return;
  for (int distance = 32; distance > 0; distance /= 2) {
    if (threadIdx.x < distance) sums[threadIdx.x] += sums[threadIdx.x + distance];
    __syncwarp();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

KERNEL(scan_in_a_block) {
  __shared__ int sums[64];
  int sum = in[PLACE];
  for (int distance = 1; distance < blockDim.x; distance *= 2) {
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= distance) sum += sums[threadIdx.x - distance];
    __syncthreads();
  }
  out[PLACE] = sum;
}

// One warp fills a buffer and the other empties it, with a barrier for each direction.
KERNEL(producer_and_consumer_warps) {
  __shared__ int buffer[32];
  const int lane = threadIdx.x % 32;
  for (int round = 0; round < 2; ++round) {
    if (threadIdx.x < 32) {
      if (round > 0) asm volatile("bar.sync 2, 64;" ::: "memory");
      buffer[lane] = in[blockIdx.x * 64 + round * 32 + lane];
      asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[blockIdx.x * 32 + lane] += buffer[lane];
      if (round == 0) asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

// The list's order depends on the schedule, which is no fault.
KERNEL(append_by_warps) {
  if (in[PLACE] % 2 == 0) return;
  const unsigned lanes = __activemask(), lane = threadIdx.x % 32, leader = __ffs(lanes) - 1;
  int start = 0;
  if (lane == leader) start = atomicAdd(sync, __popc(lanes));
  start = __shfl_sync(lanes, start, leader);
  scratch[start + __popc(lanes & (1u << lane) - 1)] = in[PLACE];
  atomicAdd(out, in[PLACE]);
}

// The first read is plain, and decides whether a swap is tried at all.
KERNEL(maximum_by_cas) {
  for (int old = *out, seen; old < in[PLACE]; old = seen)
    if ((seen = atomicCAS(out, old, in[PLACE])) == old) break;
}

// The waiting block takes a lock each time that it looks, so its wait never leaves memory alone.
KERNEL(poll_under_a_lock) {
  if (threadIdx.x != 0 || blockIdx.x > 1) return;
  for (bool is_done = false; !is_done;) {
    while (atomicCAS(sync, 0, 1) != 0) {}
    __threadfence();
    if (blockIdx.x == 1) *scratch = in[0];
    if ((is_done = *scratch != 0) && blockIdx.x == 0) *out = *scratch;
    __threadfence();
    atomicExch(sync, 0);
  }
}
