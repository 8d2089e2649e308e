// The kernel that runs scenarios, for the CPU and for CUDA. It comes after the usual kernels, and
// scenario_kernel.py defines its macros. cuda_scenario.py is the CUDA kernel written for Numba.
#include "step.hpp"

namespace atomicbench {

#define ATOMICBENCH_VOID_CASE(action, type, call)         \
  ATOMICBENCH_CASE(action, type, ((void)call, U(value)))
#define ATOMICBENCH_CASE(action, type, call)                         \
  case action: {                                                     \
    using U = type;                                                  \
    U* const slot = reinterpret_cast<U*>(address);                   \
    [[maybe_unused]] const U value = bit_cast<U>(Bits(row[1]));      \
    [[maybe_unused]] const U expected = bit_cast<U>(Bits(row[2]));   \
    const U old = call;                                              \
    return bit_cast<Bits>(old);                                      \
  }

// Calls the backend's operation of this number, with the operands in a row of a tape.
ATOMICBENCH_INLINE Bits call_backend(u64 action, Bits* address, const u64* row) {
  switch (action) { ATOMICBENCH_CASES }
  return 0;
}

#ifndef __CUDACC__

// One call. devices/cpu/trial_loop.py has the loop around it, and gives it the arguments of
// atomicbench_recorded followed by the action.
extern "C" __attribute__((visibility("default"))) void atomicbench_scenario(const u64* arguments,
                                                                            u64, u64*) {
  u64* const row = reinterpret_cast<u64*>(arguments[1]);
  row[3] = call_backend(arguments[5], reinterpret_cast<Bits*>(arguments[0]) + row[0], row);
}

#else

ATOMICBENCH_INLINE Bits act(Bits* array, const u64* row) {
  volatile Bits* const slot = array + row[0];
  if (row[3] == ATOMICBENCH_OUR_LOAD) {
    const Bits seen = *slot;
    __threadfence();
    return seen;
  }
  if (row[3] == ATOMICBENCH_OUR_STORE) {
    __threadfence();
    *slot = Bits(row[1]);
    return 0;
  }
  if (sizeof(Bits) >= 4 && row[3] == ATOMICBENCH_OUR_EXCHANGE) {
    using Word = Choose<sizeof(Bits) == 8, u64, u32>::type;
    const Bits old = ::atomicExch(reinterpret_cast<Word*>(array + row[0]), Word(row[1]));
    __threadfence();
    return old;
  }
  return call_backend(row[3], array + row[0], row);
}

// devices/cuda/trial_runner.py explains the arguments.
extern "C" __global__ void atomicbench_scenario(Bits* slots, const void*, const u64* calls,
                                                const u32* roles, u64* returned, u32* counters,
                                                u32 trials, u32 threads, u32 turns, u32 width,
                                                u32 patience) {
  extern __shared__ u64 shared_words[];
  const u32 role = roles[blockIdx.x * blockDim.x + threadIdx.x];
#pragma unroll 1
  for (u32 trial = 0; trial < trials; ++trial, slots += width, counters += 3) {
    Bits* const array = ATOMICBENCH_SHARED ? reinterpret_cast<Bits*>(shared_words) : slots;
    if constexpr (ATOMICBENCH_SHARED) {
#pragma unroll 1
      for (u32 j = threadIdx.x; j < width; j += blockDim.x) array[j] = slots[j];
    }
    if (threadIdx.x == 0) {  // wait for the other blocks, though not for ever
      u32 arrived = ::atomicAdd(counters, 1u) + 1;
#pragma unroll 1
      for (u32 polls = 0; arrived < gridDim.x && polls < patience; ++polls)
        arrived = *static_cast<volatile u32*>(counters);
    }
    __syncthreads();
    if (role < threads) {
      // Each warp first makes 0 to 3 trips to memory, so that the trials go through every lead.
      u32 trips = trial >> 2 * (blockIdx.x + threadIdx.x / 32) & 3;
#pragma unroll 1
      while (trips != 0 && *static_cast<volatile u32*>(counters) != 0) --trips;
      const u32 began = ::atomicAdd(counters + 1, 1u);
#pragma unroll 1
      for (u32 turn = 0; turn < turns; ++turn)
        returned[(trial * threads + role) * turns + turn] =
            act(array, calls + 4 * (role * turns + turn));
      if (::atomicAdd(counters + 1, 1u) != began + 1) ::atomicAdd(counters + 2, 1u);
    }
    if constexpr (ATOMICBENCH_SHARED) {
      __syncthreads();
#pragma unroll 1
      for (u32 j = threadIdx.x; j < width; j += blockDim.x) slots[j] = array[j];
    }
  }
}

#endif

}  // namespace atomicbench
