// The probes' kernels for the CPU. gpu.cu has the same ones, and kernels.py says what they take.
#include <cstdint>
#include <cstdlib>

using u64 = std::uint64_t;

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif
typedef u64 Words __attribute__((vector_size(vector_bytes)));
constexpr u64 chunk_vectors = 1024 / vector_bytes;

struct Arguments {
  u64* sums;
  u64* data;
  u64 size, first, period, a, b, c;
};

#define KERNEL(name) extern "C" void atomicbench_##name(const Arguments* arguments, u64 thread, u64*)
#define UNPACK [[maybe_unused]] auto [sums, data, size, first, period, a, b, c] = *arguments

KERNEL(read_latency) {
  UNPACK;
  u64 i = 0;
  for (; i < size; ++i) first = *reinterpret_cast<volatile u64*>(first);
  sums[thread] += first + i * c;
}

KERNEL(atomic_latency) {
  UNPACK;
  u64 i = 0;
  for (; i < size; ++i)
    first = __atomic_fetch_add(reinterpret_cast<u64*>(first), a, __ATOMIC_RELAXED);
  sums[thread] += first + i * c;
}

// A fence that only orders them lets the core fetch the next stores' lines meanwhile.
inline void wait_for_stores() {
#if defined(__x86_64__)
  asm volatile("mfence; lfence" : : : "memory");
#elif defined(__aarch64__)
  asm volatile("dsb ish; isb" : : : "memory");
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

KERNEL(write_latency) {
  UNPACK;
  u64 i = 0;
  for (; i < size; ++i) {
    const_cast<volatile u64*>(data)[first] = b;
    wait_for_stores();
    first = first + a >= period ? first + a - period : first + a;
  }
  sums[thread] += first + i * c;
}

// Calls `visit(begin, end)` on the chunks from `first` on, wrapping at `period`.
template <class Visit> inline void over_chunks(const Arguments* arguments, Visit visit) {
  UNPACK;
  for (u64 run; size; size -= run, first = 0) {
    run = size < period - first ? size : period - first;
    Words* begin = reinterpret_cast<Words*>(data) + first * chunk_vectors;
    visit(begin, begin + run * chunk_vectors);
    asm volatile("" : : : "memory");
  }
}

KERNEL(read_bandwidth) {
  Words s0 = {}, s1 = {}, s2 = {}, s3 = {};
  over_chunks(arguments, [&](const Words* p, const Words* end) {
    for (; p < end; p += 8) {
      s0 += p[0], s1 += p[1], s2 += p[2], s3 += p[3];
      s0 += p[4], s1 += p[5], s2 += p[6], s3 += p[7];
    }
  });
  const Words all = s0 + s1 + s2 + s3;
  for (int lane = 0; lane < vector_bytes / 8; ++lane) arguments->sums[thread] += all[lane];
}

KERNEL(write_bandwidth) {
  const Words value = Words{} + arguments->b;
  u64 vectors = 0;
  over_chunks(arguments, [&](Words* p, Words* end) {
    vectors += end - p;
    for (; p < end; p += 4) p[0] = p[1] = p[2] = p[3] = value;
  });
  arguments->sums[thread] += vectors * vector_bytes;
}

// Twelve chains hide a latency of six cycles on two ports, and fit x86's sixteen registers.
template <class T> inline void multiply_add(const Arguments* arguments, u64 thread) {
  UNPACK;
  typedef T Vector __attribute__((vector_size(vector_bytes)));
  const Vector factor = Vector{} + T(a), term = Vector{} + T(b);
  Vector chains[12];
#pragma GCC unroll 12
  for (int j = 0; j < 12; ++j) chains[j] = Vector{} + T(j);
  for (u64 i = 0; i < size; ++i) {
#pragma GCC unroll 12
    for (int j = 0; j < 12; ++j) chains[j] = chains[j] * factor + term;
  }
  u64 sum = 0;
#pragma GCC unroll 12
  for (int j = 0; j < 12; ++j) {
    const Vector chain = chains[j];
    for (u64 lane = 0; lane < vector_bytes / sizeof(T); ++lane) sum += u64(chain[lane]) - j;
  }
  sums[thread] += sum;
}

KERNEL(widest_vector) { arguments->sums[thread] = vector_bytes; }
KERNEL(multiply_add_float32) { multiply_add<float>(arguments, thread); }
KERNEL(multiply_add_float64) { multiply_add<double>(arguments, thread); }
KERNEL(multiply_add_int32) { multiply_add<std::uint32_t>(arguments, thread); }

KERNEL(chase) {
  UNPACK;
  u64 request = data[(first + thread) % period], i = 0;
  for (; i < size; ++i) {
    const u64* words = reinterpret_cast<const u64*>(request);
    request = 1 - a;
    for (u64 j = 0; j < a; ++j) request += words[j];
  }
  sums[thread] += request + i * c;
}

// `period` bytes each time. With `a` they are touched, and with `b` kept in `data`, not freed.
KERNEL(allocate) {
  UNPACK;
  u64 done = 0;
  for (u64 i = 0; i < size; ++i) {
    char* block = static_cast<char*>(std::malloc(period));
    asm volatile("" : "+r"(block));  // or the compiler removes the pair
    if (!block) continue;
    volatile char* bytes = block;
    for (u64 at = 0; a && at < period; at += 1024) bytes[at] = 1;
    done += a ? bytes[(period - 1) / 1024 * 1024] : 1;
    if (b) data[first + i] = reinterpret_cast<u64>(block);
    else std::free(block);
  }
  sums[thread] += done;
}

KERNEL(release) {
  UNPACK;
  for (u64 i = 0; i < size; ++i) std::free(reinterpret_cast<void*>(data[i])), data[i] = 0;
}
