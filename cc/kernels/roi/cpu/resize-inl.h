// The microkernels of crops whose bins are TapPairs.
#if defined(CC_KERNELS_ROI_CPU_RESIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_ROI_CPU_RESIZE_INL_H_
#undef CC_KERNELS_ROI_CPU_RESIZE_INL_H_
#else
#define CC_KERNELS_ROI_CPU_RESIZE_INL_H_
#endif

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "cc/kernels/common/cpu/gather_runs-inl.h"
#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/cpu/blend_rows-inl.h"
#include "cc/kernels/roi/cpu/roi_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// The compiler vectorizes the inner loop. GCC does so only if the loop is not
// unrolled first and `sample` is not const.
template <bool kNearest, class T>
HWY_FLATTEN void PlanTapPairs(const BoxAxis& axis, int32_t first_bin,
                              const TapPairs<T>& shared_taps) {
  CropAxis crop(axis);
  TapPairs<T> taps = shared_taps;
  constexpr int kBlockSize = TapPairs<T>::kBlockSize;
  const int32_t bins = taps.bins;
  for (int32_t block = 0; block < bins; block += kBlockSize) {
#if HWY_COMPILER_GCC_ACTUAL
#pragma GCC ivdep
#pragma GCC unroll 1
#endif
    for (int32_t i = 0; i < kBlockSize; ++i) {
      CropSample sample = crop.LocateSample(
          first_bin + std::min(block + i, bins - 1), kNearest);
      const T scale = sample.inside & (block + i < bins);
      taps.pixels[block + i] = sample.pixel;
      // -(0 - w) is w, except that it turns 0 into -0.
      taps.first_weights[block + i] = -(0 - scale * T(1 - sample.fraction));
      taps.second_weights[block + i] = -(0 - scale * T(sample.fraction));
    }
  }
}

template <class T>
void PlanResize(const TapRule& rule, const BoxAxis& axis, int32_t first_bin,
                const TapPairs<T>& taps) {
  rule.kind == TapRule::Kind::kNearestCrop
      ? PlanTapPairs<true>(axis, first_bin, taps)
      : PlanTapPairs<false>(axis, first_bin, taps);
}

template <class T>
using ScalarTag = hn::CappedTag<T, 1>;

// The type of the bins of a map of type S.
template <class S>
using BinType = std::conditional_t<std::is_same_v<S, uint8_t>, float, S>;

// What the lanes of a vector hold.
enum class LaneUse {
  kBins,      // Consecutive bins of a one-channel image.
  kPixel,     // All channels of a bin, and possibly excess lanes.
  kChannels,  // Some channels of a bin, whose count is a multiple of the lanes.
};

// Calls `body(d, lane_use)`, with a constant `lane_use`.
template <class T, class Body>
HWY_INLINE void DispatchLaneUse(int64_t channels, const Body& body) {
  using BlockTag = hn::CappedTag<T, TapPairs<T>::kBlockSize>;
  constexpr std::integral_constant<LaneUse, LaneUse::kChannels> kChannels;
  if (channels == 1) {
    body(BlockTag(), std::integral_constant<LaneUse, LaneUse::kBins>());
  } else if (channels <= kLanes<QuadTag<T>>) {
    body(QuadTag<T>(), std::integral_constant<LaneUse, LaneUse::kPixel>());
  } else if (channels % kLanes<BlockTag> == 0) {
    body(BlockTag(), kChannels);
  } else {
    body(ScalarTag<T>(), kChannels);
  }
}

// Whether a vector can be loaded at any pixel under bin row `i`.
template <class T>
HWY_INLINE bool CanOverread(const ResizeParams<T>& params, int64_t i) {
  return (params.y.pixels[i] + 2) * params.row_stride + kLanes<FullTag<T>> <=
         params.map_capacity;
}

