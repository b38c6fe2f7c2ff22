// The microkernels that turn positions into the addresses and weights of
// corners. They are scalar C++, since they call the rule that all devices
// share, and rely on auto-vectorization.
#if defined(CC_KERNELS_DEFORMABLE_CPU_PLAN_CORNERS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_DEFORMABLE_CPU_PLAN_CORNERS_INL_H_
#undef CC_KERNELS_DEFORMABLE_CPU_PLAN_CORNERS_INL_H_
#else
#define CC_KERNELS_DEFORMABLE_CPU_PLAN_CORNERS_INL_H_
#endif

#include <cmath>
#include <cstdint>

#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/deformable/cpu/deformable_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Rounds up to whole vectors, so that loops need no remainder. The further
// samples are stale, and their results are not used.
template <class T>
HWY_INLINE int GetPaddedCount(const DeformableChunk<T>& chunk) {
  return (chunk.count + 15) & ~15;
}

template <class T>
struct alignas(64) AxisCoordinates {
  T values[2][kChunkSamples];
  T is_finite[kChunkSamples];  // 1 if both are, and else 0.
};

// Also sets the weight of the samples that are not finite.
template <class T>
HWY_INLINE void SeparateAxes(int x_index, T non_finite_weight,
                             DeformableChunk<T>& chunk,
                             AxisCoordinates<T>& to) {
  const FullTag<T> d;
  for (int i = 0, count = GetPaddedCount(chunk); i < count;
       i += kLanes<FullTag<T>>) {
    hn::Vec<FullTag<T>> first, second;
    hn::LoadInterleaved2(d, chunk.position + 2 * i, first, second);
    hn::Store(first, d, to.values[x_index] + i);
    hn::Store(second, d, to.values[1 - x_index] + i);
    const auto is_finite = hn::And(hn::IsFinite(first), hn::IsFinite(second));
    hn::Store(hn::IfThenElseZero(is_finite, hn::Set(d, 1)), d,
              to.is_finite + i);
    hn::Store(hn::IfThenElse(is_finite, hn::Load(d, chunk.weight + i),
                             hn::Set(d, non_finite_weight)),
              d, chunk.weight + i);
  }
}

// Overwrites `coordinates`. As one loop, GCC specializes the second step for
// clamped coordinates, and then cannot vectorize it.
template <bool kNormalized, bool kDiscrete, class T>
HWY_NOINLINE HWY_FLATTEN void PlanAxisTaps(
    int count, T* HWY_RESTRICT coordinates, const T* HWY_RESTRICT is_finite,
    DeformableAxis<T>& HWY_RESTRICT axis) {
  constexpr DeformableRule kRule{kNormalized, kDiscrete};
  for (int i = 0; i < (count & ~15); ++i) {
    const Position<T> position = kRule.SplitCoordinate(
        kNormalized ? 0 : axis.origin[i], coordinates[i], axis.size[i]);
    axis.pixel[i] = position.pixel;
    coordinates[i] = position.fraction;
  }
  for (int i = 0; i < (count & ~15); ++i) {
    const PointTaps<T> taps = kRule.ComputeTaps(
        Position<T>{axis.pixel[i], coordinates[i]}, axis.size[i]);
    axis.pixel[i] = taps.pixel;
    VISION_OPS_UNROLL for (int k = 0; k < 2; ++k) {
      axis.weight[k][i] = is_finite[i] * taps.weight[k];
      axis.derivative[k][i] = is_finite[i] * taps.derivative[k];
    }
  }
}

// Leaves a nonzero value in `corner_weight` for each corner that has a part in
// a derivative.
template <class T>
HWY_NOINLINE void MarkDifferentiatedCorners(DeformableChunk<T>& chunk) {
  for (int i = 0, count = GetPaddedCount(chunk); i < count; ++i) {
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      chunk.corner_weight[k][i] =
          (chunk.y.weight[k / 2][i] + std::abs(chunk.y.derivative[k / 2][i])) *
          (chunk.x.weight[k % 2][i] + std::abs(chunk.x.derivative[k % 2][i]));
    }
  }
}

template <class T>
HWY_NOINLINE void MultiplyTapWeights(DeformableChunk<T>& chunk) {
  for (int i = 0, count = GetPaddedCount(chunk); i < count; ++i) {
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      const T product = chunk.y.weight[k / 2][i] * chunk.x.weight[k % 2][i];
      chunk.corner_weight[k][i] = chunk.weight[i] == 0 ? 0 : product;
    }
  }
}

// Given the taps' products in `corner_weight`, scales them by the samples'
// weights, and replaces the corners where they are 0. The arithmetic is
// unsigned, since it wraps around for those.
template <class T>
HWY_NOINLINE void ComputeCornerAddresses(const HeadPixels& pixels,
                                         DeformableChunk<T>& chunk) {
  const auto data = reinterpret_cast<uintptr_t>(pixels.data);
  const auto substitute = reinterpret_cast<uintptr_t>(pixels.substitute);
  const uintptr_t pixel_bytes = pixels.pixel_bytes;
  for (int i = 0, count = GetPaddedCount(chunk); i < count; ++i) {
    const uintptr_t row_bytes =
        static_cast<uint32_t>(chunk.x.size[i]) * pixel_bytes;
    const uintptr_t first =
        data + chunk.y.pixel[i] * row_bytes +
        (chunk.first_pixel[i] + chunk.x.pixel[i]) * pixel_bytes;
    VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
      const uintptr_t address = first + k / 2 * row_bytes + k % 2 * pixel_bytes;
      const T product = chunk.corner_weight[k][i];
      chunk.corner_address[k][i] = product != 0 ? address : substitute;
      chunk.corner_weight[k][i] = product * chunk.weight[i];
    }
  }
}

template <class T>
void PlanCorners(const DeformableGeometry& geometry, DeformablePass pass,
                 const HeadPixels& pixels, DeformableChunk<T>& chunk) {
  AxisCoordinates<T> coordinates;
  SeparateAxes<T>(geometry.rule.GetXIndex(),
                  pass == DeformablePass::kMarkedValues ? NAN : 0, chunk,
                  coordinates);
  auto* plan_taps = PlanAxisTaps<false, false, T>;
  if (geometry.rule.is_normalized) plan_taps = PlanAxisTaps<true, false, T>;
  if (geometry.rule.is_discrete) plan_taps = PlanAxisTaps<true, true, T>;
  const int count = GetPaddedCount(chunk);
  plan_taps(count, coordinates.values[0], coordinates.is_finite, chunk.x);
  plan_taps(count, coordinates.values[1], coordinates.is_finite, chunk.y);
  pass == DeformablePass::kDerivatives ? MarkDifferentiatedCorners(chunk)
                                       : MultiplyTapWeights(chunk);
  ComputeCornerAddresses(pixels, chunk);
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_DEFORMABLE_CPU_PLAN_CORNERS_INL_H_
