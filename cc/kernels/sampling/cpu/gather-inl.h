// The sampling microkernels that interpolate an image.
#if defined(CC_KERNELS_SAMPLING_CPU_GATHER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_GATHER_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_GATHER_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_GATHER_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"
#include "cc/kernels/sampling/cpu/tap_access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// `sum` plus the products whose weight is not 0. If there is one, a `sum` of 0
// becomes -0 first, so that a single tap of weight 1 is copied bit-exactly.
template <class D, class V>
HWY_INLINE V InterpolateMasked(D d, const V* weights, const V* values, V sum) {
  const auto total =
      hn::Add(hn::Add(weights[0], weights[1]), hn::Add(weights[2], weights[3]));
  sum = hn::IfThenElse(hn::Eq(total, hn::Zero(d)), sum,
                       hn::Neg(hn::Sub(hn::Zero(d), sum)));
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    sum = MulAddIfNonzero(d, weights[k], values[k], sum);
  }
  return sum;
}

template <class D, class V>
HWY_INLINE V Interpolate(D, const V* weights, const V* values, V sum) {
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) sum =
      hn::MulAdd(weights[k], values[k], sum);
  return sum;
}

// Writes the sums of a vector of points from `i` on, with a lane for each
// point.
template <bool kMasked, int C, class S, class Index, class D, class T>
HWY_INLINE void InterpolateAlongPoints(D d,
                                       const TapPairReader<C, S, Index>& reader,
                                       int64_t i, const hn::Vec<D>* weights,
                                       const T* addend, T* out) {
  hn::Vec<D> values[4 * C], sums[C];
  reader.Load(d, i, values);
  VISION_OPS_UNROLL for (int c = 0; c < C; ++c) sums[c] = hn::Zero(d);
  if (addend) LoadInterleaved<C>(d, addend + i * C, sums);
  VISION_OPS_UNROLL for (int c = 0; c < C; ++c) {
    const hn::Vec<D> taps[] = {values[c], values[C + c], values[2 * C + c],
                               values[3 * C + c]};
    sums[c] = kMasked ? InterpolateMasked(d, weights, taps, sums[c])
                      : Interpolate(d, weights, taps, sums[c]);
  }
  StoreInterleaved<C>(d, sums, out);
}

// Interpolates point `i + kLane` and every fourth after it, each in a 128-bit
// block. With three channels, the last lane of each block is unspecified.
template <bool kMasked, int kLane, int C, class S, class Index, class D>
HWY_INLINE hn::Vec<D> InterpolateBlocks(
    D d, const TapPairReader<C, S, Index>& reader, int64_t i,
    const hn::Vec<D>* all_weights, const float* addend) {
  hn::Vec<D> weights[4], values[4];
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    weights[k] = hn::Broadcast<kLane>(all_weights[k]);
    // The second block ends with the pair, so as not to read past the image.
    values[k] = LoadRuns<4>(d, kLane, [&](int lane) {
      return reader.pairs[k / 2] + int64_t{reader.index[i + lane]} * C +
             k % 2 * (2 * C - 4);
    });
    if (C == 3 && k % 2 == 1) values[k] = hn::ShiftRightLanes<1>(d, values[k]);
  }
  const auto get_addend = [&](int lane) { return addend + (i + lane) * C; };
  const auto sum = addend ? LoadRuns<4>(d, kLane, get_addend) : hn::Zero(d);
  return kMasked ? InterpolateMasked(d, weights, values, sum)
                 : Interpolate(d, weights, values, sum);
}

// Stores block b of `v[j]` at `out + (4 * b + j) * C`, in ascending order.
template <int C, class D>
HWY_INLINE void StoreBlocks(D d, const hn::Vec<D>* v, float* out) {
  if constexpr (kLanes<D> == 4) {
    VISION_OPS_UNROLL for (int j = 0; j < 4; ++j)
        hn::StoreU(v[j], d, out + j * C);
  } else {
    const hn::Half<D> half;
    hn::Vec<decltype(half)> lower[4], upper[4];
    VISION_OPS_UNROLL for (int j = 0; j < 4; ++j) {
      lower[j] = hn::LowerHalf(half, v[j]),
      upper[j] = hn::UpperHalf(half, v[j]);
    }
    StoreBlocks<C>(half, lower, out);
    StoreBlocks<C>(half, upper, out + kLanes<D> / 2 * C);
  }
}

