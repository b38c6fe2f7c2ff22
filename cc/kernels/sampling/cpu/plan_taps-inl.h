// The sampling microkernels that turn positions into taps. Most points are far
// from the border, so a first pass ignores padding. The blocks of points that
// need it then get the AxisRule that all devices share. Those loops are scalar
// C++, and rely on auto-vectorization.
#if defined(CC_KERNELS_SAMPLING_CPU_PLAN_TAPS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_PLAN_TAPS_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_PLAN_TAPS_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_PLAN_TAPS_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Tells the compiler that a loop over the points has no remainder.
HWY_INLINE size_t RoundUpToBlocks(int64_t count) {
  return static_cast<size_t>(count + kPointBlock - 1) / kPointBlock *
         kPointBlock;
}

// Loads the coordinates of a vector of points from `i` on.
template <int kAxes, class D>
HWY_INLINE void LoadCoordinates(D d, Pixels positions, int64_t i,
                                hn::Vec<D>* v) {
  const auto* from = static_cast<const hn::TFromD<D>*>(positions.data);
  if (positions.pixel_stride == 1) {
    VISION_OPS_UNROLL for (int axis = 0; axis < kAxes; ++axis) {
      PrefetchElement(from, axis * positions.channel_stride + i + kChunkSize);
      v[axis] = hn::LoadU(d, from + axis * positions.channel_stride + i);
    }
    return;
  }
  for (int64_t k = 0; k < kAxes * kLanes<D>;
       k += kCacheLineElements<hn::TFromD<D>>)
    PrefetchElement(from, kAxes * (i + kChunkSize) + k);
  LoadInterleaved<kAxes>(d, from + kAxes * i, v);
}

// Out of range, float32 gives an arbitrary result and float64 saturates.
template <class D, class V>
HWY_INLINE hn::Vec<D> ConvertToPixel(D d, V whole) {
  if constexpr (std::is_same_v<hn::TFromV<V>, float>) {
    return hn::ConvertInRangeTo(d, whole);
  } else {
    return hn::DemoteTo(d, whole);
  }
}

// AxisRule::ConvertToPixels.
template <class D>
HWY_INLINE hn::Vec<D> ConvertGridToPixels(D d, AxisRule rule, hn::Vec<D> grid) {
  using T = hn::TFromD<D>;
  return hn::Sub(
      hn::Mul(hn::Add(grid, hn::Set(d, 1)), hn::Set(d, rule.scale<T>())),
      hn::Set(d, rule.margin<T>()));
}

// Writes the pixel to which each point's coordinates are relative, for whole
// blocks of points. A run of one row may overwrite a vector past its end.
HWY_NOINLINE void FillOrigins(const Sampling& problem, Range points,
                              int32_t (*origins)[kChunkSize + kPointBlock]) {
  const FullTag<int32_t> d;
  const int32_t increment = problem.is_flow;
  const int64_t count = RoundUpToBlocks(points.size()),
                height = problem.size.height;
  const int64_t width = problem.is_flow ? problem.size.width : INT64_MAX;
  const int64_t row = points.begin / width;
  int64_t x = points.begin % width, y = row % height, z = row / height;
  for (int64_t begin = 0; begin < count; x = 0) {
    const int64_t end = begin + std::min(count - begin, width - x);
    auto xs = problem.is_flow ? hn::Iota(d, x) : hn::Zero(d);
    for (int64_t i = begin; i < end; i += hn::Lanes(d)) {
      hn::StoreU(xs, d, origins[0] + i);
      hn::StoreU(hn::Set(d, y), d, origins[1] + i);
      if (problem.axis_count == 3) hn::StoreU(hn::Set(d, z), d, origins[2] + i);
      xs = hn::Add(xs, hn::Set(d, increment * hn::Lanes(d)));
    }
    begin = end;
    if (++y == height) y = 0, ++z;
  }
}

template <class T>
struct alignas(64) PointChunk {
  PointChunk(const Sampling& problem, Pixels all_positions, Range points)
      : problem(problem),
        positions(all_positions.At(points.begin)),
        count(points.size()) {
    FillOrigins(problem, points, origins);
  }

