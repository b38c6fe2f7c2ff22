// The sampling microkernels for the gradient of the positions. Each tap's dot
// product with the point's values is computed once, and then weighted for each
// axis with vectors along the points.
#if defined(CC_KERNELS_SAMPLING_CPU_DOT_PRODUCTS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_DOT_PRODUCTS_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_DOT_PRODUCTS_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_DOT_PRODUCTS_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"
#include "cc/kernels/sampling/cpu/tap_access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// The four dot products of a vector of points from `i` on, whose `values` are
// interleaved and dense.
template <int C, class S, class Index, class D, class T>
HWY_INLINE void ComputeNarrowDotProducts(
    D d, const TapPairReader<C, S, Index>& reader, int64_t i, const T* values,
    hn::Vec<D>* dots) {
  VISION_OPS_UNROLL for (int k = 0; k < C * kLanes<D>;
                         k += kCacheLineElements<T>)
      PrefetchElement(values, kChunkSize * C + k);
  hn::Vec<D> value[C], pixels[4 * C];
  LoadInterleaved<C>(d, values, value);
  reader.Load(d, i, pixels);
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    VISION_OPS_UNROLL for (int c = 0; c < C; ++c) {
      const auto pixel =
          hn::IfThenZeroElse(hn::Eq(value[c], hn::Zero(d)), pixels[k * C + c]);
      dots[k] = c == 0 ? hn::Mul(value[c], pixel)
                       : hn::MulAdd(value[c], pixel, dots[k]);
    }
  }
}

template <int C, class S, class T>
HWY_NOINLINE HWY_FLATTEN void SampleDotProductsNarrow(
    const TapPairReader<C, S> reader, int64_t count, const T* values,
    bool accumulate, T (*dots)[kChunkSize]) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  T last[C * L] = {};
  std::copy_n(values + count / L * L * C, count % L * C, last);
  for (int64_t i = 0; i < count; i += L) {
    hn::Vec<FullTag<T>> v[4];
    ComputeNarrowDotProducts(d, reader, i,
                             i + L <= count ? values + i * C : last, v);
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      if (C == 1 && accumulate) v[k] = hn::Add(v[k], hn::Load(d, dots[k] + i));
      hn::Store(v[k], d, dots[k] + i);
    }
  }
}

// Adds the products of `value` and each tap's vector at `offset` to `sums`.
template <class D, class S, class Load>
HWY_INLINE void AddProducts(D d, const InterleavedTaps<D, S>& pixels,
                            int64_t offset, hn::Vec<D> value, const Load& load,
                            hn::Vec<D>* sums) {
  pixels.Prefetch(offset);
  // Unlike MulAddIfNonzero, masking the operand adds no latency to the sum.
  const auto is_zero = hn::Eq(value, hn::Zero(d));
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    sums[k] = hn::MulAdd(
        value, hn::IfThenZeroElse(is_zero, load(pixels.taps[k] + offset)),
        sums[k]);
  }
}

// Writes four dot products per point to `dots`, from point `i` up to `count`.
// With `kPartial` and without `kExactLoads`, it stops at a point whose whole
// vectors would be out of bounds. Returns the index of the next point.
template <bool kPartial, bool kExactLoads, class D, class S, class T>
HWY_FLATTEN HWY_NOINLINE int64_t
ComputeDotProductRun(D d, const InterleavedTaps<D, S> pixels, int64_t i,
                     int64_t count, const T* values, T* dots) {
  constexpr int64_t L = kLanes<D>;
  const int64_t channels = pixels.channels;
  // The last vector of a wide pixel overlaps the previous one.
  const int64_t last = kPartial ? 0 : channels - L;
  const auto last_mask =
      kPartial ? hn::FirstN(d, channels)
               : hn::Not(hn::FirstN(d, RoundUp(channels, L) - channels));
  const auto load = [&](const auto* from) HWY_ATTR {
    return LoadNarrowPixel(d, from, channels, !kExactLoads);
  };
  for (values += i * channels; i < count; ++i, values += channels) {
    const int64_t offset = pixels.index[i] * channels;
    if (kPartial && !kExactLoads && offset > pixels.last_safe_offset) break;
    hn::Vec<D> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    if (kPartial) PrefetchElement(values, 4 * kChunkSize);
    for (int64_t c = 0; c < last; c += L)
      AddProducts(d, pixels, offset + c, load(values + c), load, sums);
    AddProducts(d, pixels, offset + last,
                hn::IfThenElseZero(last_mask, load(values + last)), load, sums);
    StoreLaneSums<4>(d, sums, dots + 4 * i);
  }
  return i;
}

template <bool kPartial, class D, class S, class T>
void SampleDotProductsInterleaved(D d, const TapGroup<T>& group,
                                  const SampledImage& image, const S* data,
                                  const T* values, T* dots) {
  const InterleavedTaps<D, S> pixels(group, image, data);
  for (int64_t i = 0; i < group.count; ++i) {
    i = ComputeDotProductRun<kPartial, false>(d, pixels, i, pixels.safe_count,
                                              values, dots);
    if constexpr (kPartial) {
      if (i < group.count)
        ComputeDotProductRun<true, true>(d, pixels, i, i + 1, values, dots);
    }
  }
}

template <class T>
void SampleDotProducts(const TapGroup<T>& group, const SampledImage& image,
                       Pixels values, T (*dots)[kChunkSize]) {
  alignas(64) T interleaved[4 * kChunkSize];
  DispatchImageLayout(
      group, image,
      [&](int64_t c, const auto& reader) HWY_ATTR {
        SampleDotProductsNarrow(reader, group.count,
                                static_cast<const T*>(values.At(0, c).data),
                                c > 0, dots);
      },
      [&](auto is_partial, const auto* data) HWY_ATTR {
        SampleDotProductsInterleaved<is_partial()>(
            FullTag<T>(), group, image, data,
            static_cast<const T*>(values.data), interleaved);
      });
  if (image.is_narrow<T>()) return;
  const FullTag<T> d;
  for (int64_t i = 0, count = group.count; i < count; i += kLanes<FullTag<T>>) {
    hn::Vec<FullTag<T>> v[4];
    LoadInterleaved<4>(d, interleaved + 4 * i, v);
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k)
        hn::Store(v[k], d, dots[k] + i);
  }
}

template <class T>
void SampleWeighDotProducts(const TapGroup<T>& shared_group,
                            const T (*dots)[kChunkSize], bool accumulate,
                            T* sums) {
  const TapGroup<T> group = shared_group;  // Vector stores cannot alias a copy.
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const auto weigh = [&](auto is_masked, int64_t i) HWY_ATTR {
    hn::Vec<FullTag<T>> weights[4];
    LoadWeights(d, group, i, weights);
    auto sum = accumulate ? hn::Load(d, sums + i) : hn::Zero(d);
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      const auto dot = hn::Load(d, dots[k] + i);
      sum = is_masked ? MulAddIfNonzero(d, weights[k], dot, sum)
                      : hn::MulAdd(weights[k], dot, sum);
    }
    hn::Store(sum, d, sums + i);
  };
  for (int64_t i = 0; i < group.count;) {
    const int64_t end = FindRunEnd(group.nonzero_blocks, i, group.count);
    if (ContainsPoint(group.nonzero_blocks, i)) {
      for (; i < end; i += L) weigh(std::false_type(), i);
    }
    for (; i < end; i += L) weigh(std::true_type(), i);
  }
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_DOT_PRODUCTS_INL_H_
