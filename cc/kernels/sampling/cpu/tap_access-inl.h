// Access to the weights and pixels of a group of taps.
#if defined(CC_KERNELS_SAMPLING_CPU_TAP_ACCESS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_TAP_ACCESS_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_TAP_ACCESS_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_TAP_ACCESS_INL_H_
#endif

#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

#include "cc/kernels/common/cpu/gather_runs-inl.h"
#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// sum + weight * value, or just `sum` where the weight is 0.
template <class D, class V>
HWY_INLINE V MulAddIfNonzero(D d, V weight, V value, V sum) {
  return hn::IfThenElse(hn::Eq(weight, hn::Zero(d)), sum,
                        hn::MulAdd(weight, value, sum));
}

// The weights of the four taps, for a vector of points from `i` on.
template <class D, class T>
HWY_INLINE void LoadWeights(D d, const TapGroup<T>& group, int64_t i,
                            hn::Vec<D>* weights) {
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    weights[k] =
        hn::Mul(hn::Load(d, group.x[k] + i), hn::Load(d, group.y[k / 2] + i));
  }
  if (group.z == nullptr) return;
  // In `splat` this factor is an input, and may be NaN.
  const auto z = hn::Load(d, group.z + i);
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    weights[k] = hn::IfThenZeroElse(hn::Eq(weights[k], hn::Zero(d)),
                                    hn::Mul(weights[k], z));
  }
}

// The weights of all points, for loops that take one point at a time.
template <class T>
struct alignas(64) GroupWeights {
  HWY_NOINLINE explicit GroupWeights(const TapGroup<T> group) {
    const FullTag<T> d;
    const hn::RebindToSigned<decltype(d)> mask_tag;
    for (int64_t i = 0; i < group.count; i += kLanes<FullTag<T>>) {
      hn::Vec<FullTag<T>> weights[4];
      LoadWeights(d, group, i, weights);
      auto bits = hn::Zero(mask_tag);
      VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
        hn::Store(weights[k], d, weight[k] + i);
        const auto is_zero =
            hn::RebindMask(mask_tag, hn::Eq(weights[k], hn::Zero(d)));
        bits = hn::Or(bits,
                      hn::IfThenElseZero(is_zero, hn::Set(mask_tag, 1 << k)));
      }
      hn::Store(bits, mask_tag, zero_taps + i);
    }
  }

  T weight[4][kChunkSize];
  // Bit k is set if weight k is 0.
  hwy::MakeSigned<T> zero_taps[kChunkSize];
};

// The taps in a dense image of C channels, for vectors that hold several
// points. `has_pairs()` must hold for their group.
template <int C, class S, class Index = int64_t>
struct TapPairReader {
  // Prefetches about once for each cache line that a row of points covers.
  template <class D>
  HWY_INLINE void Prefetch(D, int64_t i) const {
    constexpr int kStep = C * sizeof(S) > 8 ? 4 : 8;
    VISION_OPS_UNROLL for (int k = 0; k < kLanes<D>; k += kStep)
        PrefetchElement(pairs[1],
                        int64_t{index[i + k]} * C + prefetch_distance);
  }

  // `values[k * C + c]` gets channel c of tap k, for the points from `i` on.
  template <class D>
  HWY_INLINE void Load(D d, int64_t i, hn::Vec<D>* values) const {
    Prefetch(d, i);
    GatherRuns<2 * C, C>(d, pairs[0], index + i, values);
    GatherRuns<2 * C, C>(d, pairs[1], index + i, values + 2 * C);
  }

  const Index* index;
  const S* pairs[2];
  int64_t prefetch_distance;  // In elements.
};

// Copies the taps of an image that is narrower than the window, so that they
// form pairs.
struct PairedTapCopy {
  template <class T>
  HWY_NOINLINE PairedTapCopy(const TapGroup<T>& group, const void* image,
                             int64_t pixel_bytes) {
    for (int64_t i = 0; i < RoundUp(group.count, kPointBlock); ++i) {
      index[i] = 4 * i;
      for (int k = 0; k < 4; ++k) {
        std::memcpy(pixels + (4 * i + k) * pixel_bytes,
                    static_cast<const char*>(image) +
                        (group.index[i] + group.step[k]) * pixel_bytes,
                    pixel_bytes);
      }
    }
  }

  int64_t index[kChunkSize];
  alignas(double) char pixels[4 * kChunkSize * 16];
};

