// The ROI microkernels for the gradient of the boxes.
#if defined(CC_KERNELS_ROI_CPU_BOX_GRADIENT_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_ROI_CPU_BOX_GRADIENT_INL_H_
#undef CC_KERNELS_ROI_CPU_BOX_GRADIENT_INL_H_
#else
#define CC_KERNELS_ROI_CPU_BOX_GRADIENT_INL_H_
#endif

#include <array>
#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/cpu/bin_row-inl.h"
#include "cc/kernels/roi/cpu/roi_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Processes one vector of channels from `c` or, if N > 1, all full blocks of N
// vectors.
template <int N, bool kPartial, class D, class S, class T>
HWY_FLATTEN void RoiBoxGradVectors(D d, const BinRow<T>& shared_row,
                                   const S* map, int64_t c, const T* grad,
                                   int64_t pitch, std::array<double, 4>& sums) {
  const BinRow<T> row = shared_row;
  constexpr int64_t L = kLanes<D>;
  const auto channel_mask = hn::FirstN(d, row.channels - c);
  const auto load = [&](const auto* from, bool can_overread) HWY_ATTR {
    if (!kPartial) return LoadVector(d, from);
    return hn::IfThenElseZero(
        channel_mask, LoadAtLeast(d, from, row.channels - c, can_overread));
  };
  auto y_low = hn::Zero(d), y_high = y_low, x_low = y_low, x_high = y_low;
  // Accumulates the x taps [first, last) on R rows from `t`. `g(tap, v)`
  // returns vector v of the gradient of the tap's bin.
  const auto accumulate = [&](auto row_count, int64_t t, const Tap<T>* first,
                              const Tap<T>* last, const auto& g) HWY_ATTR {
    constexpr int R = row_count();
    hn::Vec<D> value[R], low_derivative[R], high_derivative[R];
    VISION_OPS_UNROLL for (int i = 0; i < R; ++i) value[i] = low_derivative[i] =
        high_derivative[i] = hn::Zero(d);
    const int64_t top = row.row_offsets[t] + c,
                  row_step = row.row_offsets[t + R - 1] + c - top;
    for (const Tap<T>* x = first; x != last; ++x) {
      const int64_t offset = top + (N == 1 ? x : first)->bin * row.bin_stride +
                             x->pixel * row.map.pixel_stride;
      VISION_OPS_UNROLL for (int i = 0; i < R; ++i) {
        const S* pixel = map + (offset + i * row_step);
        // Two accumulators hide the latency of MulAdd.
        auto dot = hn::Mul(g(*x, 0), load(pixel, row.can_overread));
        if constexpr (N > 1) {
          auto odd = hn::Mul(g(*x, 1), LoadVector(d, pixel + L));
          VISION_OPS_UNROLL for (int v = 2; v < N; v += 2) {
            dot = hn::MulAdd(g(*x, v), LoadVector(d, pixel + v * L), dot);
            odd = hn::MulAdd(g(*x, v + 1), LoadVector(d, pixel + (v + 1) * L),
                             odd);
          }
          dot = hn::Add(dot, odd);
        }
        value[i] = hn::MulAdd(hn::Set(d, x->weight), dot, value[i]);
        low_derivative[i] =
            hn::MulAdd(hn::Set(d, x->low_derivative), dot, low_derivative[i]);
        high_derivative[i] =
            hn::MulAdd(hn::Set(d, x->high_derivative), dot, high_derivative[i]);
      }
    }
    VISION_OPS_UNROLL for (int i = 0; i < R; ++i) {
      const Tap<T>& y = row.y_taps[t + i];
      y_low = hn::MulAdd(hn::Set(d, y.low_derivative), value[i], y_low);
      y_high = hn::MulAdd(hn::Set(d, y.high_derivative), value[i], y_high);
      x_low = hn::MulAdd(hn::Set(d, y.weight), low_derivative[i], x_low);
      x_high = hn::MulAdd(hn::Set(d, y.weight), high_derivative[i], x_high);
    }
  };
  constexpr std::integral_constant<int, 1> kOneRow;
  if constexpr (N == 1) {
    // Reloading the gradient for each tap costs less than a loop per bin.
    const int64_t overreadable_bins =
        kPartial ? row.bins - CeilDiv(L, pitch) : 0;
    const auto g = [&](const Tap<T>& x, int) HWY_ATTR {
      return load(grad + x.bin * pitch + c, x.bin < overreadable_bins);
    };
    const Tap<T>*first = row.x.begin(0), *last = row.x.begin(row.bins);
    for (int64_t t = 0; t + 1 < row.y_count; t += 2)
      accumulate(std::integral_constant<int, 2>(), t, first, last, g);
    if (row.y_count % 2) accumulate(kOneRow, row.y_count - 1, first, last, g);
  } else {
    const int64_t begin = c;
    for (int64_t j = 0; j < row.bins; ++j) {
      for (c = begin; c + N * L <= row.channels; c += N * L) {
        hn::Vec<D> g[N];
        const T* bin = grad + j * pitch + c;
        VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
          if (v * L % kCacheLineElements<T> == 0)
            PrefetchElement(bin, row.bins * pitch + v * L);
          g[v] = LoadVector(d, bin + v * L);
        }
        for (int64_t t = 0; t < row.y_count; ++t) {
          accumulate(kOneRow, t, row.x.begin(j), row.x.end(j),
                     [&](const Tap<T>&, int v) HWY_ATTR { return g[v]; });
        }
      }
    }
  }
  sums[0] += hn::ReduceSum(d, y_low);
  sums[1] += hn::ReduceSum(d, y_high);
  sums[2] += hn::ReduceSum(d, x_low);
  sums[3] += hn::ReduceSum(d, x_high);
}

// Processes the channels from `c` on, in blocks of decreasing size.
template <int N, class D, class S, class T>
void RoiBoxGradBlocks(D d, const BinRow<T>& row, const S* map, int64_t c,
                      const T* grad, int64_t pitch,
                      std::array<double, 4>& sums) {
  constexpr int64_t kBlock = N * kLanes<D>;
  if constexpr (N == 1) {
    for (; c < row.channels; c += kBlock)
      RoiBoxGradVectors<1, (kBlock > 1)>(d, row, map, c, grad, pitch, sums);
  } else {
    const int64_t full_blocks = (row.channels - c) / kBlock * kBlock;
    if (full_blocks > 0)
      RoiBoxGradVectors<N, false>(d, row, map, c, grad, pitch, sums);
    RoiBoxGradBlocks<N / 2>(d, row, map, c + full_blocks, grad, pitch, sums);
  }
}

template <class T>
void RoiBoxGrad(const RoiGatherParams<T>& params, const T* grad, int64_t pitch,
                std::array<double, 4>& sums) {
  DispatchStorageType<T>(params.map.dtype, [&](auto* type) HWY_ATTR {
    const auto* map = static_cast<decltype(type)>(params.map.data);
    DispatchVectorWidth<T>(
        params.channels, [&](auto d, auto is_partial) HWY_ATTR {
          constexpr int N =
              kLanes<decltype(d)> > 1 && !is_partial() ? kRegisterCount / 2 : 1;
          ForEachBinRow(
              params, false, [&](const BinRow<T>& row, int64_t bin) HWY_ATTR {
                if (row.y_count > 0)
                  RoiBoxGradBlocks<N>(d, row, map, 0, grad + bin * pitch, pitch,
                                      sums);
              });
        });
  });
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_ROI_CPU_BOX_GRADIENT_INL_H_
