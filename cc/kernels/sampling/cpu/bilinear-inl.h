// Bilinear interpolation of a narrow image, at points that lie strictly between
// its pixels. These need neither padding nor masks, so a plan is only an index
// and two fractions, which saves a third of the general path's instructions.
#if defined(CC_KERNELS_SAMPLING_CPU_BILINEAR_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_BILINEAR_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_BILINEAR_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_BILINEAR_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/dot_products-inl.h"
#include "cc/kernels/sampling/cpu/gather-inl.h"
#include "cc/kernels/sampling/cpu/plan_taps-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"
#include "cc/kernels/sampling/cpu/tap_access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Plans `blocks` of the chunk at `positions`. With a flow they lie in one row,
// and start at pixel (x, y).
template <bool kIsGrid, class T>
HWY_NOINLINE BlockSet PlanBilinearBlocks(const Sampling& problem,
                                         const Pixels& shared_positions,
                                         Range blocks, int32_t x, int32_t y,
                                         BilinearTaps<T>& taps) {
  const FullTag<T> d;
  const hn::Rebind<uint32_t, decltype(d)> index_tag;
  const Pixels positions = shared_positions;
  const AxisRule rules[] = {problem.GetRule(0), problem.GetRule(1)};
  const auto width = hn::Set(index_tag, rules[0].size);
  const auto increment = hn::Set(index_tag, problem.is_flow * hn::Lanes(d));
  hn::Vec<decltype(index_tag)> origins[] = {
      problem.is_flow ? hn::Iota(index_tag, x) : hn::Zero(index_tag),
      hn::Set(index_tag, y)};
  BlockSet valid_blocks = 0;
  for (int64_t block = blocks.begin; block < blocks.end; ++block) {
    auto product = hn::Set(d, 1);
    hn::Vec<decltype(index_tag)> starts[2], max_starts[2];
    VISION_OPS_UNROLL for (int64_t lane = 0; lane < kPointBlock;
                           lane += kLanes<FullTag<T>>) {
      const int64_t i = block * kPointBlock + lane;
      hn::Vec<FullTag<T>> coordinates[2];
      LoadCoordinates<2>(d, positions, i, coordinates);
      VISION_OPS_UNROLL for (int axis = 0; axis < 2; ++axis) {
        const auto t =
            kIsGrid ? ConvertGridToPixels(d, rules[axis], coordinates[axis])
                    : coordinates[axis];
        const auto whole = hn::Floor(t), fraction = hn::Sub(t, whole);
        hn::Store(fraction, d, taps.fraction[axis] + i);
        product = hn::Mul(product, hn::NegMulAdd(fraction, fraction, fraction));
        starts[axis] = hn::BitCast(
            index_tag,
            ConvertToPixel(hn::RebindToSigned<decltype(index_tag)>(), whole));
        if (!kIsGrid) starts[axis] = hn::Add(starts[axis], origins[axis]);
        max_starts[axis] =
            lane == 0 ? starts[axis] : hn::Max(max_starts[axis], starts[axis]);
      }
      hn::Store(hn::Add(hn::Mul(starts[1], width), starts[0]), index_tag,
                taps.index + i);
      origins[0] = hn::Add(origins[0], increment);
    }
    // A huge float32 has a fraction of 0, and a non-finite value one of NaN.
    const bool is_valid =
        hn::AllTrue(d, hn::Gt(product, hn::Zero(d))) &&
        hn::AllTrue(
            index_tag,
            hn::And(
                hn::Lt(max_starts[0], hn::Set(index_tag, rules[0].size - 1)),
                hn::Lt(max_starts[1], hn::Set(index_tag, rules[1].size - 1))));
    valid_blocks |= BlockSet{is_valid} << block;
  }
  return valid_blocks;
}

template <class T>
BlockSet SamplePlanBilinear(const Sampling& problem, Pixels all_positions,
                            Range points, BilinearTaps<T>& taps) {
  const Pixels positions = all_positions.At(points.begin);
  const int64_t block_count = points.size() / kPointBlock;
  const auto plan = problem.GetRule(0).is_grid() ? PlanBilinearBlocks<true, T>
                                                 : PlanBilinearBlocks<false, T>;
  if (!problem.is_flow)
    return plan(problem, positions, {0, block_count}, 0, 0, taps);
  const int64_t width = problem.size.width;
  BlockSet valid_blocks = 0;
  for (int64_t block = 0; block < block_count;) {
    const int64_t first = points.begin + block * kPointBlock, x = first % width;
    const int64_t end =
        std::min(block + (width - x) / kPointBlock, block_count);
    valid_blocks |=
        plan(problem, positions, {block, end}, x, first / width, taps);
    block +=
        CeilDiv(width - x, kPointBlock);  // Skips a block that spans two rows.
  }
  return valid_blocks;
}

