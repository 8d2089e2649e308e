// The C++ loop for the CPU. host_loop.py is the same in Numba.
#include "step.hpp"

namespace atomicbench {

struct Arguments {  // as CpuDevice.run packs them
  T* slots;
  const u32* indices;
  u64 size, block_size, threads, first, period, array_size, operand, operand_step;
};

// Thread t takes blocks t, t + threads, ... of consecutive operations.
template <bool counted>
ATOMICBENCH_INLINE void loop(const Arguments* arguments, u64 thread, u64* counts) {
  const Arguments a = *arguments;
  const u64 stride = a.block_size * a.threads;
  const u64 skip = (stride - a.block_size) % a.period;
  u64 position = (a.first + thread * a.block_size) % a.period;
  u64 sum = 0, done = 0, changed = 0;
  for (u64 begin = thread * a.block_size; begin < a.size; begin += stride) {
    u64 left = a.size - begin < a.block_size ? a.size - begin : a.block_size;
    u64 bits = a.operand + begin * a.operand_step;
    // Where a loop lies in its cache line can decide a contended case. -falign-loops would also pad
    // the retry loop of a CAS, inside the timed path.
    asm volatile(".p2align 6");
    do {
      // host_padding.py makes copies of the timed loop that have `nop`s here.
      if constexpr (!counted) asm volatile("# atomicbench padding");
      T* const slot = a.slots + (ATOMICBENCH_INDEXED ? a.indices[position] : position);
      const Change change = step<counted>(slot, Counter(bits));
      if constexpr (counted) {
        done += 1;
        changed += change.after != change.before;
      } else if constexpr (ATOMICBENCH_USED) {
        sum ^= change.before;
      } else if constexpr (ATOMICBENCH_RETURNS && (ATOMICBENCH_OVERWRITES || ATOMICBENCH_ONLY_READS)) {
        asm volatile("" : : "r"(change.before));  // or it may become a plain store, or nothing
      }
      bits += a.operand_step;
      position += 1;
      position = position == a.period ? 0 : position;
    } while (--left);
    position += skip;
    if (position >= a.period) position -= a.period;
  }
  if constexpr (counted) {
    counts[0] += done;
    counts[1] += changed;
  } else if constexpr (ATOMICBENCH_USED) {
    asm volatile("" : : "r"(sum));
  }
}

#pragma GCC visibility push(default)  // whatever the user's flags say

extern "C" void atomicbench_timed(const Arguments* arguments, u64 thread, u64* counts) {
  loop<false>(arguments, thread, counts);
}

extern "C" void atomicbench_counted(const Arguments* arguments, u64 thread, u64* counts) {
  loop<true>(arguments, thread, counts);
}

extern "C" void atomicbench_recorded(const u64* a, u64 thread, u64*) {  // as CpuDevice.record packs
  play(reinterpret_cast<T*>(a[0]), reinterpret_cast<u64*>(a[1]) + 4 * thread * a[2], a[2], a[3]);
}

#pragma GCC visibility pop

}  // namespace atomicbench
