// The Ampere instructions that the tensor-core kernels use. For older
// architectures they compile to a trap, and HasTensorCores() is false.
//
// A lane is in quad `lane / 4`, at position `lane % 4`. Each register holds two
// 16-bit elements that are adjacent along k, at k = 2 * position:
//
//   a[i]: row quad + 8 * (i % 2), k + 8 * (i / 2)
//   b_low, b_high: column quad, k and k + 8
//   sums[i]: row quad + 8 * (i / 2), column 2 * position + i % 2
#ifndef CC_KERNELS_COMMON_CUDA_PTX_CUH_
#define CC_KERNELS_COMMON_CUDA_PTX_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#if __CUDA_ARCH__ >= 800
#define AMPERE_ASM(...) asm volatile(__VA_ARGS__)
#else
#define AMPERE_ASM(...) __trap()
#endif

namespace vision_ops::cuda {

__device__ inline uint32_t GetSharedAddress(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

// sums (16 x 8) += a (16 x 16) * b (16 x 8). The whole warp must call it.
template <class T>
__device__ void MultiplyMatrices(const uint32_t (&a)[4], uint32_t b_low,
                                 uint32_t b_high, float (&sums)[4]) {
#define MMA(type)                                                          \
  AMPERE_ASM(                                                              \
      "mma.sync.aligned.m16n8k16.row.col.f32." type "." type               \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" : "+f"( \
          sums[0]),                                                        \
      "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]),  \
      "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (std::is_same_v<T, __half>) {
    MMA("f16");
  } else {
    MMA("bf16");
  }
#undef MMA
}

// Loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane l gives
// the address of row l % 8 of matrix l / 8, and receives elements 2 * position
// and 2 * position + 1 of row `quad` of each matrix, or of its transpose.
template <bool kTranspose>
__device__ void LoadMatrices(const void* row, uint32_t (&matrices)[4]) {
#define LDMATRIX(suffix)                                             \
  AMPERE_ASM("ldmatrix.sync.aligned.m8n8.x4" suffix                  \
             ".shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(matrices[0]), \
             "=r"(matrices[1]), "=r"(matrices[2]),                   \
             "=r"(matrices[3]) : "r"(GetSharedAddress(row)) : "memory")
  if constexpr (kTranspose) {
    LDMATRIX(".trans");
  } else {
    LDMATRIX("");
  }
#undef LDMATRIX
}

// A predicated store to shared memory. For an `if` around each of many stores,
// the compiler emits branches that compute each address from scratch.
template <class T>
__device__ void StoreSharedIf(bool condition, T* target, T value) {
  AMPERE_ASM("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.shared.b16 [%1], %2; }"
             :
             : "r"(int{condition}), "r"(GetSharedAddress(target)),
               "h"(reinterpret_cast<const uint16_t&>(value))
             : "memory");
}

// Starts to copy 16 aligned bytes from global to shared memory, or if not
// `is_inside` to write zeros. `__pipeline_wait_prior` waits for it.
__device__ inline void CopyAsync(void* target, const void* source,
                                 bool is_inside) {
  AMPERE_ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(
                 GetSharedAddress(target)),
             "l"(source), "r"(is_inside ? 16 : 0) : "memory");
}

}  // namespace vision_ops::cuda

#undef AMPERE_ASM

#endif  // CC_KERNELS_COMMON_CUDA_PTX_CUH_
