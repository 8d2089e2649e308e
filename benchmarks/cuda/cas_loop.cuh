// --types float32,int64 --ops add,max
// Add always swaps. Max leaves early, and both back off after a failed swap.
template <int size> struct Word { using type = unsigned; };
template <> struct Word<8> { using type = unsigned long long; };
template <class To, class From> __device__ To as(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

template <class T, class Wanted, class Next> __device__ T update(T* slot, Wanted wanted, Next next) {
  using W = typename Word<sizeof(T)>::type;
  W* const word = reinterpret_cast<W*>(slot);
  W seen = *(volatile W*)word;
  for (unsigned tries = 0; wanted(as<T>(seen)); ++tries) {
    const W found = atomicCAS(word, seen, as<W>(next(as<T>(seen))));
    if (found == seen) break;
    seen = found;
    __nanosleep(tries);
  }
  return as<T>(seen);
}

template <class T> __device__ T atomic_add(T* slot, T value) {
  return update(slot, [](T) { return true; }, [=](T old) { return T(old + value); });
}

template <class T> __device__ T atomic_max(T* slot, T value) {
  return update(slot, [=](T old) { return old < value; }, [=](T) { return value; });
}
