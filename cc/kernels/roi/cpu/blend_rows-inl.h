// The first step of a separable forward pass.
#if defined(CC_KERNELS_ROI_CPU_BLEND_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_ROI_CPU_BLEND_ROWS_INL_H_
#undef CC_KERNELS_ROI_CPU_BLEND_ROWS_INL_H_
#else
#define CC_KERNELS_ROI_CPU_BLEND_ROWS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/taps.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Row t starts at element `offsets[t]` of the map and has `taps[t].weight`.
template <class T>
struct WeightedRows {
  const Tap<T>* taps;
  const int64_t* offsets;
  int64_t count;
  bool can_overread;  // Whether a vector may extend past each row's elements.
  int64_t prefetch_distance = 0;  // In elements, or 0 for no prefetching.
};

// Stores the weighted sum of `elements` of the rows in `sums`, which has one
// vector of padding. Dense pixels are treated as one array, so the vectors are
// full for any number of channels.
template <class S, class T>
HWY_NOINLINE void BlendRows(const S* map, const WeightedRows<T>& shared_rows,
                            Range elements, T* sums) {
  const WeightedRows<T> rows = shared_rows;
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t length = elements.size();
  const auto blend = [&](auto vector_count, int64_t i,
                         const auto& load) HWY_ATTR {
    constexpr int N = vector_count();
    hn::Vec<FullTag<T>> sum[N];
    // Starting from -0, a single tap of weight 1 is copied bit-exactly.
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) sum[v] = hn::Set(d, T{-0.0});
    for (int64_t t = 0; t < rows.count; ++t) {
      const auto weight = hn::Set(d, rows.taps[t].weight);
      const S* in = map + (rows.offsets[t] + elements.begin + i);
      VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
        if (v * L % kCacheLineElements<S> == 0 && rows.prefetch_distance != 0)
          PrefetchElement(in, rows.prefetch_distance + v * L);
        sum[v] = hn::MulAdd(weight, load(in + v * L), sum[v]);
      }
    }
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
      hn::StoreU(sum[v], d, sums + i + v * L);
    }
  };
  constexpr int kBlockVectors = 8;
  constexpr int64_t kBlock = kBlockVectors * L;
  if (length >= kBlock) {
    // The last block overlaps the previous one.
    for (int64_t i = 0; i < length; i += kBlock) {
      blend(std::integral_constant<int, kBlockVectors>(),
            std::min(i, length - kBlock),
            [&](const S* in) HWY_ATTR { return LoadVector(d, in); });
    }
    return;
  }
  for (int64_t i = 0; i < length; i += L) {
    blend(std::integral_constant<int, 1>(), i, [&](const S* in) HWY_ATTR {
      return LoadAtLeast(d, in, length - i, rows.can_overread);
    });
  }
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_ROI_CPU_BLEND_ROWS_INL_H_
