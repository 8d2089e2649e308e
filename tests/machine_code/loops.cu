// CAS loops for scan. The comment above each says what the loop does, as far as a hint may rely on
// it: the operation and the element, and for a min or a max of floats what a NaN does.
#define KERNEL extern "C" __global__ void
using u64 = unsigned long long;

template <class To, class From> __device__ To bits(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

template <class Word, class T, class Next> __device__ void update(T* slot, Next next) {
  Word* word = reinterpret_cast<Word*>(slot);
  for (Word seen = *word, found;; seen = found)
    if ((found = atomicCAS(word, seen, bits<Word>(next(bits<T>(seen))))) == seen) return;
}

template <class Word, class T, class Test> __device__ void store_while(T* slot, T value, Test test) {
  Word* word = reinterpret_cast<Word*>(slot);
  for (Word seen = *word, found; test(bits<T>(seen)); seen = found)
    if ((found = atomicCAS(word, seen, bits<Word>(value))) == seen) return;
}

// Updates the 8 or 16 bits of T within their aligned word.
template <class T, class Next> __device__ void update_part(T* slot, Next next) {
  const unsigned shift = (u64(slot) & 3) * 8, mask = (1u << 8 * sizeof(T)) - 1;
  update<unsigned>(reinterpret_cast<unsigned*>(u64(slot) & ~3ull), [=](unsigned word) {
    return word & ~(mask << shift) | (next(T(word >> shift)) & mask) << shift;
  });
}

// ---- A min or a max

// max float32 number-wins
KERNEL by_fmax(float* slot, float v) { update<int>(slot, [=](float old) { return fmaxf(old, v); }); }

// min float32 number-wins
KERNEL by_fmin(float* slot, float v) { update<int>(slot, [=](float old) { return fminf(v, old); }); }

// max float64 number-wins
KERNEL by_fmax_64(double* slot, double v) { update<u64>(slot, [=](double old) { return fmax(v, old); }); }

// min float64 number-wins
KERNEL by_fmin_64(double* slot, double v) { update<u64>(slot, [=](double old) { return fmin(old, v); }); }

// max float32 slot-stays
KERNEL by_choice(float* slot, float v) { update<int>(slot, [=](float old) { return v > old ? v : old; }); }

// min float64 slot-stays
KERNEL by_choice_64(double* slot, double v) { update<u64>(slot, [=](double old) { return v < old ? v : old; }); }

// min float32 slot-stays
KERNEL by_leaving(float* slot, float v) { store_while<int>(slot, v, [=](float old) { return v < old; }); }

// max float64 number-wins
KERNEL skips_a_nan_first(double* slot, double v) {
  if (v == v) store_while<u64>(slot, v, [=](double old) { return !(old >= v); });
}

// max float32 nan-wins
KERNEL as_numpy(float* slot, float v) {
  update<int>(slot, [=](float old) { return old != old || old > v ? old : v; });
}

// nothing: each of the loops does a part of the work
KERNEL split_in_two(float* slot, float v, bool restarts) {
  if (restarts) update<int>(slot, [=](float) { return v; });
  else update<int>(slot, [=](float old) { return fmaxf(old, v); });
}

// nothing: a NaN operand is stored, and the next operand replaces it
KERNEL last_nan_wins(float* slot, float v) { update<int>(slot, [=](float old) { return old > v ? old : v; }); }

// max uint32
KERNEL unsigned_max(int* slot, unsigned v) { update<int>(slot, [=](unsigned old) { return int(max(old, v)); }); }

// min int32
KERNEL signed_min(int* slot, int v) { store_while<int>(slot, v, [=](int old) { return v < old; }); }

// max int64
KERNEL signed_max_64(long long* slot, long long v) { update<u64>(slot, [=](long long old) { return max(old, v); }); }

// min uint64
KERNEL unsigned_min_64(u64* slot, u64 v) { store_while<u64>(slot, v, [=](u64 old) { return old > v; }); }

// nothing
KERNEL max_of_two_halves(unsigned* slot, unsigned v) { update<unsigned>(slot, [=](unsigned old) { return __vmaxu2(old, v); }); }

// nothing
KERNEL max_and_zero(int* slot, int v) { update<int>(slot, [=](int old) { return __vimax_s32_relu(old, v); }); }

// nothing
KERNEL max_of_low_words(u64* slot, u64 v) { store_while<u64>(slot, v, [=](u64 old) { return unsigned(old) < unsigned(v); }); }

// nothing
KERNEL max_with_another_high_word(u64* slot, u64 v, unsigned tag) {
  store_while<u64>(slot, u64(tag) << 32 | unsigned(v), [=](u64 old) { return old < v; });
}

// nothing
KERNEL max_unless_empty(int* slot, int v) { store_while<int>(slot, v, [=](int old) { return old == -1 || old < v; }); }

// add float32, max float32 number-wins
KERNEL one_after_the_other(float* slot, float v) {
  update<int>(slot, [=](float old) { return old + v; });
  update<int>(slot, [=](float old) { return fmaxf(old, v); });
}

// ---- Sums and bits

// add int32
KERNEL add_with_a_pause(int* slot, int v) {
  for (int seen = *slot, found; (found = atomicCAS(slot, seen, seen + v)) != seen; seen = found) __nanosleep(20);
}

// add int64
KERNEL add_a_narrower_value(long long* slot, int v) { update<u64>(slot, [=](long long old) { return old + v; }); }

// sub int64
KERNEL subtract_64(u64* slot, u64 v) { update<u64>(slot, [=](u64 old) { return old - v; }); }

// and int64
KERNEL clear_bits(u64* slot, u64 v) { update<u64>(slot, [=](u64 old) { return old & ~v; }); }

// nothing
KERNEL two_sums_in_a_word(unsigned* slot, unsigned v) { update<unsigned>(slot, [=](unsigned old) { return __vadd2(old, v); }); }

// nothing
KERNEL four_sums_in_a_word(unsigned* slot, unsigned v) { update<unsigned>(slot, [=](unsigned old) { return __vadd4(old, v); }); }

// nothing
KERNEL two_sums_in_two_words(u64* slot, u64 v) {
  update<u64>(slot, [=](u64 old) { return ((old >> 32) + (v >> 32)) << 32 | (unsigned(old) + unsigned(v)); });
}

// nothing
KERNEL rounds_down(float* slot, float v) { update<int>(slot, [=](float old) { return __fadd_rd(old, v); }); }

// nothing
KERNEL rounds_to_zero(double* slot, double v) { update<u64>(slot, [=](double old) { return __dadd_rz(old, v); }); }

// nothing: the product is not rounded
KERNEL fuses_a_product(float* slot, float v) { update<int>(slot, [=](float old) { return fmaf(v, v, old); }); }

// nothing
KERNEL fuses_a_product_64(double* slot, double v) { update<u64>(slot, [=](double old) { return old + 3 * v; }); }

// nothing
KERNEL adds_to_the_size(float* slot, float v) { update<int>(slot, [=](float old) { return fabsf(old) + v; }); }

// nothing
KERNEL swaps_its_words(u64* slot, u64 v) { update<u64>(slot, [=](u64 old) { return (old << 32 | old >> 32) ^ v; }); }

// nothing
KERNEL gives_up(int* slot, int v) {
#pragma unroll 1
  for (int tries = 0, seen = *slot, found; tries < 100; ++tries, seen = found)
    if ((found = atomicCAS(slot, seen, seen + v)) == seen) return;
}

// nothing
KERNEL adds_what_it_reads_anew(int* slot, volatile int* v) { update<int>(slot, [=](int old) { return old + *v; }); }

// nothing
KERNEL notes_each_try(int* slot, int v, volatile int* busy) { update<int>(slot, [=](int old) { return *busy = 1, old + v; }); }

// nothing
KERNEL stops_at_a_value(int* slot, int v) {
  for (int seen = *slot, found; seen != 0; seen = found)
    if ((found = atomicCAS(slot, seen, seen + v)) == seen) return;
}

// ---- Narrow integers

// add int8
KERNEL add_to_a_byte(unsigned char* slots, unsigned char v) { update_part(slots + threadIdx.x, [=](unsigned char old) { return old + v; }); }

// add int16
KERNEL add_to_a_short(short* slots, short v) { update_part(slots + threadIdx.x, [=](short old) { return old + v; }); }

// add int16
KERNEL add_by_a_short_cas(unsigned short* slots, unsigned short v) {
  update<unsigned short>(slots + threadIdx.x, [=](unsigned short old) { return (unsigned short)(old + v); });
}

// nothing
KERNEL saturate_a_byte(unsigned char* slots, int v) { update_part(slots + threadIdx.x, [=](unsigned char old) { return min(old + v, 255); }); }

// nothing
KERNEL double_a_byte(unsigned char* slots, int v) { update_part(slots + threadIdx.x, [=](unsigned char old) { return 2 * old + v; }); }

// nothing
KERNEL average_a_byte(unsigned char* slots, int v) { update_part(slots + threadIdx.x, [=](unsigned char old) { return (old + v) >> 1; }); }

// nothing
KERNEL add_to_twelve_bits(unsigned* slot, unsigned v) {
  update<unsigned>(slot, [=](unsigned old) { return old & ~0xFFFu | (old + v) & 0xFFF; });
}
