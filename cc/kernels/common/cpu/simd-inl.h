// Vector helpers for all kernels. Highway includes this once per target.
#if defined(CC_KERNELS_COMMON_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_COMMON_CPU_SIMD_INL_H_
#undef CC_KERNELS_COMMON_CPU_SIMD_INL_H_
#else
#define CC_KERNELS_COMMON_CPU_SIMD_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "cc/core/integer.h"
#include "cc/core/tensor.h"
#include "hwy/highway.h"

// Loops over a register tile must unroll fully, or the tile spills to memory.
#undef VISION_OPS_UNROLL
#define VISION_OPS_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kRegisterCount =
    HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

template <class T>
using FullTag = hn::ScalableTag<T>;
// Holds one pixel of an RGB or RGBA image.
template <class T>
using QuadTag = hn::CappedTag<T, 4>;
template <class D>
constexpr int64_t kLanes = hn::MaxLanes(D());

// Rounds `channels` up to whole vectors of one lane, QuadTag or FullTag.
template <class T>
int64_t GetPaddedChannelCount(int64_t channels) {
  if (channels == 1) return 1;
  return RoundUp(channels, channels <= kLanes<QuadTag<T>> ? kLanes<QuadTag<T>>
                                                          : kLanes<FullTag<T>>);
}

// Calls `body(d, is_partial)` with the vector tag for pixels of `channels`
// contiguous values. `is_partial` is true if a pixel may not fill a vector.
template <class T, class Body>
HWY_INLINE void DispatchVectorWidth(int64_t channels, const Body& body) {
  if (channels == 1) {
    body(hn::CappedTag<T, 1>(), std::false_type());
  } else if (channels <= kLanes<QuadTag<T>>) {
    body(QuadTag<T>(), std::true_type());
  } else if (channels < kLanes<FullTag<T>>) {
    body(FullTag<T>(), std::true_type());
  } else {
    body(FullTag<T>(), std::false_type());
  }
}

// Without hardware support, Highway's vector conversions of float16 lose NaN
// and infinity. Its scalar conversions preserve them.
template <class S>
constexpr bool kConvertPerLane =
    std::is_same_v<S, hwy::float16_t> &&
    (HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_EMU128 ||
     HWY_TARGET == HWY_SCALAR);

template <class D, class V>
HWY_NOINLINE hn::Vec<D> ConvertLanes(D d, V v) {
  hn::TFromV<V> from[kLanes<D>];
  hn::TFromD<D> to[kLanes<D>];
  hn::StoreU(v, hn::DFromV<V>(), from);
  for (int i = 0; i < kLanes<D>; ++i)
    to[i] = hwy::ConvertScalarTo<hn::TFromD<D>>(from[i]);
  return hn::LoadU(d, to);
}

// Converts a vector of a storage type to the accumulator type of `d`.
template <class D, class V>
HWY_INLINE hn::Vec<D> WidenToAccumulator(D d, V stored) {
  using S = hn::TFromV<V>;
  if constexpr (std::is_same_v<S, hn::TFromD<D>>) {
    return stored;
  } else if constexpr (std::is_same_v<S, uint8_t>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), stored));
  } else if constexpr (kConvertPerLane<S>) {
    return ConvertLanes(d, stored);
  } else {
    return hn::PromoteTo(d, stored);
  }
}

template <class S, class D>
HWY_INLINE auto NarrowToStorage(D, hn::Vec<D> v) {
  if constexpr (std::is_same_v<S, hn::TFromD<D>>) {
    return v;
  } else if constexpr (kConvertPerLane<S>) {
    return ConvertLanes(hn::Rebind<S, D>(), v);
  } else {
    return hn::DemoteTo(hn::Rebind<S, D>(), v);
  }
}

template <class D, class S>
HWY_INLINE hn::Vec<D> LoadVector(D d, const S* from) {
  return WidenToAccumulator(d, hn::LoadU(hn::Rebind<S, D>(), from));
}

// Loads at most `count` elements; the other lanes are 0.
template <class D, class S>
HWY_INLINE hn::Vec<D> LoadVector(D d, const S* from, int64_t count) {
  return WidenToAccumulator(d, hn::LoadN(hn::Rebind<S, D>(), from, count));
}

// Loads `count` elements; the other lanes are unspecified. `can_overread` means
// that a whole vector is in bounds, which without AVX-512 is several times as
// fast to load.
template <class D, class S>
HWY_INLINE hn::Vec<D> LoadAtLeast(D d, const S* from, int64_t count,
                                  bool can_overread) {
  return HWY_LIKELY(can_overread) ? LoadVector(d, from)
                                  : LoadVector(d, from, count);
}

template <class D, class S>
HWY_INLINE void StoreVector(D d, hn::Vec<D> v, S* to) {
  hn::StoreU(NarrowToStorage<S>(d, v), hn::Rebind<S, D>(), to);
}

template <class D, class S>
HWY_INLINE void StoreVector(D d, hn::Vec<D> v, S* to, int64_t count) {
  hn::StoreN(NarrowToStorage<S>(d, v), hn::Rebind<S, D>(), to, count);
}

// Stores the first N lanes without a masked store, which is slow on some CPUs.
template <int N, class D>
HWY_INLINE void StoreFirstLanes(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
  if constexpr (N >= kLanes<D>) {
    hn::StoreU(v, d, to);
  } else if constexpr (N > 0) {
    const hn::Half<D> half;
    StoreFirstLanes<N>(half, hn::LowerHalf(half, v), to);
    StoreFirstLanes<N - kLanes<D> / 2>(half, hn::UpperHalf(half, v),
                                       to + kLanes<D> / 2);
  }
}

// Stores the whole vector, or its first `capacity` lanes if that is fewer.
template <class D, class S>
HWY_INLINE void StoreBounded(D d, hn::Vec<D> v, S* to, int64_t capacity) {
  HWY_LIKELY(capacity >= kLanes<D>) ? StoreVector(d, v, to)
                                    : StoreVector(d, v, to, capacity);
}

// Stops GCC from repeating a load as an operand of each instruction that uses
// it.
template <class V>
HWY_INLINE V KeepInRegister(V v) {
#if HWY_COMPILER_GCC_ACTUAL && \
    (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// Stops GCC from keeping a separate pointer for each iteration of an unrolled
// loop, which would spill registers.
template <class T>
HWY_INLINE T* HideFromOptimizer(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// If `stream`, uses a non-temporal store, and `to` must be aligned.
template <class D, class S>
HWY_INLINE void StoreOrStream(D d, hn::Vec<D> v, S* to, bool stream) {
  if constexpr (std::is_same_v<S, hn::TFromD<D>> && sizeof(v) >= 16) {
    if (stream) return hn::Stream(v, d, to);
  }
  StoreVector(d, v, to);
}

// Calls `body` with a null pointer to the element type of `dtype`, whose
// accumulator type must be T.
template <class T, class Body>
HWY_INLINE void DispatchStorageType(DType dtype, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    if (dtype == DType::kF16)
      return body(static_cast<hwy::float16_t*>(nullptr));
    if (dtype == DType::kBF16) {
      return body(static_cast<hwy::bfloat16_t*>(nullptr));
    }
    if (dtype == DType::kU8) return body(static_cast<uint8_t*>(nullptr));
  }
  body(static_cast<T*>(nullptr));
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_COMMON_CPU_SIMD_INL_H_