// Whether the vectors of bin row `i` stay within the map and the bins.
template <LaneUse kUse, class D, class T>
HWY_INLINE bool AreVectorsInBounds(D, const ResizeParams<T>& params,
                                   int64_t i) {
  if (kUse == LaneUse::kChannels) return true;
  const int64_t row_length = params.x.bins * params.channels;
  const int64_t excess_lanes = kUse == LaneUse::kBins
                                   ? -row_length & (kLanes<D> - 1)
                                   : kLanes<D> - params.channels;
  return (i + 1) * row_length + excess_lanes <= params.bins_capacity &&
         (kUse == LaneUse::kBins || CanOverread(params, i));
}

// The pixels under the two x taps of a vector, on one row.
template <class D>
struct PixelPair {
  hn::Vec<D> left, right;
};

template <class D, class S>
HWY_INLINE PixelPair<D> GatherPixelPairs(D d, const S* row,
                                         const int32_t* pixels) {
  hn::Vec<D> pair[2];
  GatherRuns<2, 1>(d, row, pixels, pair);
  return {pair[0], pair[1]};
}

// Calls `body(offset, top, bottom, x_weights, load_per_bin)` for each vector of
// a bin row. `offset` counts elements from the row's first bin, and
// `load_per_bin(array)` returns each lane's element of an array along x.
template <LaneUse kUse, class D, class S, class T, class Body>
HWY_INLINE void ForEachResizeVector(D d, TapPairs<T> x, int64_t channels,
                                    const S* top, const S* bottom,
                                    const Body& body) {
  constexpr int64_t L = kLanes<D>;
  constexpr bool kAlongBins = kUse == LaneUse::kBins;
  for (int64_t j = 0; j < x.bins; j += kAlongBins ? L : 1) {
    const auto load_per_bin = [&](const T* array) HWY_ATTR {
      return kAlongBins ? hn::LoadU(d, array + j) : hn::Set(d, array[j]);
    };
    const PixelPair<D> weights{load_per_bin(x.first_weights),
                               load_per_bin(x.second_weights)};
    if constexpr (kAlongBins) {
      body(j, GatherPixelPairs(d, top, x.pixels + j),
           GatherPixelPairs(d, bottom, x.pixels + j), weights, load_per_bin);
    } else {
      const int64_t pixel = x.pixels[j] * channels;
      int64_t c = 0;
      do {
        const auto load = [&](const S* row) HWY_ATTR -> PixelPair<D> {
          return {LoadVector(d, row + pixel + c),
                  LoadVector(d, row + pixel + channels + c)};
        };
        body(j * channels + c, load(top), load(bottom), weights, load_per_bin);
      } while (kUse == LaneUse::kChannels && (c += L) < channels);
    }
  }
}

template <class D>
HWY_INLINE hn::Mask<D> IsNonzero(D d, hn::Vec<D> v) {
  return hn::Ne(v, hn::Zero(d));
}

// A pixel of weight -0 is replaced by 0, so that its product is -0. Then a
// non-finite pixel does not propagate, and a tap of weight 1 is an exact copy.
template <class D>
HWY_INLINE hn::Vec<D> MaskUnweighted(D d, hn::Vec<D> weight, hn::Vec<D> pixel) {
  return hn::IfThenElseZero(IsNonzero(d, weight), pixel);
}

template <class D>
HWY_INLINE hn::Vec<D> ApplyNonzeroPair(PixelPair<D> weights,
                                       PixelPair<D> pixels) {
  return hn::MulAdd(weights.right, pixels.right,
                    hn::Mul(weights.left, pixels.left));
}

template <class D>
HWY_INLINE hn::Vec<D> ApplyPair(D d, PixelPair<D> weights, PixelPair<D> pixels,
                                hn::Vec<D> fill) {
  return hn::IfThenElse(
      hn::Or(IsNonzero(d, weights.left), IsNonzero(d, weights.right)),
      ApplyNonzeroPair(weights,
                       {MaskUnweighted(d, weights.left, pixels.left),
                        MaskUnweighted(d, weights.right, pixels.right)}),
      fill);
}

