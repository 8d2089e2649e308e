// --types uint32 --ops add
// A ticket lock whose wait acquires and whose unlock releases, in inline PTX.
namespace { __device__ unsigned drawn, served; }

__device__ unsigned atomic_add(unsigned* slot, unsigned value) {
  const unsigned ticket = atomicAdd(&drawn, 1u);
  unsigned turn;
  do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(turn) : "l"(&served) : "memory");
  while (turn != ticket);
  const unsigned old = *slot;
  *slot = old + value;
  asm volatile("st.release.gpu.u32 [%0], %1;" : : "l"(&served), "r"(ticket + 1) : "memory");
  return old;
}