  T GetCoordinate(int64_t i, int axis) const {
    return static_cast<const T*>(
        positions.data)[i * positions.pixel_stride +
                        axis * positions.channel_stride];
  }

  int32_t origins[kMaxSamplingAxes][kChunkSize + kPointBlock];
  const Sampling& problem;
  const Pixels positions;
  const int64_t count;
};

// Writes the windows and linear weights of the chunk's whole blocks, without
// padding, and `nonzero_blocks`. Returns the blocks in which all are valid.
template <int kAxes, bool kIsGrid, class T>
HWY_NOINLINE BlockSet PlanInteriorTaps(const PointChunk<T>& chunk,
                                       ChunkTaps<T>& taps) {
  const FullTag<T> d;
  const hn::Rebind<int32_t, decltype(d)> pixel_tag;
  const hn::Rebind<uint32_t, decltype(d)> unsigned_tag;
  const Pixels positions = chunk.positions;
  const AxisRule first_rule = chunk.problem.GetRule(0);
  const int32_t tap_count = first_rule.tap_count();
  // On a grid's first pixel the derivative depends on the padding.
  const int32_t first_start = kIsGrid && first_rule.padding != Padding::kZeros;
  AxisRule rules[kAxes];
  int32_t start_counts[kAxes];
  for (int axis = 0; axis < kAxes; ++axis) {
    rules[axis] = chunk.problem.GetRule(axis);
    start_counts[axis] =
        std::max(rules[axis].size - tap_count + 1 - first_start, 0);
  }
  BlockSet valid_blocks = 0, nonzero_blocks = 0;
  for (int64_t block = 0, end = chunk.count / kPointBlock; block < end;
       ++block) {
    auto squares = hn::Zero(d), product = hn::Set(d, 1);
    // As unsigned numbers, so that starts before the first are large too.
    hn::Vec<decltype(unsigned_tag)> max_starts[kAxes];
    VISION_OPS_UNROLL for (int64_t lane = 0; lane < kPointBlock;
                           lane += kLanes<FullTag<T>>) {
      const int64_t i = block * kPointBlock + lane;
      hn::Vec<FullTag<T>> coordinates[kAxes];
      LoadCoordinates<kAxes>(d, positions, i, coordinates);
      VISION_OPS_UNROLL for (int axis = 0; axis < kAxes; ++axis) {
        const auto t =
            kIsGrid ? ConvertGridToPixels(d, rules[axis], coordinates[axis])
                    : coordinates[axis];
        const auto whole = hn::Floor(t), fraction = hn::Sub(t, whole),
                   complement = hn::Sub(hn::Set(d, 1), fraction);
        auto start = hn::Add(ConvertToPixel(pixel_tag, whole),
                             hn::Set(pixel_tag, 1 - tap_count / 2));
        if (!kIsGrid)
          start = hn::Add(start, hn::Load(pixel_tag, chunk.origins[axis] + i));
        ChunkAxisTaps<T>& out = taps.axes[axis];
        hn::Store(start, pixel_tag, out.pixel + i);
        hn::Store(complement, d, out.weight[0] + i);
        hn::Store(fraction, d, out.weight[1] + i);
        squares = hn::MulAdd(t, t, squares);
        product = hn::Mul(product, hn::Mul(fraction, complement));
        const auto distance = hn::BitCast(
            unsigned_tag, hn::Sub(start, hn::Set(pixel_tag, first_start)));
        max_starts[axis] =
            lane == 0 ? distance : hn::Max(max_starts[axis], distance);
      }
    }
    auto is_inside =
        hn::Lt(max_starts[0], hn::Set(unsigned_tag, start_counts[0]));
    VISION_OPS_UNROLL for (int axis = 1; axis < kAxes; ++axis) {
      is_inside = hn::And(
          is_inside,
          hn::Lt(max_starts[axis], hn::Set(unsigned_tag, start_counts[axis])));
    }
    // The conversion of NaN or of a huge coordinate gives an arbitrary start.
    if (!hn::AllTrue(unsigned_tag, is_inside) ||
        !hn::AllTrue(d, hn::Lt(squares, hn::Set(d, 0x1p60))))
      continue;
    valid_blocks |= BlockSet{1} << block;
    // An underflow only selects slower loops.
    if (hn::AllFalse(d, hn::Eq(product, hn::Zero(d))))
      nonzero_blocks |= BlockSet{1} << block;
  }
  taps.nonzero_blocks = nonzero_blocks;
  return valid_blocks;
}

