// The ROI microkernels of the forward pass.
#if defined(CC_KERNELS_ROI_CPU_POOL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_ROI_CPU_POOL_INL_H_
#undef CC_KERNELS_ROI_CPU_POOL_INL_H_
#else
#define CC_KERNELS_ROI_CPU_POOL_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/cpu/bin_row-inl.h"
#include "cc/kernels/roi/cpu/blend_rows-inl.h"
#include "cc/kernels/roi/cpu/roi_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Stores bin j, whose channels do not fill a vector. The following bins
// overwrite the excess lanes.
template <class D, class T>
HWY_INLINE void StoreNarrowBin(D d, hn::Vec<D> v, const BinRow<T>& row,
                               int64_t j, T* out) {
  StoreBounded(d, v, out, kLanes<D> == 1 ? 1 : (row.bins - j) * row.channels);
}

// Pools all bins, in blocks of N vectors of `channels`. Sums start from -0, so
// a single tap of weight 1 is copied bit-exactly.
template <int N, bool kPartial, class D, class S, class T>
HWY_FLATTEN void RoiPoolVectors(D d, const BinRow<T>& shared_row, const S* map,
                                Range channels, T fill, T* out, int64_t pitch) {
  const BinRow<T> row = shared_row;
  constexpr int64_t L = kLanes<D>;
  // The outer loop is over bins, so that wide pixels are read sequentially.
  for (int64_t j = 0; j < row.bins; ++j)
    for (int64_t c = channels.begin; c < channels.end; c += N * L) {
      const Tap<T>*first = row.x.begin(j), *last = row.x.end(j);
      hn::Vec<D> sum[N];
      const T start = first == last || row.y_count == 0 ? fill : T{-0.0};
      VISION_OPS_UNROLL for (int v = 0; v < N; ++v) sum[v] = hn::Set(d, start);
      const auto accumulate = [&](int64_t t, const Tap<T>* x) HWY_ATTR {
        const auto weight = hn::Set(d, row.y_taps[t].weight * x->weight);
        const S* pixel = map + (row.row_offsets[t] + j * row.bin_stride + c +
                                x->pixel * row.map.pixel_stride);
        VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
          const auto value = LoadAtLeast(d, pixel + v * L, row.channels,
                                         !kPartial || row.can_overread);
          sum[v] = hn::MulAdd(weight, value, sum[v]);
        }
      };
      for (int64_t t = 0; t < row.y_count; ++t) {
        for (const Tap<T>* x = first; x != last; ++x) accumulate(t, x);
      }
      if constexpr (kPartial)
        StoreNarrowBin(d, sum[0], row, j, out + j * pitch);
      VISION_OPS_UNROLL for (int v = 0; v < N * !kPartial; ++v) {
        StoreOrStream(d, sum[v], out + j * pitch + c + v * L, row.stream);
      }
    }
}

// Pools the channels from `c` on, in blocks of N vectors. The last block
// overlaps the previous one if that is cheaper than using smaller blocks.
template <int N, class S, class T>
void RoiPoolWide(const BinRow<T>& row, const S* map, int64_t c, T fill, T* out,
                 int64_t pitch) {
  const FullTag<T> d;
  constexpr int64_t kBlock = N * kLanes<FullTag<T>>;
  const Range full_blocks{c, c + (row.channels - c) / kBlock * kBlock};
  if (!full_blocks.empty())
    RoiPoolVectors<N, false>(d, row, map, full_blocks, fill, out, pitch);
  c = std::max(c, full_blocks.end);
  if (row.channels >= kBlock && row.channels - c > (N == 1 ? 0 : kBlock / 2)) {
    return RoiPoolVectors<N, false>(
        d, row, map, {row.channels - kBlock, row.channels}, fill, out, pitch);
  }
  if constexpr (N > 1) RoiPoolWide<N / 2>(row, map, c, fill, out, pitch);
}

