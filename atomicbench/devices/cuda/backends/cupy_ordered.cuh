// CUDA's atomic functions take no order, so for --order and --scope cupy.cuh gets these instead.
#pragma once

#ifndef ATOMICBENCH_SCOPE
#define PTX_SCOPE ".gpu"
#elif ATOMICBENCH_SCOPE == 0
#define PTX_SCOPE ".sys"
#elif ATOMICBENCH_SCOPE == 1
#define PTX_SCOPE ".gpu"
#else
#define PTX_SCOPE ".cta"
#endif

// PTX has no seq_cst access. A fence and then an acquire is what libcu++ makes of one.
#if ATOMICBENCH_ORDER == 5
#define PTX(access) "fence.sc" PTX_SCOPE "; " access ".acquire" PTX_SCOPE
#define PTX_STORE "fence.sc" PTX_SCOPE "; st.relaxed" PTX_SCOPE
#else
#if ATOMICBENCH_ORDER == 4
#define PTX(access) access ".acq_rel" PTX_SCOPE
#elif ATOMICBENCH_ORDER == 3
#define PTX(access) access ".release" PTX_SCOPE
#elif ATOMICBENCH_ORDER == 2
#define PTX(access) access ".acquire" PTX_SCOPE
#else
#define PTX(access) access ".relaxed" PTX_SCOPE
#endif
#define PTX_STORE PTX("st")
#endif

// The compiler knows which memory a slot is in, and keeps one branch.
#define PTX_ON_SLOT(head, tail, outputs, ...)                                                 \
  if (__isShared(slot))                                                                       \
    asm volatile(head ".shared" tail : outputs : "l"(__cvta_generic_to_shared(slot)),         \
                 ##__VA_ARGS__ : "memory");                                                   \
  else                                                                                        \
    asm volatile(head ".global" tail : outputs : "l"(__cvta_generic_to_global(slot)),         \
                 ##__VA_ARGS__ : "memory");

#define PTX_UPDATE(name, T, opcode, r)                                       \
  __device__ inline T name(T* slot, T value) {                               \
    T old;                                                                   \
    PTX_ON_SLOT(PTX("atom"), opcode " %0, [%1], %2;", "=" r(old), r(value)) \
    return old;                                                              \
  }

#define PTX_WORD(T, bits, r)                                                               \
  PTX_UPDATE(atomicAdd, unsigned T, ".add.u" bits, r)                                      \
  PTX_UPDATE(atomicMin, unsigned T, ".min.u" bits, r)                                      \
  PTX_UPDATE(atomicMax, unsigned T, ".max.u" bits, r)                                      \
  PTX_UPDATE(atomicMin, T, ".min.s" bits, r)                                               \
  PTX_UPDATE(atomicMax, T, ".max.s" bits, r)                                               \
  PTX_UPDATE(atomicExch, unsigned T, ".exch.b" bits, r)                                    \
  PTX_UPDATE(atomicAnd, unsigned T, ".and.b" bits, r)                                      \
  PTX_UPDATE(atomicOr, unsigned T, ".or.b" bits, r)                                        \
  PTX_UPDATE(atomicXor, unsigned T, ".xor.b" bits, r)                                      \
  PTX_BITS(T, bits, r)

#define PTX_HALF(T, Word, type, r)                                                     \
  PTX_UPDATE(add_##type, Word, ".add.noftz." #type, r)                                 \
  __device__ inline T atomicAdd(T* slot, T value) {                                    \
    const Word old = add_##type((Word*)slot, reinterpret_cast<const Word&>(value));    \
    return reinterpret_cast<const T&>(old);                                            \
  }

#define PTX_BITS(T, bits, r)                                                               \
  __device__ inline unsigned T atomicCAS(unsigned T* slot, unsigned T old, unsigned T value) { \
    unsigned T found;                                                                      \
    PTX_ON_SLOT(PTX("atom"), ".cas.b" bits " %0, [%1], %2, %3;", "=" r(found), r(old), r(value)) \
    return found;                                                                          \
  }                                                                                        \
  __device__ inline unsigned T load(unsigned T* slot) {                                    \
    unsigned T found;                                                                      \
    PTX_ON_SLOT(PTX("ld"), ".b" bits " %0, [%1];", "=" r(found))                           \
    return found;                                                                          \
  }                                                                                        \
  __device__ inline void store(unsigned T* slot, unsigned T value) {                       \
    PTX_ON_SLOT(PTX_STORE, ".b" bits " [%0], %1;", , r(value))                             \
  }

namespace builtin {

#ifdef ATOMICBENCH_ORDER
constexpr bool acquires = ATOMICBENCH_ORDER == 2, releases = ATOMICBENCH_ORDER > 2;
#else
constexpr bool acquires = false, releases = false;
#endif

PTX_WORD(int, "32", "r")
PTX_WORD(long long, "64", "l")
PTX_UPDATE(atomicAdd, float, ".add.f32", "f")
PTX_UPDATE(atomicAdd, double, ".add.f64", "d")
PTX_UPDATE(atomicInc, unsigned, ".inc.u32", "r")
PTX_UPDATE(atomicDec, unsigned, ".dec.u32", "r")
PTX_BITS(short, "16", "h")

// PTX has no 8-bit registers, so a byte travels in a 16-bit one.
__device__ inline unsigned char load(unsigned char* slot) {
  unsigned short found;
  PTX_ON_SLOT(PTX("ld"), ".u8 %0, [%1];", "=h"(found))
  return found;
}
__device__ inline void store(unsigned char* slot, unsigned char value) {
  PTX_ON_SLOT(PTX_STORE, ".u8 [%0], %1;", , "h"((unsigned short)value))
}

#ifdef __CUDA_FP16_TYPES_EXIST__
PTX_HALF(__half, unsigned short, f16, "h")
PTX_HALF(__half2, unsigned, f16x2, "r")
#endif
#if defined(__CUDA_BF16_TYPES_EXIST__) && __CUDA_ARCH__ >= 900
PTX_HALF(__nv_bfloat16, unsigned short, bf16, "h")
PTX_HALF(__nv_bfloat162, unsigned, bf16x2, "r")
#elif defined(__CUDA_BF16_TYPES_EXIST__)  // there is no such instruction yet
template <class T, class Next> __device__ T update(T* slot, Next next);
template <class T> __device__ T atomicAdd(T* slot, T value) {
  return update(slot, [=](T old) { return old + value; });
}
#endif

}  // namespace builtin
