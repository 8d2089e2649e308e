// --types int8 --ops add,cas
// A byte is changed by a swap of its aligned word.
template <class Next> __device__ signed char update(signed char* slot, Next next) {
  const unsigned offset = (unsigned long long)slot & 3, shift = 8 * offset;
  unsigned* const word = reinterpret_cast<unsigned*>(slot - offset);
  unsigned seen = *(volatile unsigned*)word;
  const unsigned first = seen;
  for (unsigned tries = 0;; ++tries) {
    const signed char old = seen >> shift;
    const unsigned placed = (unsigned char)next(old) << shift;
    const unsigned found = atomicCAS(word, seen, (seen & ~(255u << shift)) | placed);
    if (found == seen) return old;
    seen = found;
  }
}

__device__ signed char atomic_add(signed char* slot, signed char value) {
  return update(slot, [=](signed char old) { return old + value; });
}

__device__ signed char atomic_cas(signed char* slot, signed char expected, signed char value) {
  return update(slot, [=](signed char old) { return old == expected ? value : old; });
}
