// --types uint32 --ops add
// The lanes that share a slot make one add, through the last of them.
__device__ unsigned atomic_add(unsigned* slot, unsigned value) {
  const unsigned active = __activemask(), lane = threadIdx.x % 32;
  const unsigned peers = __match_any_sync(active, (unsigned long long)slot);
  const unsigned leader = 31 - __clz(peers);
  unsigned lower = 0, base = 0;
  for (unsigned rest = peers; rest; rest &= rest - 1) {
    const unsigned other = __ffs(rest) - 1, theirs = __shfl_sync(peers, value, other);
    if (other < lane) lower += theirs;
  }
  if (lane == leader) base = atomicAdd(slot, lower + value);
  return __shfl_sync(peers, base, leader) + lower;
}