// Turns the linear taps of PlanInteriorTaps into nearest ones. Returns the
// blocks without ties, which are left to the rule.
template <class T>
BlockSet ConvertToNearestTaps(int64_t count, ChunkAxisTaps<T>& taps) {
  const FullTag<T> d;
  const auto half = hn::Set(d, 0.5), one = hn::Set(d, 1);
  BlockSet tie_blocks = 0;
  for (size_t i = 0, end = count / kPointBlock * kPointBlock; i < end;
       i += hn::Lanes(d)) {
    const auto fraction = hn::Load(d, taps.weight[1] + i);
    const auto rounded = hn::IfThenElseZero(hn::Gt(fraction, half), one);
    hn::Store(hn::Sub(one, rounded), d, taps.weight[0] + i);
    hn::Store(rounded, d, taps.weight[1] + i);
    if (!hn::AllFalse(d, hn::Eq(fraction, half)))
      tie_blocks |= BlockSet{1} << i / kPointBlock;
  }
  return ~tie_blocks;
}

template <class T>
void FillLinearDerivatives(T scale, int64_t count, ChunkAxisTaps<T>& taps) {
  for (size_t i = 0, end = RoundUpToBlocks(count); i < end; ++i)
    taps.derivative[0][i] = -scale, taps.derivative[1][i] = scale;
}

// Turns the linear taps of PlanInteriorTaps into cubic ones.
template <bool kDerivatives, class T>
HWY_NOINLINE HWY_FLATTEN void ConvertToCubicTaps(T scale, int64_t count,
                                                 ChunkAxisTaps<T>& taps) {
  for (size_t i = 0, end = count / kPointBlock * kPointBlock; i < end; ++i) {
    const auto cubic = AxisRule::ComputeCubicTaps(0, taps.weight[1][i]);
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      taps.weight[k][i] = cubic.weight[k];
      if (kDerivatives) taps.derivative[k][i] = cubic.derivative[k] * scale;
    }
  }
}

// An AxisPosition for each point of a run of blocks.
template <class T>
struct alignas(64) AxisPositions {
  template <class Step>
  HWY_NOINLINE HWY_FLATTEN void Apply(Step step, int64_t count) {
    for (size_t i = 0, end = RoundUpToBlocks(count); i < end; ++i) {
      const AxisPosition<T> position =
          step({pixel[i], offset[i], derivative[i]});
      pixel[i] = position.pixel;
      offset[i] = position.offset;
      derivative[i] = position.derivative;
    }
  }

  // Writes the taps of the points from index `first` on.
  template <int kCount>
  HWY_NOINLINE HWY_FLATTEN void ComputeTaps(
      AxisRule rule, size_t first, int64_t count,
      ChunkAxisTaps<T>* HWY_RESTRICT out) const HWY_RESTRICT {
    for (size_t i = 0, end = RoundUpToBlocks(count); i < end; ++i) {
      const auto taps = rule.ComputeTaps<kCount>(
          AxisPosition<T>{pixel[i], offset[i], derivative[i]});
      out->pixel[first + i] = taps.pixel;
      VISION_OPS_UNROLL for (int k = 0; k < kCount; ++k) {
        out->weight[k][first + i] = taps.weight[k];
        out->derivative[k][first + i] = taps.derivative[k];
      }
    }
  }

  int32_t pixel[kChunkSize];
  T offset[kChunkSize], derivative[kChunkSize];
};

