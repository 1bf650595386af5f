#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define INLINE static inline __attribute__((always_inline))

typedef unsigned int uint;
typedef unsigned long ulong;
typedef unsigned char uchar;
typedef unsigned short __attribute__((may_alias)) ushort;
typedef short __attribute__((may_alias)) sshort;
typedef char schar;
typedef uint uint2 __attribute__((ext_vector_type(2)));
typedef uint uint4 __attribute__((ext_vector_type(4)));

INLINE uint fold(ulong x) { return x ^ x >> 32; }
INLINE uint float_bits(float x) { return x != x ? 1 : __builtin_astype(x, uint); }
INLINE uint double_bits(double x) { return x != x ? 1 : fold(__builtin_astype(x, ulong)); }
INLINE uint float_to_int(float x) { return __builtin_fabsf(x) < 1e9f ? (int)x : 0; }
INLINE uint lane(void) { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }

INLINE uint through_agpr(uint x) {
#if __has_builtin(__builtin_amdgcn_mfma_f32_4x4x1f32)
  uint held;
  __asm("v_accvgpr_write_b32 %0, %1" : "=a"(held) : "v"(x));
  __asm("v_accvgpr_read_b32 %0, %1" : "=v"(x) : "a"(held));
#endif
  return x;
}

INLINE void synchronise(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