// Applies the x taps to pixels of at most one vector. `load_column(x)` returns
// pixel x with the y taps applied.
template <class D, class T, class LoadColumn>
HWY_INLINE void ApplyXTaps(D d, const BinRow<T>& row, T fill, T* out,
                           int64_t pitch, const LoadColumn& load_column) {
  const auto add_tap = [&](const Tap<T>& x, auto sum) HWY_ATTR {
    return hn::MulAdd(hn::Set(d, x.weight), load_column(x.pixel), sum);
  };
  const Tap<T>* x = row.x.taps;
  if (row.has_tap_pairs) {
    for (int64_t j = 0; j < row.bins; ++j, x += 2) {
      const int64_t pixel = x->pixel;
      const auto left = hn::Mul(hn::Set(d, x[0].weight), load_column(pixel));
      StoreNarrowBin(
          d, hn::MulAdd(hn::Set(d, x[1].weight), load_column(pixel + 1), left),
          row, j, out + j * pitch);
    }
    return;
  }
  for (int64_t j = 0; j < row.bins; ++j) {
    const Tap<T>* last = row.x.end(j);
    auto sum = hn::Set(d, T{-0.0});
    if (HWY_LIKELY(x + 2 == last)) {
      sum = add_tap(x[1], add_tap(x[0], sum));
    } else {
      if (x == last) sum = hn::Set(d, fill);
      for (; x != last; ++x) sum = add_tap(*x, sum);
    }
    x = last;
    StoreNarrowBin(d, sum, row, j, out + j * pitch);
  }
}

// Applies the x taps to `row_buffer`, for pixels of at most one vector.
template <class D, class T>
HWY_NOINLINE void ApplyXTapsNarrow(D d, const BinRow<T>& shared_row, T fill,
                                   T* out, int64_t pitch) {
  const BinRow<T> row = shared_row;
  const int64_t origin = row.x.pixels.begin * row.channels;
  ApplyXTaps(d, row, fill, out, pitch, [&](int64_t x) HWY_ATTR {
    return hn::LoadU(d, row.row_buffer + (x * row.channels - origin));
  });
}

// For narrow pixels and two y taps, as with one sample per bin, where the
// overhead of a loop over y would dominate.
template <class D, class S, class T>
HWY_INLINE void RoiPoolTwoRows(D d, const BinRow<T>& shared_row, const S* map,
                               T fill, T* out, int64_t pitch) {
  const BinRow<T> row = shared_row;
  const auto upper = hn::Set(d, row.y_taps[0].weight),
             lower = hn::Set(d, row.y_taps[1].weight);
  const int64_t top = row.row_offsets[0], bottom = row.row_offsets[1];
  ApplyXTaps(d, row, fill, out, pitch, [&](int64_t x) HWY_ATTR {
    x *= row.map.pixel_stride;
    return hn::MulAdd(lower, LoadVector(d, map + (bottom + x)),
                      hn::Mul(upper, LoadVector(d, map + (top + x))));
  });
}

// Applies the x taps to `row_buffer`, as to a map of one row.
template <class T>
void ApplyXTapsWide(BinRow<T> row, T fill, T* out, int64_t pitch) {
  const Tap<T> unit_tap{0, 0, 1};
  const int64_t row_offset = -row.x.pixels.begin * row.channels;
  row.y_taps = &unit_tap, row.y_count = 1, row.row_offsets = &row_offset;
  RoiPoolWide<kRegisterCount / 2>(row, row.row_buffer, 0, fill, out, pitch);
}

template <class T>
void RoiPool(const RoiGatherParams<T>& params, T fill, T* first, int64_t pitch,
             bool stream) {
  DispatchStorageType<T>(params.map.dtype, [&](auto* type) HWY_ATTR {
    const auto* map = static_cast<decltype(type)>(params.map.data);
    DispatchVectorWidth<T>(
        params.channels, [&](auto d, auto is_partial) HWY_ATTR {
          ForEachBinRow(
              params, stream, [&](const BinRow<T>& row, int64_t bin) HWY_ATTR {
                T* out = first + bin * pitch;
                const bool is_separable = row.row_buffer && row.y_count > 0;
                if (is_separable) {
                  BlendRows(map,
                            {row.y_taps, row.row_offsets, row.y_count,
                             row.can_overread},
                            {row.x.pixels.begin * row.channels,
                             row.x.pixels.end * row.channels},
                            row.row_buffer);
                }
                if constexpr (kLanes<decltype(d)> > 1 && !is_partial()) {
                  is_separable ? ApplyXTapsWide(row, fill, out, pitch)
                               : RoiPoolWide<kRegisterCount / 2>(
                                     row, map, 0, fill, out, pitch);
                } else if (is_separable) {
                  ApplyXTapsNarrow(d, row, fill, out, pitch);
                } else if (row.y_count == 2 && row.can_overread &&
                           row.bin_stride == 0) {
                  RoiPoolTwoRows(d, row, map, fill, out, pitch);
                } else {
                  RoiPoolVectors<1, is_partial()>(d, row, map, {0, 1}, fill,
                                                  out, pitch);
                }
              });
        });
  });
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_ROI_CPU_POOL_INL_H_