// Applies the x taps to `params.row_buffer`.
template <LaneUse kUse, class D, class T, class Out>
HWY_NOINLINE void ResizeBlendedRow(D d, const ResizeParams<T>& params, T fill,
                                   Out* out) {
  const T* row =
      params.row_buffer - params.blended_pixels.begin * params.channels;
  const auto apply = [&](const auto& apply_pair) HWY_ATTR {
    ForEachResizeVector<kUse>(
        d, params.x, params.channels, row, row,
        [&](int64_t offset, auto pixels, auto, auto weights, const auto&)
            HWY_ATTR {
              StoreVector(d, apply_pair(weights, pixels), out + offset);
            });
  };
  if (params.has_zero_weights) {
    apply([&](auto weights, auto pixels) HWY_ATTR {
      return ApplyPair(d, weights, pixels, hn::Set(d, fill));
    });
  } else {
    apply([](auto weights, auto pixels)
              HWY_ATTR { return ApplyNonzeroPair(weights, pixels); });
  }
}

template <LaneUse kUse, class D, class S, class T>
HWY_NOINLINE void ResizeRows(D d, const ResizeParams<T>& shared_params,
                             const S* map, Range rows, T fill, bool stream) {
  const ResizeParams<T> params = shared_params;
  const int64_t row_length = params.x.bins * params.channels;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    if (HWY_UNLIKELY(!AreVectorsInBounds<kUse>(d, params, i))) {
      if constexpr (kUse != LaneUse::kChannels)
        ResizeRows<LaneUse::kChannels>(ScalarTag<T>(), shared_params, map,
                                       {i, i + 1}, fill, false);
      continue;
    }
    auto* out = static_cast<BinType<S>*>(params.bins) + i * row_length;
    int64_t top_offset = params.y.pixels[i] * params.row_stride;
    const int64_t bottom_offset = top_offset + params.row_stride;
    T top_weight = params.y.first_weights[i];
    T bottom_weight = params.y.second_weights[i];
    if (HWY_UNLIKELY(top_weight == 0)) {
      if (bottom_weight == 0) {
        for (int64_t k = 0; k < row_length; k += kLanes<D>)
          StoreVector(d, hn::Set(d, fill), out + k);
        continue;
      }
      // From here on only the bottom row may have a weight of 0.
      std::swap(top_weight, bottom_weight);
      top_offset = bottom_offset;
    }
    if constexpr (kUse != LaneUse::kChannels) {
      if (params.row_buffer != nullptr) {
        const Tap<T> taps[] = {{0, 0, top_weight}, {0, 0, bottom_weight}};
        const int64_t offsets[] = {top_offset, bottom_offset};
        // The hardware prefetcher does not anticipate the jump to a new row.
        const int64_t later_row =
            params.y.pixels[std::min(i + 2, rows.end - 1)];
        BlendRows(
            map,
            {taps, offsets, bottom_weight == 0 ? 1 : 2, CanOverread(params, i),
             (later_row - params.y.pixels[i]) * params.row_stride},
            {params.blended_pixels.begin * params.channels,
             params.blended_pixels.end * params.channels},
            params.row_buffer);
        ResizeBlendedRow<kUse>(d, shared_params, fill, out);
        continue;
      }
    }
    const auto upper = hn::Set(d, top_weight),
               lower = hn::Set(d, bottom_weight);
    const auto blend = [&](auto top, auto bottom) HWY_ATTR {
      return hn::MulAdd(lower, MaskUnweighted(d, lower, bottom),
                        hn::Mul(upper, top));
    };
    ForEachResizeVector<kUse>(
        d, params.x, params.channels, map + top_offset, map + bottom_offset,
        [&](int64_t offset, auto top, auto bottom, auto weights, const auto&)
            HWY_ATTR {
              const auto value = NarrowToStorage<BinType<S>>(
                  d, ApplyPair(d, weights,
                               {blend(top.left, bottom.left),
                                blend(top.right, bottom.right)},
                               hn::Set(d, fill)));
              const hn::Rebind<BinType<S>, D> out_tag;
              if constexpr (kUse == LaneUse::kChannels &&
                            kLanes<D> * sizeof(*out) >= 16) {
                if (stream) return hn::Stream(value, out_tag, out + offset);
              }
              hn::StoreU(value, out_tag, out + offset);
            });
  }
}

