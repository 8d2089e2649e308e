// 8- and 16-bit atomics as a library makes them where the hardware has none: by a CAS on the word.
#pragma once

template <class T, class Next> T update(T* slot, Next next) {
  using Word [[gnu::may_alias]] = unsigned;
  const unsigned long address = reinterpret_cast<unsigned long>(slot);
  Word* const word = reinterpret_cast<Word*>(address & ~3ul);
  const unsigned shift = 8 * (address & 3);
  const unsigned mask = (1u << 8 * sizeof(T)) - 1;
  unsigned seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  for (;;) {
    const T old = T(seen >> shift);
    const unsigned others = seen & ~(mask << shift);
    const unsigned wanted = others | (unsigned(next(old)) & mask) << shift;
    if (__atomic_compare_exchange_n(word, &seen, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return old;
  }
}

template <class T> T atomic_add(T* slot, T value) {
  return update(slot, [=](T old) { return old + value; });
}

template <class T> T atomic_max(T* slot, T value) {
  return update(slot, [=](T old) { return value > old ? value : old; });
}

template <class T> T atomic_cas(T* slot, T expected, T desired) {
  return update(slot, [=](T old) { return old == expected ? desired : old; });
}
