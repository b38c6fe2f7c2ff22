// Chooses the instruction sets to compile for. Include it before Highway.
#ifndef CC_KERNELS_COMMON_CPU_TARGETS_H_
#define CC_KERNELS_COMMON_CPU_TARGETS_H_

// AVX-512, AVX2, NEON and the compiler's baseline. Their later revisions add
// nothing that these kernels use, and each would add compile time to every
// install. The register tiles are arrays of vectors, which rules out scalable
// vectors.
#define HWY_DISABLED_TARGETS                                              \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | \
     HWY_SCALAR))

#endif  // CC_KERNELS_COMMON_CPU_TARGETS_H_
