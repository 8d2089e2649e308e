// Whole kernels for scan. The comment above each has its atomics, in alphabetical order: the
// mechanism, for a CAS loop what it does, and after a colon the rules that have a hint for it.
#include <cuda/atomic>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
using u64 = unsigned long long;
using Relaxed = cuda::atomic_ref<float, cuda::thread_scope_device>;
template <class T> using InBlock = cuda::atomic_ref<T, cuda::thread_scope_block>;
constexpr auto relaxed = cuda::memory_order_relaxed;

template <class To, class From> __device__ To bits(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

template <class Word, class T, class Next> __device__ void update(T* slot, Next next) {
  Word* word = reinterpret_cast<Word*>(slot);
  for (Word seen = *word, found;; seen = found)
    if ((found = atomicCAS(word, seen, bits<Word>(next(bits<T>(seen))))) == seen) return;
}

// ---- CAS loops that an instruction can replace

// cas-loop add float32: native-exists
KERNEL add_a_product(float* sums, const float* x, const int* keys, int n) {
  EACH(i, n) update<int>(sums + keys[i], [=](float old) { return old + __fmul_rn(x[i], x[i]); });
}

// cas-loop sub float32: native-exists
KERNEL reload_each_turn(int* slot, float value) {
  int seen;
  do seen = *static_cast<volatile int*>(slot);
  while (atomicCAS(slot, seen, bits<int>(bits<float>(seen) - value)) != seen);
}

// cas-loop add int64: native-exists
KERNEL add_64_bits(u64* slots, u64 value) {
  update<u64>(slots + threadIdx.x, [=](u64 old) { return old + value; });
}

// cas-loop xor int64: native-exists
KERNEL flip(u64* slots, u64 value) {
  update<u64>(slots + threadIdx.x, [=](u64 old) { return old ^ value; });
}

// cas-loop or int32: native-exists
KERNEL set_bit(int* slots, int bit) {
  update<int>(slots + threadIdx.x, [=](int old) { return old | 1 << bit; });
}

// cas-loop exchange int32: native-exists
KERNEL overwrite(int* slots, int value) {
  update<int>(slots + threadIdx.x, [=](int) { return value; });
}

// cas-loop min or max float32: native-exists
KERNEL greatest_in_one_slot(float* slot, const float* x, int n) {
  EACH(i, n) update<int>(slot, [value = x[i]](float old) { return fmaxf(old, value); });
}

// cas-loop min or max float64: native-exists
KERNEL least(double* slot, double value) {
  update<u64>(slot, [=](double old) { return fmin(old, value); });
}

// cas-loop min or max float32: native-exists
KERNEL leave_early(int* slot, float value) {
  for (int seen = *slot, found; bits<float>(seen) < value; seen = found)
    if ((found = atomicCAS(slot, seen, bits<int>(value))) == seen) return;
}

// cas-loop min or max int64: native-exists
KERNEL greatest_64_bits(long long* slot, long long value) {
  update<u64>(slot, [=](long long old) { return max(old, value); });
}

// cas-loop min or max float32: native-exists
KERNEL library_max(float* slot, float value) { Relaxed(*slot).fetch_max(value, relaxed); }

// cas-loop add float16: pack-halves
KERNEL add_half(__half* slots, __half value) { atomicAdd(slots + threadIdx.x, value); }

// ---- CAS loops that nothing can replace

// cas-loop
KERNEL multiply(float* slot, float value) { update<int>(slot, [=](float old) { return old * value; }); }

// cas-loop
KERNEL saturate(int* slot, int value) { update<int>(slot, [=](int old) { return min(old + value, 255); }); }

// cas-loop
KERNEL subtract_from(int* slot, int value) { update<int>(slot, [=](int old) { return value - old; }); }

// cas-loop
KERNEL count_to_a_limit(int* slot, int limit) {
  for (int seen = *slot, found; seen < limit; seen = found)
    if ((found = atomicCAS(slot, seen, seen + 1)) == seen) return;
}

// cas-loop
KERNEL greatest_size(float* slot, float value) {
  update<int>(slot, [=](float old) { return fabsf(old) < fabsf(value) ? value : old; });
}

// cas-loop
KERNEL greatest_with_index(u64* slot, float value) {
  const u64 mine = u64(threadIdx.x) << 32 | bits<unsigned>(value);
  for (u64 seen = *slot, found; bits<float>(unsigned(seen)) < value; seen = found)
    if ((found = atomicCAS(slot, seen, mine)) == seen) return;
}

// cas-loop
KERNEL add_two_counters(u64* slot, unsigned low, unsigned high) {
  update<u64>(slot, [=](u64 old) { return u64(unsigned(old >> 32) + high) << 32 | (unsigned(old) + low); });
}

// cas-loop
KERNEL push(int* head, int* next) {
  for (int seen = *head, found;; seen = found) {
    next[threadIdx.x] = seen;
    __threadfence();
    if ((found = atomicCAS(head, seen, threadIdx.x)) == seen) return;
  }
}

// ---- A CAS that is no loop

// native
KERNEL first_wins(int* winner, int* won, int n) {
  EACH(i, n) if (atomicCAS(winner, 0, i) == 0) won[i] = 1;
}

// native; native
KERNEL count_in_a_hash_table(u64* table, int* counts, const u64* keys, int n, int size) {
  EACH(i, n) {
    unsigned at = keys[i] % size;
    for (u64 found; (found = atomicCAS(table + at, 0, keys[i])) && found != keys[i];) at = (at + 1) % size;
    atomicAdd(counts + at, 1);
  }
}

// native
KERNEL look_again_before_moving_on(int* table, int key, int mask) {
  for (int at = key & mask;;) {
    const int held = static_cast<volatile int*>(table)[at];
    if (held == key || (held == -1 && atomicCAS(table + at, -1, key) == -1)) return;
    if (held != -1) at = (at + 1) & mask;
  }
}

// native
KERNEL unite(int* parents, int low, int high) {
  for (int found; (found = atomicCAS(parents + high, high, low)) != high;) high = max(found, low);
}

// ---- Other atomics in loops

// native
KERNEL take_work(int* next, float* x, int n) {
  for (int i; (i = atomicAdd(next, 1)) < n;) x[i] *= 2;
}

// native
KERNEL wait_for_a_flag(int* flag, int* data) {
  while (!atomicAdd(flag, 0)) {}
  __threadfence();
  data[0] = data[1];
}

// native
KERNEL barrier(int* arrived, int* data) {
  data[blockIdx.x] = 1;
  __threadfence();
  atomicAdd(arrived, 1);
  while (*static_cast<volatile int*>(arrived) < gridDim.x) {}
}

// unknown
KERNEL add_by_exchanges(float* slot, float value) {
  while (value) value = atomicExch(slot, atomicExch(slot, 0.0f) + value);
}

// ---- Locks

#define GUARDED(statement) __threadfence(); statement; __threadfence()

// lock
KERNEL lock_table(int* locks, float* sums, const int* keys, int n) {
  EACH(i, n) {
    while (atomicExch(locks + keys[i], 1)) __nanosleep(20);
    GUARDED(sums[keys[i]] += 1);
    atomicExch(locks + keys[i], 0);
  }
}

// lock
KERNEL lock_with_a_flag(int* lock, float* sum) {
  for (bool done = false; !done;)
    if (!atomicCAS(lock, 0, 1)) {
      GUARDED(*sum += 1);
      atomicCAS(lock, 1, 0);
      done = true;
    }
}

// lock
KERNEL lock_in_one_bit(int* lock, float* sum) {
  while (atomicOr(lock, 1) & 1) {}
  GUARDED(*sum += 1);
  atomicAnd(lock, ~1);
}

// lock
KERNEL ticket_lock(int* next_and_serving, float* sum) {
  const int ticket = atomicAdd(next_and_serving, 1);
  while (static_cast<volatile int*>(next_and_serving)[1] != ticket) {}
  GUARDED(*sum += 1);
  atomicAdd(next_and_serving + 1, 1);
}

// lock
KERNEL library_lock(int* lock, float* sum) {
  cuda::atomic_ref<int, cuda::thread_scope_device> held(*lock);
  for (int open = 0; !held.compare_exchange_weak(open, 1, cuda::memory_order_acquire);) open = 0;
  *sum += 1;
  held.store(0, cuda::memory_order_release);
}

// lock; native
KERNEL atomic_under_a_lock(int* lock, float* sum, int* count) {
  while (atomicCAS(lock, 0, 1)) {}
  GUARDED(atomicAdd(count, 1); *sum += 1);
  atomicExch(lock, 0);
}

// ---- Functions that are not inlined

__device__ __noinline__ int swap(int* slot, int seen, int next) { return atomicCAS(slot, seen, next); }
__device__ __noinline__ void acquire(int* lock) { while (atomicCAS(lock, 0, 1)) {} __threadfence(); }
__device__ __noinline__ void release(int* lock) { __threadfence(); atomicExch(lock, 0); }

// cas-loop add int32: native-exists
KERNEL loop_around_a_call(int* slot, int value) {
  for (int seen = *slot, found; (found = swap(slot, seen, seen + value)) != seen;) seen = found;
}

// native
KERNEL probe_through_a_call(int* table, int key, int mask) {
  for (int at = key & mask; swap(table + at, -1, key) != -1;) at = (at + 1) & mask;
}

// lock
KERNEL lock_through_calls(int* lock, float* sum) {
  acquire(lock);
  *sum += 1;
  release(lock);
}

// ---- Memory, scopes and fences

// native
KERNEL library_add(float* sums, const float* x, const int* keys, int n) {
  EACH(i, n) Relaxed(sums[keys[i]]).fetch_add(x[i], relaxed);
}

#define IN_SHARED(T, statement) __shared__ T slots[64]; statement; __syncthreads(); out[0] = slots[0]

// cas-loop add float32
KERNEL shared_float(float* out) { IN_SHARED(float, atomicAdd(slots + threadIdx.x, out[1])); }

// cas-loop add float32
KERNEL library_shared_float(float* out) {
  IN_SHARED(float, InBlock<float>(slots[threadIdx.x]).fetch_add(out[1], relaxed));
}

// native
KERNEL library_shared_int(int* out) {
  IN_SHARED(int, InBlock<int>(slots[threadIdx.x]).fetch_add(out[1], relaxed));
}

// native: block-scope
KERNEL library_block_scope(int* slots) { InBlock<int>(slots[threadIdx.x]).fetch_add(1, relaxed); }

// native; native; native
KERNEL one_of_three_is_fenced(int* before, double* sums, int* after) {
  atomicAdd(before + threadIdx.x, 1);
  cuda::atomic_ref<double>(sums[threadIdx.x]).fetch_add(1);
  atomicMax(after + threadIdx.x, 1);
}

// native; native
KERNEL two_histograms(int* rows, int* columns, const int* keys, int n) {
#pragma unroll 4
  EACH(i, n) {
    atomicAdd(rows + keys[i] / 64, 1);
    atomicAdd(columns + keys[i] % 64, 1);
  }
}

// nothing
KERNEL copy(float* to, const float* from) { to[threadIdx.x] = from[threadIdx.x]; }
