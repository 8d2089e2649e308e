// A thread loads `chunk` consecutive elements as vectors, and has one atomic for each run in them.
template <class U> struct alignas(16) Chunk { U at[chunk]; };

extern "C" __global__ void accumulate(T* out, const u32* __restrict__ keys,
                                      const T* __restrict__ values, u32 slots, u32 n) {
  for (u32 c = thread(); c < n / chunk; c += threads()) {
    const Chunk<u32> key = reinterpret_cast<const Chunk<u32>*>(keys)[c];
    const Chunk<T> value = reinterpret_cast<const Chunk<T>*>(values)[c];
    T run = term(value.at[0]);
#pragma unroll
    for (u32 k = 1; k < chunk; ++k) {
      const bool same = key.at[k] == key.at[k - 1];
      if (!same) atomic_combine(out + key.at[k - 1], run);
      run = same ? combine(run, term(value.at[k])) : term(value.at[k]);
    }
    atomic_combine(out + key.at[chunk - 1], run);
  }
  for (u32 i = n - n % chunk + thread(); i < n; i += threads())
    atomic_combine(out + keys[i], term(values[i]));
}
