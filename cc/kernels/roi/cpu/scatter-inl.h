// The ROI microkernels for the gradient of the features.
#if defined(CC_KERNELS_ROI_CPU_SCATTER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_ROI_CPU_SCATTER_INL_H_
#undef CC_KERNELS_ROI_CPU_SCATTER_INL_H_
#else
#define CC_KERNELS_ROI_CPU_SCATTER_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/cpu/roi_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Returns the address of pixel 0 of the row of tap `y`.
template <class T>
HWY_INLINE T* GetSumsRow(const RoiScatterParams<T>& params, const Tap<T>& y) {
  return params.sums + (y.pixel - params.top) * params.row_pitch +
         y.bin * params.bins * params.bin_stride;
}

// Scatters the y taps of one map row, for the channels from `first` on. It
// first sums their weighted bins, so each pixel is updated once per x tap.
template <int N, class D, class T>
void RoiScatterWide(D d, const RoiScatterParams<T>& shared_params,
                    const Tap<T>* y, int64_t y_count, int64_t first) {
  const RoiScatterParams<T> params = shared_params;
  constexpr int64_t L = kLanes<D>;
  constexpr int kPrefetchLines = N * L / kCacheLineElements<T>;
  const int64_t blocks = (params.channels - first) / (N * L),
                end = first + blocks * N * L;
  const char* prefetch_cursor =
      kPrefetchLines
          ? params.prefetch->PopLines(kPrefetchLines * params.bins * blocks)
          : nullptr;
  T* row = GetSumsRow(params, *y);
  for (int64_t j = 0; j < params.bins && blocks > 0; ++j) {
    for (int64_t c = first; c < end; c += N * L) {
      PrefetchQueue::PrefetchLines<kPrefetchLines>(prefetch_cursor);
      hn::Vec<D> g[N];
      VISION_OPS_UNROLL for (int v = 0; v < N; ++v) g[v] = hn::Zero(d);
      for (int64_t t = 0; t < y_count; ++t) {
        const auto weight = hn::Set(d, y[t].weight);
        const T* bin = params.grad +
                       (params.grad_offset + y[t].bin * params.grad_row_pitch +
                        j * params.grad_pitch + c);
        VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
          g[v] = hn::MulAdd(weight, hn::LoadU(d, bin + v * L), g[v]);
        }
      }
      for (const Tap<T>*x = params.x.begin(j), *last = params.x.end(j);
           x != last; ++x) {
        const auto weight = hn::Set(d, x->weight);
        T* sum = row + x->pixel * params.pitch + j * params.bin_stride + c;
        VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
          hn::StoreU(hn::MulAdd(weight, g[v], hn::LoadU(d, sum + v * L)), d,
                     sum + v * L);
        }
      }
    }
  }
  if constexpr (N > 1) {
    if (end < params.channels)
      RoiScatterWide<N / 2>(d, shared_params, y, y_count, end);
  }
}

// Like RoiScatterWide, for narrow pixels and one or two y taps, where the
// overhead of loops over the bins and taps would dominate.
template <int kTaps, class D, class T>
HWY_INLINE void RoiScatterNarrow(D d, const RoiScatterParams<T>& params,
                                 const Tap<T>* y) {
  const T* upper =
      params.grad + (params.grad_offset + y[0].bin * params.grad_row_pitch);
  const T* lower = params.grad + (params.grad_offset +
                                  y[kTaps - 1].bin * params.grad_row_pitch);
  const auto upper_weight = hn::Set(d, y[0].weight),
             lower_weight = hn::Set(d, y[kTaps - 1].weight);
  T* row = GetSumsRow(params, *y);
  for (int64_t c = 0; c < params.channels; c += kLanes<D>) {
    for (const Tap<T>*x = params.x.begin(0),
               *last = params.x.begin(params.bins);
         x != last; ++x) {
      const int64_t bin = x->bin * params.grad_pitch + c;
      auto g = hn::Mul(upper_weight, hn::LoadU(d, upper + bin));
      if (kTaps == 2)
        g = hn::MulAdd(lower_weight, hn::LoadU(d, lower + bin), g);
      T* sum = row + x->pixel * params.pitch + c;
      hn::StoreU(hn::MulAdd(hn::Set(d, x->weight), g, hn::LoadU(d, sum)), d,
                 sum);
    }
  }
}

