// The sampling microkernels for the transpose of interpolation.
#if defined(CC_KERNELS_SAMPLING_CPU_SCATTER_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_SCATTER_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_SCATTER_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_SCATTER_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"
#include "cc/kernels/sampling/cpu/tap_access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Processes a block of points from `i` on, or without `kMasked` those up to the
// first with a zero weight, and returns the next point. As a function of its
// own, the loop keeps its variables in registers.
template <bool kOneVector, bool kMasked, class D, class T>
HWY_NOINLINE int64_t ScatterRun(D d, const TapGroup<T>& group,
                                const GroupWeights<T>& table, int64_t i,
                                const T* values, int64_t channels,
                                int64_t first_pixel, T* sums) {
  const int64_t* index = group.index;
  const int64_t end =
      kMasked ? std::min(i + kPointBlock, group.count) : group.count;
  const int64_t pitch = kOneVector ? kLanes<D> : RoundUp(channels, kLanes<D>);
  // As integers, since taps of weight 0 may be outside `sums`.
  uintptr_t taps[4];
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    taps[k] = reinterpret_cast<uintptr_t>(sums) +
              (group.step[k] - first_pixel) * pitch * sizeof(T);
  }
  for (values += i * channels; i < end && (kMasked || !table.zero_taps[i]);
       ++i, values += channels) {
    const int64_t offset = index[i] * pitch;
    const auto add_tap = [&](int k, hn::Vec<D> weight, hn::Vec<D> value,
                             int64_t c) HWY_ATTR {
      T* sum = reinterpret_cast<T*>(taps[k] + (offset + c) * sizeof(T));
      hn::StoreU(hn::MulAdd(weight, value, hn::LoadU(d, sum)), d, sum);
    };
    if constexpr (kMasked) {
      for (uint32_t bits = table.zero_taps[i] ^ 15; bits != 0;
           bits &= bits - 1) {
        const int k = hwy::Num0BitsBelowLS1Bit_Nonzero32(bits);
        const auto weight = hn::Set(d, table.weight[k][i]);
        for (int64_t c = 0; c < pitch; c += kLanes<D>)
          add_tap(k, weight, hn::LoadU(d, values + c), c);
      }
    } else {
      hn::Vec<D> weights[4];
      VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) weights[k] =
          hn::Set(d, table.weight[k][i]);
      for (int64_t c = 0; c < pitch; c += kLanes<D>) {
        PrefetchElement(values + c, 4 * kChunkSize);
        const auto value = hn::LoadU(d, values + c);
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k)
            add_tap(k, weights[k], value, c);
      }
    }
  }
  return i;
}

template <bool kOneVector, class D, class T>
void SampleScatterVectors(D d, const TapGroup<T>& group, const T* values,
                          int64_t channels, int64_t first_pixel, T* sums) {
  const GroupWeights<T> table(group);
  for (int64_t i = 0; i < group.count;) {
    const auto run = table.zero_taps[i] ? ScatterRun<kOneVector, true, D, T>
                                        : ScatterRun<kOneVector, false, D, T>;
    i = run(d, group, table, i, values, channels, first_pixel, sums);
  }
}

// For one channel, adds to two adjacent pixels at a time.
template <class T>
HWY_NOINLINE void SampleScatterPairs(const TapGroup<T> group, const T* values,
                                     Range pixels, T* sums) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t count = group.count;
  alignas(64) T terms[2][2 * kChunkSize];
  for (int64_t i = 0; i < count; i += L) {
    PrefetchElement(values, count + i);
    const auto value =
        LoadNarrowPixel(d, values + i, count - i, i + L <= count);
    hn::Vec<FullTag<T>> v[4];
    LoadWeights(d, group, i, v);
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      v[k] =
          hn::IfThenZeroElse(hn::Eq(v[k], hn::Zero(d)), hn::Mul(v[k], value));
    }
    hn::StoreInterleaved2(v[0], v[1], d, terms[0] + 2 * i);
    hn::StoreInterleaved2(v[2], v[3], d, terms[1] + 2 * i);
  }
  const hn::CappedTag<T, 2> pair;
  const uint64_t size = pixels.size();
  const int64_t shifts[2] = {group.step[0] - pixels.begin,
                             group.step[2] - pixels.begin};
  // The pairs of adjacent points overlap, and a load of part of a recent store
  // stalls. This order keeps them apart.
  for (int64_t first = 0; first < 8; ++first) {
    for (int64_t i = first; i < count; i += 8) {
      const int64_t index = group.index[i];
      VISION_OPS_UNROLL for (int k = 0; k < 2; ++k) {
        const uint64_t offset = index + shifts[k];
        if (offset >= size) continue;
        hn::StoreU(hn::Add(hn::LoadU(pair, sums + offset),
                           hn::Load(pair, terms[k] + 2 * i)),
                   pair, sums + offset);
      }
    }
  }
}

template <class T>
int64_t GetSumPitch(int64_t channels) {
  return channels == 2 ? 2 : GetPaddedChannelCount<T>(channels);
}

template <class T>
void SampleScatter(const TapGroup<T>& group, const T* values, int64_t channels,
                   Range pixels, T* sums) {
  const int64_t first_pixel = pixels.begin;
  if (channels == 1 && group.has_pairs()) {
    SampleScatterPairs(group, values, pixels, sums);
  } else if (channels == 1) {
    SampleScatterVectors<true>(hn::CappedTag<T, 1>(), group, values, channels,
                               first_pixel, sums);
  } else if (channels == 2) {
    SampleScatterVectors<true>(hn::CappedTag<T, 2>(), group, values, channels,
                               first_pixel, sums);
  } else if (channels <= kLanes<QuadTag<T>>) {
    SampleScatterVectors<true>(QuadTag<T>(), group, values, channels,
                               first_pixel, sums);
  } else {
    SampleScatterVectors<false>(FullTag<T>(), group, values, channels,
                                first_pixel, sums);
  }
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_SCATTER_INL_H_
