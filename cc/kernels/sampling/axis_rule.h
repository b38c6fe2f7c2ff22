// The tap rule of the sampling operators: it turns a coordinate along one axis
// into the weights of a window of adjacent pixels. All devices and passes share
// it. Each step is free of branches, so that loops over it vectorize.
#ifndef CC_KERNELS_SAMPLING_AXIS_RULE_H_
#define CC_KERNELS_SAMPLING_AXIS_RULE_H_

#include <cmath>
#include <cstdint>

#include "cc/core/host_device.h"
#include "cc/kernels/common/point_taps.h"

// A loop over points vectorizes only if the loops inside it are unrolled.
#ifdef __CUDACC__
#define VISION_OPS_UNROLL_TAPS
#else
#define VISION_OPS_UNROLL_TAPS _Pragma("GCC unroll 4")
#endif

namespace vision_ops {

enum class Interpolation { kLinear, kNearest, kCubic };
enum class Padding { kZeros, kBorder, kReflection };
enum class Units {
  kPixels,
  // The conventions of `grid_sample`, with and without `align_corners`: -1 and
  // 1 are the centers of the outermost pixels, or their outer edges.
  kGridCenters,
  kGridEdges,
};

// The position `pixel + offset`, and its derivative by the coordinate.
template <class T>
struct AxisPosition {
  int32_t pixel;
  T offset, derivative;
};

struct AxisRule {
  // The size of the window. Nearest interpolation gives one of two pixels the
  // weight 1.
  constexpr int tap_count() const {
    return method == Interpolation::kCubic ? 4 : 2;
  }

  // The taps at `origin + coordinate`. `kCount` must be `tap_count()`. Padding
  // is folded into the weights, so the window starts in
  // [0, max(size - kCount, 0)] and pixels from `size` on get zeros. A
  // coordinate that is not finite gives arbitrary finite taps.
  template <int kCount, class T>
  HOST_DEVICE PointTaps<T, kCount> ComputeTaps(int32_t origin,
                                               T coordinate) const {
    AxisPosition<T> position{origin, coordinate, 1};
    ForEachStep<T>([&](auto step) { position = step(position); });
    return ComputeTaps<kCount>(position);
  }

  // Calls `apply(step)` for each function that maps a position on its way from
  // {origin, coordinate, 1} to the argument of ComputeTaps. The CPU applies
  // each to many positions at once.
  template <class T, class Apply>
  HOST_DEVICE void ForEachStep(const Apply& apply) const {
    using P = AxisPosition<T>;
    const AxisRule rule = *this;
    const bool reflects = padding == Padding::kReflection;
    if (units != Units::kPixels)
      apply([rule](P position) { return rule.ConvertToPixels(position); });
    if (reflects)
      apply([rule](P position) { return rule.RemovePeriods(position); });
    apply([](P position) {
      const Position<T> split = SplitPosition(position.pixel, position.offset);
      return P{split.pixel, split.fraction, position.derivative};
    });
    if (reflects) apply([rule](P position) { return rule.Mirror(position); });
    if (method == Interpolation::kNearest)
      apply([rule](P position) { return rule.Round(position); });
    // Cubic interpolation pads each tap instead.
    if (padding != Padding::kZeros && method != Interpolation::kCubic)
      apply([rule](P position) { return rule.Clamp(position); });
  }

  template <int kCount, class T>
  HOST_DEVICE PointTaps<T, kCount> ComputeTaps(AxisPosition<T> position) const {
    PointTaps<T, kCount> taps;
    if constexpr (kCount == 2) {
      taps = ShiftInside(
          ComputeLinearTaps<T>({position.pixel, position.offset}, size), size);
    } else {
      // The image is constant further out, and the taps' indices cannot
      // overflow.
      const int32_t pixel = ClampPixel(position.pixel, -2, size + 1);
      taps = PadTaps(ComputeCubicTaps(
          pixel, pixel == position.pixel ? position.offset : T{0}));
    }
    for (int k = 0; k < kCount; ++k) taps.derivative[k] *= position.derivative;
    return taps;
  }

  // The first pixel of the window, for a position's pixel after the steps.
  constexpr int32_t GetWindowStart(int32_t pixel) const {
    return ClampPixel(pixel - (tap_count() / 2 - 1), 0, size - tap_count());
  }

  // The steps follow.

  // 1 if the mirrors are half a pixel outside the outermost pixels, else 0.
  constexpr int32_t edge() const { return units == Units::kGridEdges; }
  constexpr int32_t is_grid() const { return units != Units::kPixels; }
  // A grid's coordinate g is at the position (g + 1) * scale - margin.
  template <class T>
  constexpr T scale() const {
    return is_grid() ? static_cast<T>(size - 1 + edge()) / 2 : 1;
  }
  template <class T>
  constexpr T margin() const {
    return static_cast<T>(edge()) / 2;
  }
  // The distance between the mirrors, at least 1.
  constexpr int32_t span() const { return size > 1 ? size - 1 + edge() : 1; }