// Fills `row_buffers` with the x taps applied to each bin row.
template <class D, class T>
void SpreadBinRows(D d, const RoiScatterParams<T>& params) {
  const int64_t pitch = params.pitch, length = params.x.pixels.size() * pitch;
  const int64_t row_count = params.bin_rows.size(),
                grad_row_pitch = params.grad_row_pitch;
  std::fill_n(params.row_buffers, row_count * length, T{0});
  const T* first_bin = params.grad + (params.grad_offset +
                                      params.bin_rows.begin * grad_row_pitch);
  // The inner loop has the same length for every tap, and no dependencies.
  for (const Tap<T>*x = params.x.begin(0), *last = params.x.begin(params.bins);
       x != last; ++x) {
    const auto weight = hn::Set(d, x->weight);
    for (int64_t c = 0; c < pitch; c += kLanes<D>) {
      const T* bin = first_bin + x->bin * params.grad_pitch + c;
      T* sum =
          params.row_buffers + (x->pixel - params.x.pixels.begin) * pitch + c;
      for (int64_t i = 0; i < row_count; ++i) {
        hn::StoreU(hn::MulAdd(weight, hn::LoadU(d, bin + i * grad_row_pitch),
                              hn::LoadU(d, sum + i * length)),
                   d, sum + i * length);
      }
    }
  }
}

// Adds `row_buffers` to the map rows. Dense pixels are treated as one array, so
// the vectors are full for any number of channels.
template <class T>
HWY_NOINLINE void AddSpreadRows(const RoiScatterParams<T>& shared_params) {
  const RoiScatterParams<T> params = shared_params;
  const int64_t length = params.x.pixels.size() * params.pitch;
  for (const Tap<T>* y = params.y; y != params.y_end; ++y) {
    const T* from =
        params.row_buffers + (y->bin - params.bin_rows.begin) * length;
    T* to = GetSumsRow(params, *y) + params.x.pixels.begin * params.pitch;
    int64_t i = 0;
    const auto add = [&](auto d) HWY_ATTR {
      const auto weight = hn::Set(d, y->weight);
      for (; i + kLanes<decltype(d)> <= length; i += kLanes<decltype(d)>)
        hn::StoreU(
            hn::MulAdd(weight, hn::LoadU(d, from + i), hn::LoadU(d, to + i)), d,
            to + i);
    };
    add(FullTag<T>());
    add(hn::CappedTag<T, 1>());
  }
}

template <int N, class D, class T>
HWY_NOINLINE void RoiScatterRows(D d,
                                 const RoiScatterParams<T>& shared_params) {
  const RoiScatterParams<T> params = shared_params;
  if (params.row_buffers != nullptr) {
    SpreadBinRows(d, params);
    return AddSpreadRows(shared_params);
  }
  // Position-sensitive bins add to different channels, so cannot be merged.
  const bool can_merge_rows = params.bin_stride == 0;
  for (const Tap<T>*y = params.y, *next; y != params.y_end; y = next) {
    for (next = y + 1;
         can_merge_rows && next != params.y_end && next->pixel == y->pixel;)
      ++next;
    if (N > 1 || !can_merge_rows || next - y > 2) {
      RoiScatterWide<N>(d, shared_params, y, next - y, 0);
    } else {
      next - y == 1 ? RoiScatterNarrow<1>(d, params, y)
                    : RoiScatterNarrow<2>(d, params, y);
    }
  }
}

template <class T>
void RoiScatter(const RoiScatterParams<T>& params) {
  if (params.channels < kLanes<QuadTag<T>>)
    return RoiScatterRows<1>(hn::CappedTag<T, 1>(), params);
  if (params.channels == kLanes<QuadTag<T>>)
    return RoiScatterRows<1>(QuadTag<T>(), params);
  RoiScatterRows<kRegisterCount / 2>(FullTag<T>(), params);
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_ROI_CPU_SCATTER_INL_H_
