// Interpolates many planes at points that follow a smooth flow. There the taps
// of adjacent points are mostly adjacent pixels, so a vector of points is the
// weighted sum of a few unaligned vectors of each plane.
#if defined(CC_KERNELS_SAMPLING_CPU_SHIFTED_GATHER_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_SAMPLING_CPU_SHIFTED_GATHER_INL_H_
#undef CC_KERNELS_SAMPLING_CPU_SHIFTED_GATHER_INL_H_
#else
#define CC_KERNELS_SAMPLING_CPU_SHIFTED_GATHER_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/gather-inl.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"
#include "cc/kernels/sampling/cpu/tap_access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// For each vector of points, the vectors of a plane that hold its taps.
template <class T>
struct alignas(64) ShiftTable {
  static constexpr int64_t L = kLanes<FullTag<T>>;

  // The plane has fewer than 2^31 pixels.
  HWY_NOINLINE explicit ShiftTable(const TapGroup<T> group) {
    const FullTag<T> d;
    const hn::RebindToSigned<decltype(d)> shift_tag;
    using Shift = hwy::MakeSigned<T>;
    // Where a vector starts that has the point's window in the point's lane.
    alignas(64) Shift starts[kChunkSize];
    for (int64_t i = 0; i < RoundUp(group.count, L); ++i)
      starts[i] = group.index[i] - i % L;
    for (int64_t i = 0; i < group.count; i += L) {
      hn::Vec<FullTag<T>> tap_weights[4];
      LoadWeights(d, group, i, tap_weights);
      // The shifts of the taps that are not in the table yet.
      hn::Vec<decltype(shift_tag)> pending[4];
      const auto none = hn::Set(shift_tag, hwy::LimitsMax<Shift>());
      auto has_weight = hn::MaskFalse(d);
      VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
        const auto is_used = hn::AndNot(hn::Eq(tap_weights[k], hn::Zero(d)),
                                        hn::FirstN(d, group.count - i));
        pending[k] = hn::IfThenElse(hn::RebindMask(shift_tag, is_used),
                                    hn::Add(hn::Load(shift_tag, starts + i),
                                            hn::Set(shift_tag, group.step[k])),
                                    none);
        has_weight = hn::Or(has_weight, is_used);
      }
      hn::Store(hn::IfThenElseZero(has_weight, hn::Set(d, -0.0)), d,
                initial_sums + i);
      while (true) {
        const auto least =
            hn::MinOfLanes(shift_tag, hn::Min(hn::Min(pending[0], pending[1]),
                                              hn::Min(pending[2], pending[3])));
        const int64_t shift = hn::GetLane(least);
        if (shift == hwy::LimitsMax<Shift>()) break;
        auto weight = hn::Set(d, -0.0);  // Its product with 0 changes no sum.
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
          const auto matches = hn::Eq(pending[k], least);
          weight = hn::IfThenElse(hn::RebindMask(d, matches), tap_weights[k],
                                  weight);
          pending[k] = hn::IfThenElse(matches, none, pending[k]);
        }
        hn::Store(weight, d, weights[size]);
        shifts[size++] = shift;
        extent = extent | Range{shift, shift + L};
      }
      ends[i / L] = size;
    }
  }

  T weights[4 * kChunkSize][L];
  // -0 where a point has a tap, so that a weight of 1 copies bit-exactly.
  T initial_sums[kChunkSize];
  int32_t shifts[4 * kChunkSize];
  int32_t ends[kChunkSize / L];  // Of each vector's entries.
  int32_t size = 0;
  Range extent;  // The pixels that the vectors cover. It may exceed the plane.
};

// Interpolates four planes. The strides are those between planes.
template <class S, class T>
HWY_NOINLINE void GatherShiftedPlanes(const ShiftTable<T>& table, int64_t count,
                                      const S* planes, int64_t stride, T* out,
                                      int64_t out_stride) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;

  int64_t entry = 0;
  for (int64_t i = 0; i < count; i += L) {
    hn::Vec<FullTag<T>> sums[4];
    VISION_OPS_UNROLL for (int c = 0; c < 4; ++c) sums[c] =
        hn::Load(d, table.initial_sums + i);
    for (const int64_t end = table.ends[i / L]; entry < end; ++entry) {
      const int64_t shift = table.shifts[entry];
      const auto weight = hn::Load(d, table.weights[entry]);
      const auto is_zero = hn::Eq(weight, hn::Zero(d));
      VISION_OPS_UNROLL for (int c = 0; c < 4; ++c) {
        const auto value = LoadVector(d, planes + c * stride + shift);
        sums[c] =
            hn::MulAdd(weight, hn::IfThenZeroElse(is_zero, value), sums[c]);
      }
    }
    VISION_OPS_UNROLL for (int c = 0; c < 4; ++c) {
      StoreBounded(d, sums[c], out + c * out_stride + i, count - i);
    }
  }
}

template <class T>
double SampleCountShifts(const TapGroup<T>& group) {
  return 1.0 * ShiftTable<T>(group).size / group.count;
}

template <class T>
void SampleGatherShifted(const TapGroup<T>& group, const SampledImage& image,
                         Pixels out) {
  const ShiftTable<T> table(group);
  // Vectors may run into the adjacent plane, but the outer planes have none.
  const Range channels{table.extent.begin < 0,
                       image.channels - (table.extent.end > image.pixel_count)};
  DispatchStorageType<T>(image.pixels.dtype, [&](auto* type) HWY_ATTR {
    for (int64_t c = 0; c < image.channels;) {
      if (!channels.contains(c)) {
        SampledImage plane = image;
        plane.pixels = image.pixels.At(0, c), plane.channels = 1;
        SampleGather<T>(group, plane, nullptr, out.At(0, c++));
        continue;
      }
      // The last four planes may overlap the previous ones.
      c = std::min(c, channels.end - 4);
      GatherShiftedPlanes(
          table, group.count,
          static_cast<decltype(type)>(image.pixels.At(0, c).data),
          image.pixels.channel_stride, static_cast<T*>(out.At(0, c).data),
          out.channel_stride);
      c += 4;
    }
  });
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SAMPLING_CPU_SHIFTED_GATHER_INL_H_