template <class T>
void Resize(const ResizeParams<T>& params, T fill, bool stream) {
  DispatchStorageType<T>(params.dtype, [&](auto* type) HWY_ATTR {
    const auto* map =
        static_cast<const std::remove_pointer_t<decltype(type)>*>(params.map);
    DispatchLaneUse<T>(params.channels, [&](auto d, auto lane_use) HWY_ATTR {
      ResizeRows<lane_use()>(d, params, map, {0, params.y.bins}, fill, stream);
    });
  });
}

template <LaneUse kUse, class D, class S, class T>
HWY_NOINLINE void ResizeBoxGradRows(D d, const ResizeParams<T>& shared_params,
                                    const S* map, Range rows,
                                    BinDerivatives<T> y, BinDerivatives<T> x,
                                    std::array<double, 4>& sums) {
  const ResizeParams<T> params = shared_params;
  const int64_t row_length = params.x.bins * params.channels;
  auto y_low = hn::Zero(d), y_high = y_low, x_low = y_low, x_high = y_low;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    const T top_weight = params.y.first_weights[i];
    const T bottom_weight = params.y.second_weights[i];
    if (top_weight + bottom_weight == 0) continue;
    if (HWY_UNLIKELY(!AreVectorsInBounds<kUse>(d, params, i))) {
      if constexpr (kUse != LaneUse::kChannels)
        ResizeBoxGradRows<LaneUse::kChannels>(ScalarTag<T>(), shared_params,
                                              map, {i, i + 1}, y, x, sums);
      continue;
    }
    const auto* grad = static_cast<BinType<S>*>(params.bins) + i * row_length;
    const S* top_row = map + params.y.pixels[i] * params.row_stride;
    const auto upper = hn::Set(d, top_weight),
               lower = hn::Set(d, bottom_weight);
    // Summing each row separately limits the rounding error.
    auto row_y = hn::Zero(d), row_x_low = row_y, row_x_high = row_y;
    ForEachResizeVector<kUse>(
        d, params.x, params.channels, top_row, top_row + params.row_stride,
        [&](int64_t offset, auto top, auto bottom, auto weights,
            const auto& load_per_bin) HWY_ATTR {
          const auto inside =
              IsNonzero(d, hn::Add(weights.left, weights.right));
          if (kUse == LaneUse::kChannels) PrefetchElement(grad, offset + 1024);
          const auto g = LoadVector(d, grad + offset);
          const auto along_y =
              hn::MulAdd(weights.right, hn::Sub(bottom.right, top.right),
                         hn::Mul(weights.left, hn::Sub(bottom.left, top.left)));
          const auto along_x =
              hn::MulAdd(lower, hn::Sub(bottom.right, bottom.left),
                         hn::Mul(upper, hn::Sub(top.right, top.left)));
          row_y =
              hn::Add(row_y, hn::IfThenElseZero(inside, hn::Mul(g, along_y)));
          const auto term = hn::IfThenElseZero(inside, hn::Mul(g, along_x));
          row_x_low = hn::MulAdd(load_per_bin(x.low), term, row_x_low);
          row_x_high = hn::MulAdd(load_per_bin(x.high), term, row_x_high);
        });
    y_low = hn::MulAdd(hn::Set(d, y.low[i]), row_y, y_low);
    y_high = hn::MulAdd(hn::Set(d, y.high[i]), row_y, y_high);
    x_low = hn::Add(x_low, row_x_low);
    x_high = hn::Add(x_high, row_x_high);
  }
  const auto used_lanes =
      hn::FirstN(d, kUse == LaneUse::kPixel ? params.channels : kLanes<D>);
  sums[0] += hn::ReduceSum(d, hn::IfThenElseZero(used_lanes, y_low));
  sums[1] += hn::ReduceSum(d, hn::IfThenElseZero(used_lanes, y_high));
  sums[2] += hn::ReduceSum(d, hn::IfThenElseZero(used_lanes, x_low));
  sums[3] += hn::ReduceSum(d, hn::IfThenElseZero(used_lanes, x_high));
}