  static constexpr int32_t ClampPixel(int32_t pixel, int32_t low,
                                      int32_t high) {
    pixel = pixel < high ? pixel : high;
    return pixel > low ? pixel : low;
  }

  // Rounds as PyTorch does, so that both find the same ties.
  template <class T>
  HOST_DEVICE AxisPosition<T> ConvertToPixels(AxisPosition<T> position) const {
    return {position.pixel, (position.offset + 1) * scale<T>() - margin<T>(),
            scale<T>()};
  }

  // An exact `fmod` for offsets up to 2^53 that, unlike it, vectorizes.
  template <class T>
  HOST_DEVICE AxisPosition<T> RemovePeriods(AxisPosition<T> position) const {
    const double period = 2.0 * span(), offset = position.offset;
    position.offset =
        std::abs(position.offset) < static_cast<T>(span())
            ? position.offset
            : static_cast<T>(offset - period * std::trunc(offset / period));
    return position;
  }

  // The position is less than one period outside the first period.
  template <class T>
  HOST_DEVICE AxisPosition<T> Mirror(AxisPosition<T> position) const {
    const int32_t period = 2 * span();
    int32_t pixel = position.pixel + (position.pixel < 0 ? period : 0);
    pixel -= pixel >= period ? period : 0;
    const bool is_mirrored = pixel >= span(), is_whole = position.offset == 0;
    const int32_t mirrored_pixel =
        period - edge() - (is_mirrored ? pixel : 0) - (is_whole ? 0 : 1);
    const T mirrored_offset = is_whole ? T{0} : 1 - position.offset;
    return {is_mirrored ? mirrored_pixel : pixel,
            is_mirrored ? mirrored_offset : position.offset,
            is_mirrored ? -position.derivative : position.derivative};
  }

  // Ties round up, or in a grid to even.
  template <class T>
  HOST_DEVICE AxisPosition<T> Round(AxisPosition<T> position) const {
    const int32_t at_tie = (position.pixel | (1 - is_grid())) & 1;
    const int32_t increment = (position.offset > T{0.5} ? 1 : 0) |
                              (position.offset == T{0.5} ? at_tie : 0);
    return {position.pixel + increment, 0, 0};
  }

  // The derivative is 0 outside and on the last pixel. In a grid it is 0 on the
  // first pixel too.
  template <class T>
  HOST_DEVICE AxisPosition<T> Clamp(AxisPosition<T> position) const {
    const int32_t grid = is_grid(), first = position.offset == 0 ? grid : 0;
    const bool is_flat =
        (position.pixel < first) | (position.pixel >= size - 1);
    return {ClampPixel(position.pixel, 0, size - 1),
            is_flat ? T{0} : position.offset,
            is_flat ? T{0} : position.derivative};
  }

  // Cubic convolution with A = -0.75, before padding.
  template <class T>
  HOST_DEVICE static PointTaps<T, 4> ComputeCubicTaps(int32_t pixel,
                                                      T fraction) {
    constexpr T A = -0.75;
    const T t = fraction, u = 1 - t;
    return {pixel - 1,
            {A * t * u * u, ((A + 2) * t - (A + 3)) * t * t + 1,
             ((A + 2) * u - (A + 3)) * u * u + 1, A * u * t * t},
            {A * u * (1 - 3 * t), (3 * (A + 2) * t - 2 * (A + 3)) * t,
             (2 * (A + 3) - 3 * (A + 2) * u) * u, A * t * (3 * u - 1)}};
  }

  // Adds the weight of each pixel outside to the pixel that pads it.
  template <class T>
  HOST_DEVICE PointTaps<T, 4> PadTaps(const PointTaps<T, 4>& taps) const {
    PointTaps<T, 4> padded{ClampPixel(taps.pixel, 0, size - 4), {}, {}};
#ifdef __CUDA_ARCH__
    if (padded.pixel == taps.pixel && size >= 4) return taps;
#endif
    // Masks of all bits, since GCC does not vectorize loop-invariant booleans.
    const int32_t mirror_mask = -int32_t{padding == Padding::kReflection},
                  drop_mask = -int32_t{padding == Padding::kZeros};
    VISION_OPS_UNROLL_TAPS for (int k = 0; k < 4; ++k) {
      const int32_t pixel = taps.pixel + k;
      const int32_t nearest = ClampPixel(pixel, 0, size - 1);
      const int32_t excess = pixel - nearest;
      const int32_t reflected_excess =
          excess - ClampPixel(excess, -edge(), edge());
      const int32_t source =
          ClampPixel(nearest - (reflected_excess & mirror_mask), 0, size - 1);
      const int32_t index =
          (source - padded.pixel) | (excess != 0 ? drop_mask : 0);
      VISION_OPS_UNROLL_TAPS for (int j = 0; j < 4; ++j) {
        const T factor = index == j ? 1 : 0;
        padded.weight[j] += factor * taps.weight[k];
        padded.derivative[j] += factor * taps.derivative[k];
      }
    }
    return padded;
  }

  Interpolation method;
  Padding padding;
  Units units;
  int32_t size;
};

}  // namespace vision_ops

#endif  // CC_KERNELS_SAMPLING_AXIS_RULE_H_