// Writes the sums of a vector of points from `i` on to `out`.
template <bool kMasked, class T, int C, class S, class Index, class D>
HWY_INLINE void InterpolateNarrow(D d, const TapPairReader<C, S, Index>& reader,
                                  int64_t i, const hn::Vec<D>* weights,
                                  const T* addend, T* out) {
  VISION_OPS_UNROLL for (int k = 0; k < C * kLanes<D>;
                         k += kCacheLineElements<T>)
      PrefetchElement(out, kChunkSize * C + k);
  if constexpr (C <= 2) {
    InterpolateAlongPoints<kMasked>(d, reader, i, weights, addend, out);
  } else {
    // Transposing more channels would cost more than the unused lanes.
    reader.Prefetch(d, i);
    const hn::Vec<D> sums[] = {
        InterpolateBlocks<kMasked, 0>(d, reader, i, weights, addend),
        InterpolateBlocks<kMasked, 1>(d, reader, i, weights, addend),
        InterpolateBlocks<kMasked, 2>(d, reader, i, weights, addend),
        InterpolateBlocks<kMasked, 3>(d, reader, i, weights, addend)};
    StoreBlocks<C>(d, sums, out);
  }
}

// Writes whole vectors of `points` to `out`, which starts at the first of them.
// It and `addend` are interleaved and dense.
template <bool kMasked, int C, class S, class T>
HWY_NOINLINE HWY_FLATTEN void GatherNarrowRun(
    const TapGroup<T>& shared_group, const TapPairReader<C, S>& shared_reader,
    Range points, const T* addend, T* out) {
  // Vector stores cannot alias copies.
  const TapGroup<T> group = shared_group;
  const TapPairReader<C, S> reader = shared_reader;
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  for (int64_t i = points.begin; i < points.end; i += L, out += L * C) {
    hn::Vec<FullTag<T>> weights[4];
    LoadWeights(d, group, i, weights);
    InterpolateNarrow<kMasked>(d, reader, i, weights, addend, out);
  }
}

template <int C, class S, class T>
void SampleGatherNarrow(const TapGroup<T>& group,
                        const TapPairReader<C, S>& reader, const T* addend,
                        T* out) {
  constexpr int64_t L = kLanes<FullTag<T>>;
  // With three channels, a vector of points also overwrites the next value.
  for (int64_t i = 0; i < group.count;) {
    const int64_t end = FindRunEnd(group.nonzero_blocks, i, group.count);
    const auto run = ContainsPoint(group.nonzero_blocks, i)
                         ? GatherNarrowRun<false, C, S, T>
                         : GatherNarrowRun<true, C, S, T>;
    const int64_t safe_end = end < group.count ? end : (end - (C == 3)) / L * L;
    run(group, reader, {i, safe_end}, addend, out + i * C);
    if (safe_end < end) {
      T last[C * L + 1];
      run(group, reader, {safe_end, end}, addend, last);
      std::copy_n(last, (end - safe_end) * C, out + safe_end * C);
    }
    i = end;
  }
}

// A vector holds a whole pixel. The next point overwrites the excess lanes.
template <class S, class T>
struct PartialVectorGather {
  using D = FullTag<T>;