template <class T>
void ResizeBoxGrad(const ResizeParams<T>& params, BinDerivatives<T> y,
                   BinDerivatives<T> x, std::array<double, 4>& sums) {
  DispatchStorageType<T>(params.dtype, [&](auto* type) HWY_ATTR {
    const auto* map =
        static_cast<const std::remove_pointer_t<decltype(type)>*>(params.map);
    DispatchLaneUse<T>(params.channels, [&](auto d, auto lane_use) HWY_ATTR {
      ResizeBoxGradRows<lane_use()>(d, params, map, {0, params.y.bins}, y, x,
                                    sums);
    });
  });
}

// `kIsOneVector` says that the channels are exactly one vector.
template <bool kIsOneVector, class D, class T>
void ResizeScatterRows(D d, const ResizeScatterParams<T>& shared_params) {
  const ResizeScatterParams<T> params = shared_params;
  const TapPairs<T>&y = params.y, &x = params.x;
  const int64_t channels = kIsOneVector ? kLanes<D> : params.channels;
  const auto get_row = [&](int64_t row, T weight) {
    return weight != 0 && params.rows.contains(row)
               ? params.sums + (row - params.rows.begin) * params.row_pitch
               : params.discarded_row;
  };
  for (int64_t i = 0; i < y.bins; ++i) {
    T* top = get_row(y.pixels[i], y.first_weights[i]);
    T* bottom = get_row(y.pixels[i] + 1, y.second_weights[i]);
    if (top == bottom) continue;
    const auto upper = hn::Set(d, y.first_weights[i]),
               lower = hn::Set(d, y.second_weights[i]);
    const T* grad = params.grad + i * x.bins * params.grad_pitch;
    for (int64_t c = 0; c < channels; c += kLanes<D>) {
      for (int64_t j = 0; j < x.bins; ++j) {
        const auto g = hn::LoadU(d, grad + j * params.grad_pitch + c);
        const auto add_column = [&](int64_t offset, T weight) HWY_ATTR {
          const auto w = hn::Set(d, weight);
          const auto term = hn::IfThenElseZero(IsNonzero(d, w), hn::Mul(w, g));
          hn::StoreU(hn::MulAdd(upper, term, hn::LoadU(d, top + offset)), d,
                     top + offset);
          hn::StoreU(hn::MulAdd(lower, term, hn::LoadU(d, bottom + offset)), d,
                     bottom + offset);
        };
        const int64_t offset = x.pixels[j] * channels + c;
        add_column(offset, x.first_weights[j]);
        add_column(offset + channels, x.second_weights[j]);
      }
    }
  }
}

template <class T>
void ResizeScatter(const ResizeScatterParams<T>& params) {
  if (params.channels == 1)
    return ResizeScatterRows<true>(ScalarTag<T>(), params);
  if (params.channels < kLanes<QuadTag<T>>)
    return ResizeScatterRows<false>(ScalarTag<T>(), params);
  if (params.channels == kLanes<QuadTag<T>>)
    return ResizeScatterRows<true>(QuadTag<T>(), params);
  ResizeScatterRows<false>(FullTag<T>(), params);
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_ROI_CPU_RESIZE_INL_H_
