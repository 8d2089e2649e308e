// The probes' kernels for a GPU. cpu.cpp has the same ones, and kernels.py says what they take.
using u32 = unsigned int;
using u64 = unsigned long long;

#define PARAMETERS u64 *sums, u64 *data, u64 size, u64 first, u64 period, u64 a, u64 b, u64 c
#define KERNEL(name) extern "C" __global__ void name(PARAMETERS)

__device__ u32 thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ u32 threads() { return gridDim.x * blockDim.x; }

KERNEL(read_latency) {
  u64 i = 0;
#pragma unroll 16  // or the loop's own arithmetic could show beside L1's latency
  for (; i < size; ++i) first = __ldca(reinterpret_cast<const u64*>(first));
  sums[0] += first + i * c;
}

KERNEL(atomic_latency) {
  u64 i = 0;
#pragma unroll 16
  for (; i < size; ++i)  // atomicAdd on a bare address would be a generic-address atomic
    asm volatile("atom.global.add.u64 %0, [%0], %1;" : "+l"(first) : "l"(a) : "memory");
  sums[0] += first + i * c;
}

KERNEL(write_latency) {
  u64 i = 0;
  for (; i < size; ++i) {
    const_cast<volatile u64*>(data)[first] = b;
    asm volatile("fence.acq_rel.gpu;" : : : "memory");  // nothing else waits for a store
    first = first + a >= period ? first + a - period : first + a;
  }
  sums[0] += first + i * c;
}

// Calls `visit` on this thread's 16-byte pieces of the chunks from `first` on.
template <class Visit> __device__ void over_chunks(u64* data, u64 size, u64 first, u64 period, Visit visit) {
  const u32 pieces = period * 64, advance = threads() % pieces, count = size * 64;
  u32 position = (u32(first) * 64 + thread()) % pieces;
  const u32 turns = count > thread() ? (count - thread() - 1) / threads() + 1 : 0;
#pragma unroll 4
  for (u32 turn = 0; turn < turns; ++turn) {
    visit(reinterpret_cast<ulonglong2*>(data) + position);
    position += advance;
    position = min(position, position - pieces);  // the difference wraps unless it is wanted
  }
}

// With `c`, L1 is bypassed: an SM's share of a larger set could otherwise fit in it.
KERNEL(read_bandwidth) {
  u64 sum = 0;
  auto add = [&](ulonglong2 words) { sum += words.x + words.y; };
  if (c) over_chunks(data, size, first, period, [&](const ulonglong2* p) { add(__ldcg(p)); });
  else over_chunks(data, size, first, period, [&](const ulonglong2* p) { add(__ldca(p)); });
  sums[thread()] += sum;
}

KERNEL(write_bandwidth) {
  u32 pieces = 0;
  over_chunks(data, size, first, period, [&](ulonglong2* p) { __stcg(p, ulonglong2{b, b}), ++pieces; });
  sums[thread()] += pieces * sizeof(ulonglong2);
}

template <class T> __device__ void multiply_add(u64* sums, u32 size, u32 a, u32 b) {
  const T factor = T(a), term = T(b);
  // Chains that were alike in every thread would run once for a warp, on the uniform datapath.
  const u32 own = threadIdx.x;
  T chains[12];
#pragma unroll
  for (int j = 0; j < 12; ++j) chains[j] = T(own + j);
#pragma unroll 16
  for (u32 i = 0; i < size; ++i) {
#pragma unroll
    for (int j = 0; j < 12; ++j) chains[j] = chains[j] * factor + term;
  }
  u64 sum = 0;
#pragma unroll
  for (int j = 0; j < 12; ++j) sum += u32(chains[j]) - (own + j);
  sums[thread()] += sum;
}

KERNEL(multiply_add_float32) { multiply_add<float>(sums, size, a, b); }
KERNEL(multiply_add_float64) { multiply_add<double>(sums, size, a, b); }
KERNEL(multiply_add_int32) { multiply_add<u32>(sums, size, a, b); }

KERNEL(chase) {
  u64 request = data[(u32(first) + thread()) % u32(period)];
  const u32 words = a;
  u64 i = 0;
  for (; i < size; ++i) {
    u64 next = 1 - a;
    if (words % 2) {
      for (u32 j = 0; j < words; ++j) next += __ldcg(reinterpret_cast<const u64*>(request) + j);
    } else {
#pragma unroll 4
      for (u32 j = 0; j < words / 2; ++j) {
        const ulonglong2 pair = __ldcg(reinterpret_cast<const ulonglong2*>(request) + j);
        next += pair.x + pair.y;
      }
    }
    request = next;
  }
  sums[thread()] += request + i * c;
}

// Sets one byte in 1024 of the `period` at `first`. With `a`, it sums them instead.
KERNEL(touch) {
  unsigned char* bytes = reinterpret_cast<unsigned char*>(first);
  for (u64 at = u64(thread()) * 1024; at < period; at += u64(threads()) * 1024) {
    if (a) sums[thread()] += bytes[at];
    else bytes[at] = 1;
  }
}