// Calls `body(first_channel, reader)` as DispatchImageLayout does.
template <class T, class Body>
HWY_INLINE void ForEachBilinearReader(const BilinearTaps<T>& taps,
                                      const SampledImage& image,
                                      const Body& body) {
  DispatchStorageType<T>(image.pixels.dtype, [&](auto* type) HWY_ATTR {
    using S = std::remove_pointer_t<decltype(type)>;
    ForEachNarrowImage<T, S>(image, [&](auto channels, int64_t c,
                                        const S* data) HWY_ATTR {
      constexpr int C = channels();
      body(c, TapPairReader<C, S, uint32_t>{taps.index,
                                            {data, data + image.width * C},
                                            2 * image.prefetch_distance() * C});
    });
  });
}

template <int C, class S, class T>
HWY_NOINLINE HWY_FLATTEN void GatherBilinearRun(
    const BilinearTaps<T>& taps,
    const TapPairReader<C, S, uint32_t>& shared_reader, Range points, T* out) {
  const auto reader = shared_reader;
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  // With three channels, a vector of points also overwrites the next value.
  T last[C * L + 1];
  for (int64_t i = points.begin; i < points.end; i += L, out += L * C) {
    const auto x = hn::Load(d, taps.fraction[0] + i),
               y = hn::Load(d, taps.fraction[1] + i);
    const auto left = hn::Sub(hn::Set(d, 1), x),
               top = hn::Sub(hn::Set(d, 1), y);
    const hn::Vec<FullTag<T>> weights[] = {hn::Mul(left, top), hn::Mul(x, top),
                                           hn::Mul(left, y), hn::Mul(x, y)};
    InterpolateNarrow<false, T>(d, reader, i, weights, nullptr,
                                C == 3 && i + L == points.end ? last : out);
  }
  if (C == 3) std::copy_n(last, L * C, out - L * C);
}

template <class T>
void SampleGatherBilinear(const BilinearTaps<T>& taps, Range points,
                          const SampledImage& image, Pixels out) {
  ForEachBilinearReader(taps, image,
                        [&](int64_t c, const auto& reader) HWY_ATTR {
                          GatherBilinearRun(taps, reader, points,
                                            static_cast<T*>(out.At(0, c).data));
                        });
}

template <int C, class S, class T>
HWY_NOINLINE HWY_FLATTEN void DifferentiateBilinearRun(
    const BilinearTaps<T>& taps,
    const TapPairReader<C, S, uint32_t>& shared_reader, Range points,
    const T* values, const T* scales, bool accumulate, T (*sums)[kChunkSize]) {
  const auto reader = shared_reader;
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const hn::Vec<FullTag<T>> scale[] = {hn::Set(d, scales[0]),
                                       hn::Set(d, scales[1])};
  for (int64_t i = points.begin; i < points.end; i += L, values += L * C) {
    hn::Vec<FullTag<T>> dots[4];
    ComputeNarrowDotProducts(d, reader, i, values, dots);
    VISION_OPS_UNROLL for (int axis = 0; axis < 2; ++axis) {
      // The window's two differences along this axis, blended along the other.
      const auto fraction = hn::Load(d, taps.fraction[1 - axis] + i);
      const auto first = hn::Sub(dots[1 + axis], dots[0]),
                 second = hn::Sub(dots[3], dots[2 - axis]);
      const auto derivative = hn::MulAdd(
          fraction, second, hn::Mul(hn::Sub(hn::Set(d, 1), fraction), first));
      T* sum = sums[axis] + (i - points.begin);
      hn::Store(
          hn::MulAdd(scale[axis], derivative,
                     C == 1 && accumulate ? hn::Load(d, sum) : hn::Zero(d)),
          d, sum);
    }
  }
}

template <class T>
void SampleDifferentiateBilinear(const Sampling& problem,
                                 const BilinearTaps<T>& taps, Range points,
                                 const SampledImage& image, Pixels values,
                                 T (*sums)[kChunkSize]) {
  const T scales[] = {problem.GetRule(0).scale<T>(),
                      problem.GetRule(1).scale<T>()};
  ForEachBilinearReader(
      taps, image, [&](int64_t c, const auto& reader) HWY_ATTR {
        DifferentiateBilinearRun(taps, reader, points,
                                 static_cast<const T*>(values.At(0, c).data),
                                 scales, c > 0, sums);
      });
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_BILINEAR_INL_H_