// Applies the whole rule to `points`, which start at a block.
template <class T>
HWY_NOINLINE void PlanPaddedTaps(const PointChunk<T>& chunk, Range points,
                                 T non_finite_weight, ChunkTaps<T>& taps) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int axis_count = chunk.problem.axis_count;
  const int64_t count = points.size(), padded_count = RoundUpToBlocks(count);
  AxisPositions<T> axes[kMaxSamplingAxes];
  int64_t loaded_count = 0;
  for (int64_t& i = loaded_count; i + L <= count; i += L) {
    hn::Vec<FullTag<T>> v[3] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    axis_count == 2
        ? LoadCoordinates<2>(d, chunk.positions, points.begin + i, v)
        : LoadCoordinates<3>(d, chunk.positions, points.begin + i, v);
    VISION_OPS_UNROLL for (int axis = 0; axis < 3; ++axis)
        hn::Store(v[axis], d, axes[axis].offset + i);
  }
  auto non_finite = hn::MaskFalse(d);
  for (int axis = 0; axis < axis_count; ++axis) {
    AxisPositions<T>& positions = axes[axis];
    for (int64_t i = loaded_count; i < padded_count; ++i)
      positions.offset[i] =
          i < count ? chunk.GetCoordinate(points.begin + i, axis) : 0;
    for (int64_t i = 0; i < padded_count; i += L) {
      const hn::Rebind<int32_t, decltype(d)> pixel_tag;
      hn::Store(hn::Load(pixel_tag, chunk.origins[axis] + points.begin + i),
                pixel_tag, positions.pixel + i);
      hn::Store(hn::Set(d, 1), d, positions.derivative + i);
      non_finite = hn::Or(
          non_finite, hn::Not(hn::IsFinite(hn::Load(d, positions.offset + i))));
    }
    const AxisRule rule = chunk.problem.GetRule(axis);
    rule.ForEachStep<T>([&](auto step)
                            HWY_ATTR { positions.Apply(step, count); });
    rule.tap_count() == 2 ? positions.template ComputeTaps<2>(
                                rule, points.begin, count, &taps.axes[axis])
                          : positions.template ComputeTaps<4>(
                                rule, points.begin, count, &taps.axes[axis]);
  }
  if (hn::AllFalse(d, non_finite)) return;
  for (int64_t i = points.begin; i < points.end; ++i) {
    bool is_finite = true;
    for (int axis = 0; axis < axis_count; ++axis)
      is_finite &= std::isfinite(chunk.GetCoordinate(i, axis));
    if (is_finite) continue;
    for (ChunkAxisTaps<T>& axis : taps.axes) {
      for (int k = 0; k < 4; ++k)
        axis.weight[k][i] = axis.derivative[k][i] = non_finite_weight;
    }
  }
}

// Sets the weights of the pixels outside `band` to 0.
template <class T>
void RestrictToBand(Range band, int tap_count, int64_t count,
                    ChunkAxisTaps<T>& taps) {
  const uint32_t size = band.size();
  for (int k = 0; k < tap_count; ++k) {
    const int32_t shift = k - band.begin;
    for (size_t i = 0, end = RoundUpToBlocks(count); i < end; ++i) {
      const bool is_inside =
          static_cast<uint32_t>(taps.pixel[i] + shift) < size;
      taps.weight[k][i] = is_inside ? taps.weight[k][i] : T{0};
    }
  }
}

template <class T>
void ComputePixelIndices(const Sampling& problem, ChunkTaps<T>& taps) {
  const FullTag<int64_t> d;
  const FullTag<int32_t> halves;
  const auto load_pixels = [&](int axis, size_t i) HWY_ATTR {
    return hn::PromoteTo(d, hn::Load(hn::Rebind<int32_t, decltype(d)>(),
                                     taps.axes[axis].pixel + i));
  };
  const size_t end = RoundUpToBlocks(taps.count);
  const auto width = hn::Set(halves, problem.size.width);
  for (size_t block = 0; block < end; block += kPointBlock) {
    VISION_OPS_UNROLL for (size_t lane = 0; lane < kPointBlock;
                           lane += hn::Lanes(d)) {
      const size_t i = block + lane;
      const auto row_start =
          hn::MulEven(hn::BitCast(halves, load_pixels(1, i)), width);
      hn::Store(hn::Add(row_start, load_pixels(0, i)), d, taps.index + i);
    }
  }
  if (problem.axis_count == 2) return;
  const auto slice_size = hn::Set(d, problem.size.height * problem.size.width);
  for (size_t i = 0; i < end; i += hn::Lanes(d)) {
    const auto slice_start = hn::Mul(load_pixels(2, i), slice_size);
    hn::Store(hn::Add(hn::Load(d, taps.index + i), slice_start), d,
              taps.index + i);
  }
}

