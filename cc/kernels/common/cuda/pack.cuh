// Element types, and the packs of elements in which kernels access memory.
#ifndef CC_KERNELS_COMMON_CUDA_PACK_CUH_
#define CC_KERNELS_COMMON_CUDA_PACK_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/error.h"
#include "cc/core/tensor.h"

namespace vision_ops::cuda {

template <class T>
using AccumulatorType =
    std::conditional_t<std::is_same_v<T, double>, double, float>;

// The type of the values that are interpolated from an image of T.
template <class T>
using OutputType = std::conditional_t<std::is_same_v<T, uint8_t>, float, T>;

// Calls `body` with a value of the type.
template <class Body>
void WithType(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::kF16:
      return body(__half{});
    case DType::kBF16:
      return body(__nv_bfloat16{});
    case DType::kF32:
      return body(float{});
    case DType::kF64:
      return body(double{});
    default:
      Fail("features must be floating-point");
  }
}

// The same for float16 and bfloat16. It does nothing for other types.
template <class Body>
void WithHalfType(DType dtype, const Body& body) {
  if (dtype == DType::kF16) body(__half{});
  if (dtype == DType::kBF16) body(__nv_bfloat16{});
}

// The elements in the widest load.
template <class T>
constexpr int kPackElements = 16 / sizeof(T);

template <class T>
__device__ T LoadBits(const void* source) {
  T value;
  memcpy(&value, source, sizeof(T));
  return value;
}

template <class T, int kSize = kPackElements<T>>
struct alignas(sizeof(T) * kSize) Pack {
  __device__ AccumulatorType<T> operator[](int i) const {
    // One instruction, where extracting and then converting would take two.
    if constexpr (std::is_same_v<T, __nv_bfloat16> && kSize > 1) {
      const auto word = LoadBits<uint32_t>(at + (i & ~1));
      const uint32_t bits = i % 2 ? word & 0xffff0000 : word << 16;
      return LoadBits<float>(&bits);
    } else {
      return AccumulatorType<T>(at[i]);
    }
  }

  T at[kSize];
};

// Packs move as vectors of words. Copied as structs, they are split into their
// elements, and often not merged again.
template <class T, int kSize>
using Words = std::conditional_t<
    sizeof(T) * kSize == 16, uint4,
    std::conditional_t<sizeof(T) * kSize == 8, uint2, Pack<T, kSize>>>;

template <int kSize, class T>
__device__ Pack<T, kSize> LoadOrZero(const T* source, bool inside) {
  Words<T, kSize> words{};
  if (inside) words = *reinterpret_cast<const Words<T, kSize>*>(source);
  return LoadBits<Pack<T, kSize>>(&words);
}

template <int kSize, class T>
__device__ Pack<T, kSize> LoadPack(const T* source) {
  return LoadOrZero<kSize>(source, true);
}

// To global memory.
template <class T, int kSize>
__device__ void StorePack(T* target, const Pack<T, kSize>& pack) {
  using Vector = Words<T, kSize>;
  if constexpr (std::is_same_v<Vector, Pack<T, kSize>>) {
    *reinterpret_cast<Vector*>(target) = pack;
  } else {
    __stwb(reinterpret_cast<Vector*>(target), LoadBits<Vector>(&pack));
  }
}

// A pack in global memory that no running kernel writes, as four registers.
template <class T>
__device__ uint4 LoadWords(const Pack<T>* source, bool inside) {
  return inside ? __ldg(reinterpret_cast<const uint4*>(source)) : uint4{};
}

// Loads up to `count` elements `stride` apart, and pads with zeros.
template <int kSize, class T>
__device__ Pack<T, kSize> LoadStrided(const T* source, int64_t stride,
                                      int count) {
  Pack<T, kSize> pack{};
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (i < count) pack.at[i] = source[i * stride];
  }
  return pack;
}

// Contraction is disabled for the tap rules, so sums call `fma` explicitly.

template <class S, class Values, int kSize>
__device__ void AddScaled(S weight, const Values& values, S (&sums)[kSize]) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) sums[i] = fma(weight, values[i], sums[i]);
}

template <class T, class U, int kSize>
__device__ AccumulatorType<T> Dot(const Pack<T, kSize>& a,
                                  const Pack<U, kSize>& b,
                                  AccumulatorType<T> sum = 0) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) sum = fma(a[i], b[i], sum);
  return sum;
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_PACK_CUH_
