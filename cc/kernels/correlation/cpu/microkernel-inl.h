// The parts that the planar and the interleaved microkernels share.
// Highway includes this once per target.
#if defined(CC_KERNELS_CORRELATION_CPU_MICROKERNEL_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_CORRELATION_CPU_MICROKERNEL_INL_H_
#undef CC_KERNELS_CORRELATION_CPU_MICROKERNEL_INL_H_
#else
#define CC_KERNELS_CORRELATION_CPU_MICROKERNEL_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

// The byte offsets of N operands that are `stride` elements apart. Each stays
// in a register, where GCC would recompute a chain of pointers in every
// iteration.
template <int N, class T>
struct StridedOffsets {
  HWY_INLINE explicit StridedOffsets(int64_t stride) {
    VISION_OPS_UNROLL for (int i = 1; i < N; ++i) {
      bytes[i] = i * stride * static_cast<int64_t>(sizeof(T));
      asm("" : "+r"(bytes[i]));
    }
  }
  HWY_INLINE const T* GetAddress(const T* first, int i) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const char*>(first) +
                                      bytes[i]);
  }

  int64_t bytes[N] = {};
};

// The cache lines to prefetch along with `product_count` products of vectors.
// This rate is about one core's share of the memory bandwidth.
HWY_INLINE int64_t GetPrefetchLineCount(int64_t product_count) {
  return product_count * (kRegisterCount / 16) / 32 + 1;
}

// The gradient of an absolute difference is a sum of sign(a - b) * weight.
// AVX2 has no masked addition, so comparing takes six instructions per term.
// Its integer sign instruction takes three: the integer negation of the bits of
// 2.0f is -2.0f, so it turns a difference into 2, -2 or 0.
template <class T>
constexpr bool kUseIntegerSign =
    HWY_TARGET == HWY_AVX2 && std::is_same_v<T, float>;

// Multiplies the sums of AddSignedWeight to give their values.
template <class T>
constexpr T kSignedWeightScale = kUseIntegerSign<T> ? 0.5 : 1;

// For the integer sign, negates `a` so that zeros become +0. Adding that to `b`
// never gives -0, whose bits are not 0.
template <class D>
HWY_INLINE hn::Vec<D> PrepareMinuend(D d, hn::Vec<D> a) {
  return kUseIntegerSign<hn::TFromD<D>> ? hn::Sub(hn::Zero(d), a) : a;
}

// `a` is a result of PrepareMinuend.
template <class D>
HWY_INLINE hn::Vec<D> AddSignedWeight(D d, hn::Vec<D> sum, hn::Vec<D> a,
                                      hn::Vec<D> b, hn::Vec<D> weight) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (kUseIntegerSign<hn::TFromD<D>>) {
    const hn::RebindToSigned<D> di;
    const hn::Vec<decltype(di)> sign{
        _mm256_sign_epi32(hn::BitCast(di, hn::Set(d, -2)).raw,
                          hn::BitCast(di, hn::Add(a, b)).raw)};
    return hn::MulAdd(hn::BitCast(d, sign), weight, sum);
  }
#endif
  sum = hn::MaskedAddOr(sum, hn::Gt(a, b), sum, weight);
  return hn::MaskedSubOr(sum, hn::Lt(a, b), sum, weight);
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_CORRELATION_CPU_MICROKERNEL_INL_H_
