// The CUDA C++ loop. cuda_loop.py is the same in Numba, and a test compares their opcodes.
#include "step.hpp"

namespace atomicbench {

constexpr u32 SIGN = 1u << 31, GOLDEN = 0x9E3779B9;

// Counters and positions are 32-bit: the host keeps a launch and a period within 2^31.
template <bool counted>
ATOMICBENCH_INLINE void loop(T* slots, const u32* indices, u64* counts, u32 size, u32 span,
                             u32 stride, u32 first, u32 period, u32 advance, u32 array_size,
                             Counter operand, Counter operand_step) {
  extern __shared__ u64 shared_words[];
  if (period == 0) return;  // never so, but the Numba loop needs it
  T* array = slots;
  u32 i = blockIdx.x * span + threadIdx.x;
  u32 end = size;
  if constexpr (ATOMICBENCH_SHARED) {
    array = reinterpret_cast<T*>(shared_words);
    slots += blockIdx.x * array_size;
    end = ::min(size, (blockIdx.x + 1) * span);
#pragma unroll 1
    for (u32 j = threadIdx.x; j < array_size; j += blockDim.x) array[j] = slots[j];
    __syncthreads();
  }

  u32 position = (first + i) % period;
  Counter bits = operand + Counter(i) * operand_step;
  const Counter bits_step = Counter(stride) * operand_step;
  if constexpr (ATOMICBENCH_UNDOES) bits ^= i * GOLDEN & SIGN;  // see Repeated
  Bits consumed = 0;
  u64 done = 0, changed = 0;
#pragma unroll 1
  while (i < end) {
    T* const slot = array + (ATOMICBENCH_INDEXED ? indices[position] : position);
    Change change = step<counted>(slot, bits);
    if constexpr (ATOMICBENCH_UNDOES) change.before ^= step<counted>(slot, bits ^ SIGN).before;
    if constexpr (counted) {
      done += 1;
      changed += change.after != change.before;
    } else if constexpr (ATOMICBENCH_USED || ATOMICBENCH_ONLY_READS) {
      consumed ^= change.before;
    }
    bits += bits_step;
    position += advance;
    if (position >= period) position -= period;
    i += stride;
  }

  if constexpr (counted) {
    ::atomicAdd(counts + 0, done);
    ::atomicAdd(counts + 1, changed);
  } else if constexpr (ATOMICBENCH_USED || ATOMICBENCH_ONLY_READS) {
    if (consumed == Bits(0x5BD1E995)) counts[3] = consumed;  // keeps the value alive, rarely stores
  }
  if constexpr (ATOMICBENCH_SHARED) {
    __syncthreads();
#pragma unroll 1
    for (u32 j = threadIdx.x; j < array_size; j += blockDim.x) slots[j] = array[j];
  }
}

#define ATOMICBENCH_KERNEL(name, counted)                                                      \
  extern "C" __global__ void name(T* slots, const u32* indices, u64* counts, u32 size,        \
                                  u32 span, u32 stride, u32 first, u32 period, u32 advance,    \
                                  u32 array_size, Counter operand, Counter operand_step) {     \
    loop<counted>(slots, indices, counts, size, span, stride, first, period, advance,          \
                  array_size, operand, operand_step);                                          \
  }

ATOMICBENCH_KERNEL(atomicbench_timed, false)
ATOMICBENCH_KERNEL(atomicbench_counted, true)

// In shared memory this is one block. With an `array_size` of 0 it neither copies the slots nor
// waits at a barrier, so that the model can fill shared memory itself and run each thread alone.
extern "C" __global__ void atomicbench_recorded(T* slots, u64* tape, u32 first, u32 turns,
                                                u32 loads, u32 array_size) {
  extern __shared__ u64 shared_words[];
  T* const array = ATOMICBENCH_SHARED ? reinterpret_cast<T*>(shared_words) : slots;
  const bool copies = ATOMICBENCH_SHARED && array_size != 0;
  if (copies) {
#pragma unroll 1
    for (u32 j = threadIdx.x; j < array_size; j += blockDim.x) array[j] = slots[j];
    __syncthreads();
  }
  play(array, tape + 4 * (first + blockIdx.x * blockDim.x + threadIdx.x) * turns, turns, loads);
  if (copies) {
    __syncthreads();
#pragma unroll 1
    for (u32 j = threadIdx.x; j < array_size; j += blockDim.x) slots[j] = array[j];
  }
}

}  // namespace atomicbench
