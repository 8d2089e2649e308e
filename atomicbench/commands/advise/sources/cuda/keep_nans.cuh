// Before `out` is accumulated into, each NaN in it becomes the one that no atomic replaces.
template <class K> __global__ void keep_nans(Pack* out, u32 slots) {
  T* const values = reinterpret_cast<T*>(out);
  for (u32 j = thread(); j < slots * width; j += threads())
    if (values[j] != values[j]) atomic_combine(values + j, values[j]);
}