// Calls `body` with a TapPairReader for the dense image at `data`.
template <int C, class S, class T, class Body>
HWY_INLINE void WithTapPairReader(const TapGroup<T>& group,
                                  const SampledImage& image, const S* data,
                                  const Body& body) {
  TapPairReader<C, S> reader{
      group.index,
      {data + group.step[0] * C, data + group.step[2] * C},
      2 * image.prefetch_distance() * C};
  std::unique_ptr<const PairedTapCopy> copy;
  if (HWY_UNLIKELY(!group.has_pairs())) {
    copy = std::make_unique<PairedTapCopy>(group, data, C * sizeof(S));
    const S* pixels = reinterpret_cast<const S*>(copy->pixels);
    reader = {copy->index, {pixels, pixels + 2 * C}, 0};
  }
  body(reader);
}

// The taps in an interleaved image. Tap k of point i is at
// `taps[k] + index[i] * channels`.
template <class D, class S>
struct InterleavedTaps {
  template <class T>
  HWY_INLINE InterleavedTaps(const TapGroup<T>& group,
                             const SampledImage& image, const S* data)
      : index(group.index),
        channels(image.channels),
        last_safe_offset((image.pixel_count - group.step[3]) * channels -
                         kLanes<D>),
        safe_count(group.count - (kLanes<D> - 1) / channels) {
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) taps[k] =
        data + group.step[k] * channels;
    // As an integer, since it may be past the image.
    prefetch_base = reinterpret_cast<uintptr_t>(taps[2]) +
                    image.prefetch_distance() * channels * sizeof(S);
  }

  HWY_INLINE void Prefetch(int64_t offset) const {
    PrefetchElement(reinterpret_cast<const S*>(prefetch_base), offset);
  }

  const int64_t* index;
  int64_t channels;
  // The limits for whole vectors, in the image and in the points' dense values.
  int64_t last_safe_offset, safe_count;
  const S* taps[4];
  uintptr_t prefetch_base;
};

template <class D, class S>
HWY_NOINLINE hn::Vec<D> LoadPartialVector(D d, const S* from, int64_t count) {
  return LoadVector(d, from, count);
}

// LoadAtLeast with its rare case out of line, which saves compile time.
template <class D, class S>
HWY_INLINE hn::Vec<D> LoadNarrowPixel(D d, const S* from, int64_t count,
                                      bool can_overread) {
  return HWY_LIKELY(can_overread) ? LoadVector(d, from)
                                  : LoadPartialVector(d, from, count);
}

// Calls `body(channels, first_channel, data)` for each plane of a narrow image,
// or once for all its channels. `channels` is a compile-time constant.
template <class T, class S, class Body>
HWY_INLINE void ForEachNarrowImage(const SampledImage& image,
                                   const Body& body) {
  const S* data = static_cast<const S*>(image.pixels.data);
  if (image.is_planar()) {
    for (int64_t c = 0; c < image.channels; ++c)
      body(std::integral_constant<int, 1>(), c,
           data + c * image.pixels.channel_stride);
  } else if (image.channels == 2) {
    body(std::integral_constant<int, 2>(), 0, data);
  } else if constexpr (kMaxNarrowChannels<T> == 4) {
    image.channels == 3 ? body(std::integral_constant<int, 3>(), 0, data)
                        : body(std::integral_constant<int, 4>(), 0, data);
  }
}

// Calls `on_narrow(first_channel, reader)` with a TapPairReader for each plane,
// or for all channels, if the image is narrow. Otherwise calls
// `on_wide(is_partial, data)`, where a partial pixel does not fill a vector.
template <class T, class OnNarrow, class OnWide>
HWY_INLINE void DispatchImageLayout(const TapGroup<T>& group,
                                    const SampledImage& image,
                                    const OnNarrow& on_narrow,
                                    const OnWide& on_wide) {
  DispatchStorageType<T>(image.pixels.dtype, [&](auto* type) HWY_ATTR {
    using S = std::remove_pointer_t<decltype(type)>;
    if (image.is_narrow<T>()) {
      return ForEachNarrowImage<T, S>(
          image, [&](auto channels, int64_t c, const S* data) HWY_ATTR {
            WithTapPairReader<channels()>(
                group, image, data,
                [&](const auto& reader) HWY_ATTR { on_narrow(c, reader); });
          });
    }
    const S* data = static_cast<const S*>(image.pixels.data);
    if constexpr (kLanes<FullTag<T>> > kMaxNarrowChannels<T>) {
      if (image.channels < kLanes<FullTag<T>>)
        return on_wide(std::true_type(), data);
    }
    on_wide(std::false_type(), data);
  });
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_TAP_ACCESS_INL_H_
