// int32 add on 100 slots, written apart from atomicbench: under Google Benchmark as `a` and as the
// identical `b`, or with --bare as a plain loop that prints its nanoseconds per operation.
// Like our loop, it can have 0 to 7 `nop`s. The variable PEER_NOPS says how many.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

alignas(4096) static int slots[100];
static volatile unsigned size = 100;
constexpr long batch = 70000;

template <int nops> __attribute__((noinline, aligned(64))) static void padded(long count) {
  const unsigned m = size;
  for (unsigned slot = 0; count; --count, slot = slot + 1 == m ? 0 : slot + 1) {
    asm volatile(".rept %c0\nnop\n.endr" : : "i"(nops));
    __atomic_fetch_add(slots + slot, 1, __ATOMIC_RELAXED);
  }
}

static void (*const loops[])(long) = {padded<0>, padded<1>, padded<2>, padded<3>,
                                      padded<4>, padded<5>, padded<6>, padded<7>};
static const char* const asked = std::getenv("PEER_NOPS");
static void (*const add)(long) = loops[asked ? std::atoi(asked) % 8 : 0];

static void loop(benchmark::State& state) {
  while (state.KeepRunningBatch(batch)) add(batch);
}
BENCHMARK(loop)->Name("a")->Threads(1)->Threads(2)->UseRealTime();
BENCHMARK(loop)->Name("b")->Threads(1)->Threads(2)->UseRealTime();

int main(int argc, char** argv) {
  if (argc == 2 && !std::strcmp(argv[1], "--bare")) {
    std::vector<double> times(150);
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      add(batch);
      time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times.begin(), times.end());
    std::printf("%f\n", times[times.size() / 2] / batch);
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
