#ifndef __CUDACC_RTC__
// What `assert` calls on a GPU. Only NVRTC declares it.
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
#endif

namespace advised {

using T = $type;
using u32 = unsigned int;
using u64 = unsigned long long;
constexpr u32 width = $width;  // the values in a row
$constants
__device__ inline T identity() { return $identity; }
__device__ inline T term(T value) { return $term; }
__device__ inline T combine(T a, T b) { return $combined; }

__device__ inline void atomic_combine(T* slot, T value) {
$atomic
}

// A row is cut into packs, which are loaded and stored as vectors. Neighbouring threads take
// neighbouring packs.
constexpr u32 pack_size = $pack_size, packs = width / pack_size;
struct alignas(pack_size * sizeof(T)) Pack { T at[pack_size]; };

__device__ inline Pack identities() {
  Pack pack;
  for (T& value : pack.at) value = identity();
  return pack;
}

__device__ inline Pack term(Pack pack) {
  for (T& value : pack.at) value = term(value);
  return pack;
}

__device__ inline Pack combine(Pack a, Pack b) {
  for (u32 k = 0; k < pack_size; ++k) a.at[k] = combine(a.at[k], b.at[k]);
  return a;
}

// This is for global memory only.
__device__ inline void atomic_combine(Pack* slot, Pack pack) {
$vector_atomic
}

template <class K> constexpr bool is_signed = K(-1) < K(1);

// A key that is neither a slot nor the padding -1 fails a device-side assert, as in PyTorch,
// whether or not NDEBUG is defined.
template <class K> __device__ inline void require_good_key(K key, u32 slots) {
#ifdef __CUDA_ARCH__
  // Adding 1 wraps the padding round to 0, so that one comparison serves.
  const u64 slots_needed = sizeof(K) > 4 ? u64(key) + 1 : u32(key) + 1;
  const bool is_good = is_signed<K> ? slots_needed <= slots : u64(key) < slots;
  if (__builtin_expect(!is_good, 0)) {
    __assertfail("each key is -1 or names a slot", __FILE__, __LINE__, "advised::scatter", 1);
    __builtin_unreachable();
  }
#endif
}

// The slot that a key names, or `slots` for the padding.
template <class K> __device__ inline u32 slot_of(K key, u32 slots) {
  require_good_key(key, slots);
  return is_signed<K> ? min(u32(key), slots) : u32(key);
}

// The pack of `out` that pack `i` of the values goes to. It is `slots * packs` or more for none.
template <class K> __device__ inline u32 target_of(const K* keys, u32 i, u32 slots) {
  return slot_of(keys[i / packs], slots) * packs + i % packs;
}

__device__ inline u32 thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline u32 threads() { return gridDim.x * blockDim.x; }

// Every kernel is a template on the type of the keys, so that several files may include this one.
template <class K> __global__ void clear(Pack* array, u32 slots) {
  for (u32 j = thread(); j < slots * packs; j += threads()) array[j] = identities();
}

$keep_nans_kernel$strategy
}  // namespace advised