template <class T>
void SamplePlanTaps(const Sampling& problem, Pixels positions, Range points,
                    const TapOptions& options, ChunkTaps<T>& taps) {
  const PointChunk<T> chunk(problem, positions, points);
  const int64_t count = taps.count = points.size();

  static constexpr decltype(&PlanInteriorTaps<2, false, T>) kPlanners[2][2] = {
      {PlanInteriorTaps<2, false, T>, PlanInteriorTaps<2, true, T>},
      {PlanInteriorTaps<3, false, T>, PlanInteriorTaps<3, true, T>}};
  BlockSet valid_blocks =
      kPlanners[problem.axis_count - 2][problem.GetRule(0).is_grid()](chunk,
                                                                      taps);
  const bool is_nearest = problem.method == Interpolation::kNearest;
  for (int axis = 0; axis < problem.axis_count; ++axis) {
    ChunkAxisTaps<T>& out = taps.axes[axis];
    if (is_nearest) valid_blocks &= ConvertToNearestTaps(count, out);
    if (problem.method == Interpolation::kCubic) {
      const auto convert = options.needs_derivatives
                               ? ConvertToCubicTaps<true, T>
                               : ConvertToCubicTaps<false, T>;
      convert(problem.GetRule(axis).scale<T>(), count, out);
    } else if (options.needs_derivatives) {
      FillLinearDerivatives(is_nearest ? 0 : problem.GetRule(axis).scale<T>(),
                            count, out);
    }
  }
  if (is_nearest || !options.band.empty()) taps.nonzero_blocks = 0;
  for (int64_t begin = 0; begin < count;) {
    const Range run{begin, FindRunEnd(valid_blocks, begin, count)};
    if (!ContainsPoint(valid_blocks, begin))
      PlanPaddedTaps<T>(chunk, run, options.marks_non_finite ? NAN : 0, taps);
    begin = run.end;
  }
  ComputePixelIndices(problem, taps);
  if (options.band.empty()) return;
  RestrictToBand(options.band, problem.GetRule(0).tap_count(), count,
                 taps.axes[problem.axis_count - 1]);
}

// NaN counts as 0.
template <class T>
std::pair<T, T> SampleCoordinateBounds(const Sampling& problem,
                                       Pixels positions, int64_t count) {
  const FullTag<T> d;
  const int axis = problem.axis_count - 1;
  auto low = hn::Inf(d), high = hn::Neg(low);
  const auto include = [&](hn::Vec<FullTag<T>> v) HWY_ATTR {
    low = hn::Min(low, hn::IfThenElse(hn::IsNaN(v), hn::Zero(d), v));
    high = hn::Max(high, hn::IfThenElse(hn::IsNaN(v), hn::Zero(d), v));
  };
  int64_t i = 0;
  for (hn::Vec<FullTag<T>> v[3]; i + kLanes<FullTag<T>> <= count;
       i += kLanes<FullTag<T>>) {
    axis == 1 ? (LoadCoordinates<2>(d, positions, i, v), include(v[1]))
              : (LoadCoordinates<3>(d, positions, i, v), include(v[2]));
  }
  for (; i < count; ++i)
    include(hn::Set(d, *static_cast<const T*>(positions.At(i, axis).data)));
  return {hn::ReduceMin(d, low), hn::ReduceMax(d, high)};
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_PLAN_TAPS_INL_H_