  // Processes the points from `i` up to `end` that may use whole vectors, and
  // without `kMasked` have no zero weight. Returns the first other one. As a
  // function of its own, the loop keeps its variables in registers.
  template <bool kMasked, bool kAdds>
  HWY_NOINLINE int64_t RunWholeVectors(int64_t i, int64_t end) const {
    const D d;
    const InterleavedTaps<D, S> self = pixels;
    const T* from = addend;
    T* to = out;
    for (int64_t at = i * self.channels; i < end; ++i, at += self.channels) {
      const int64_t offset = self.index[i] * self.channels;
      if (offset > self.last_safe_offset || (!kMasked && table.zero_taps[i]))
        break;
      self.Prefetch(offset);
      hn::Vec<D> weights[4], values[4];
      VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
        weights[k] = hn::Set(d, table.weight[k][i]);
        values[k] = LoadVector(d, self.taps[k] + offset);
      }
      const auto sum = kAdds && from ? hn::LoadU(d, from + at) : hn::Zero(d);
      hn::StoreU(kMasked ? InterpolateMasked(d, weights, values, sum)
                         : Interpolate(d, weights, values, sum),
                 d, to + at);
    }
    return i;
  }

  HWY_NOINLINE void Run(int64_t count) const {
    const D d;
    const int64_t channels = pixels.channels, end = pixels.safe_count;
    for (int64_t i = 0; i < count;) {
      const int64_t first = i;
      i = addend ? RunWholeVectors<false, true>(i, end)
                 : RunWholeVectors<false, false>(i, end);
      // A block at a time, since zero weights may alternate unpredictably.
      i = RunWholeVectors<true, true>(i, std::min(i + kPointBlock, end));
      if (i > first) continue;
      hn::Vec<D> weights[4], values[4];
      for (int k = 0; k < 4; ++k) {
        weights[k] = hn::Set(d, table.weight[k][i]);
        values[k] = LoadPartialVector(
            d, pixels.taps[k] + pixels.index[i] * channels, channels);
      }
      const auto sum =
          addend ? hn::LoadU(d, addend + i * channels) : hn::Zero(d);
      StoreVector(d, InterpolateMasked(d, weights, values, sum),
                  out + i * channels, channels);
      ++i;
    }
  }

  GroupWeights<T> table;
  InterleavedTaps<D, S> pixels;
  const T* addend;
  T* out;
};

// A pixel fills at least one vector. Its last may overlap the previous one.
template <class D, class S, class T>
HWY_NOINLINE void SampleGatherWide(D d, const TapGroup<T>& group,
                                   const SampledImage& image, const S* data,
                                   const T* addend, Pixels out) {
  const GroupWeights<T> table(group);
  const int64_t channels = image.channels, count = group.count,
                last = channels - kLanes<D>;
  const InterleavedTaps<D, S> pixels(group, image, data);
  constexpr bool kIsHalf = sizeof(S) == 2;
  const bool demotes = kIsHalf && out.dtype != kTypeOf<T>;
  for (int64_t i = 0, at = 0; i < count; ++i, at += channels) {
    const int64_t offset = pixels.index[i] * channels;
    hn::Vec<D> weights[4], values[4];
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) weights[k] =
        hn::Set(d, table.weight[k][i]);
    const auto sample_point = [&](auto has_zero) HWY_ATTR {
      for (int64_t c = 0;; c = std::min(c + kLanes<D>, last)) {
        pixels.Prefetch(offset + c);
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) values[k] =
            LoadVector(d, pixels.taps[k] + offset + c);
        auto sum = addend ? hn::LoadU(d, addend + at + c) : hn::Zero(d);
        sum = has_zero ? InterpolateMasked(d, weights, values, sum)
                       : Interpolate(d, weights, values, sum);
        using Half = std::conditional_t<kIsHalf, S, T>;
        demotes ? StoreVector(d, sum, static_cast<Half*>(out.data) + at + c)
                : StoreVector(d, sum, static_cast<T*>(out.data) + at + c);
        if (c == last) return;
      }
    };
    HWY_UNLIKELY(table.zero_taps[i]) ? sample_point(std::true_type())
                                     : sample_point(std::false_type());
  }
}

template <class T>
bool CanDemote(const SampledImage& image) {
  return !image.is_narrow<T>() && image.channels >= kLanes<FullTag<T>>;
}

template <class T>
void SampleGather(const TapGroup<T>& group, const SampledImage& image,
                  const T* addend, Pixels out) {
  DispatchImageLayout(
      group, image,
      [&](int64_t c, const auto& reader) HWY_ATTR {
        SampleGatherNarrow(group, reader,
                           addend ? addend + c * group.count : nullptr,
                           static_cast<T*>(out.At(0, c).data));
      },
      [&](auto is_partial, const auto* data) HWY_ATTR {
        if constexpr (is_partial()) {
          using S = std::remove_cv_t<std::remove_pointer_t<decltype(data)>>;
          PartialVectorGather<S, T>{GroupWeights<T>(group),
                                    {group, image, data},
                                    addend,
                                    static_cast<T*>(out.data)}
              .Run(group.count);
        } else {
          SampleGatherWide(FullTag<T>(), group, image, data, addend, out);
        }
      });
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_GATHER_INL_H_
