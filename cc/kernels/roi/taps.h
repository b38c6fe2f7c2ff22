// The weights of the region operators along one axis. Every rule
// reduces to weighted samples of the linear interpolant, so the forward pass
// and both gradients need only these. Nothing here allocates or throws.
#ifndef CC_KERNELS_ROI_TAPS_H_
#define CC_KERNELS_ROI_TAPS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cc/core/host_device.h"
#include "cc/core/integer.h"

namespace vision_ops {

// A box along one axis.
struct Interval {
  double low, high;
};

// A finite side, divided into `bins`, on a map of `size` pixels.
struct BoxAxis {
  Interval side;
  double scale;
  int64_t bins, size;
};

// Far enough to be outside any map, near enough for sums not to overflow.
HOST_DEVICE inline Interval ScaleInterval(Interval side, double scale) {
  return {std::clamp(side.low * scale, -1e200, 1e200),
          std::clamp(side.high * scale, -1e200, 1e200)};
}

// A crop's bin reads (1 - fraction) * F[pixel] + fraction * F[pixel + 1]. Both
// pixels exist, even if the sample is not `inside`, unless the map's size is 1.
struct CropSample {
  bool inside;
  int32_t pixel;
  double fraction;
};

// The samples of `crop_and_resize` along one axis.
class CropAxis {
 public:
  HOST_DEVICE explicit CropAxis(const BoxAxis& axis)
      : side_(ScaleInterval(axis.side, 1)),
        first_step_(axis.bins == 1 ? 0.5 : 0),
        step_count_(std::max<int64_t>(axis.bins - 1, 1)),
        last_(axis.size - 1),
        max_pixel_(std::max<int64_t>(axis.size - 2, 0)) {}

  // For a constant `nearest` this has no branches, so loops over it vectorize.
  HOST_DEVICE CropSample LocateSample(int32_t bin, bool nearest) const {
    // In this order rounding keeps a box inside [0, 1] inside the
    // map, and a position that is a whole number comes out as one.
    const double step = first_step_ + bin;
    const double t = last_ *
                     (side_.low * (step_count_ - step) + side_.high * step) /
                     step_count_;
    const double magnitude = std::fabs(t);
    double position = magnitude < last_ ? magnitude : last_;
    const bool inside = position == t;
    if (nearest) position = std::floor(position + 0.5);
    const int32_t whole = position;
    const int32_t pixel = whole < max_pixel_ ? whole : max_pixel_;
    return {inside, pixel, position - pixel};
  }

  // Of a sample's position, by the two ends of the side.
  HOST_DEVICE Interval GetDerivatives(int32_t bin) const {
    const double relative_position = (first_step_ + bin) / step_count_;
    return {last_ * (1 - relative_position), last_ * relative_position};
  }

 private:
  Interval side_;
  double first_step_, step_count_, last_;
  int32_t max_pixel_;
};

template <class T>
struct Tap {
  int32_t pixel, bin;
  T weight;
  // The weight's derivatives by the two ends of the box.
  T low_derivative, high_derivative;

  constexpr void operator+=(const Tap& other) {
    weight += other.weight, low_derivative += other.low_derivative,
        high_derivative += other.high_derivative;
  }
};

struct TapRule {
  enum class Kind { kPrRoi, kRoiAlign, kBilinearCrop, kNearestCrop };

  Kind kind;
  int64_t sampling_ratio = 0;
  bool aligned = true;
  bool float64 = false;  // The boxes' type.

  // Calls `emit(Tap<T>)` once for each pixel with a nonzero weight in a bin, or
  // with `derivatives` also for those that have only a derivative. The bins in
  // `bin_range` come in order, in time bounded by their number and the size of
  // the map.
  template <class T, class Emit>
  HOST_DEVICE void ForEachTap(const BoxAxis& axis, Range bin_range,
                              bool derivatives, const Emit& emit) const {
    const auto flush = [&](const Tap<T>& tap) {
      const bool has_derivative =
          derivatives && (tap.low_derivative != 0 || tap.high_derivative != 0);
      if (tap.pixel >= 0 && tap.pixel < axis.size &&
          (tap.weight != 0 || has_derivative)) {
        emit(tap);
      }
    };
    // A crop has one sample in each bin, and so nothing to merge.
    if (is_crop()) {
      return Resize(axis, bin_range, [&](const Sample& s) {
        const Sample used =
            derivatives ? s : Sample{s.bin, s.pixel, s.fraction, s.weight};
        flush(MakeLeftTap<T>(used)), flush(MakeRightTap<T>(used));
      });
    }
    // A bin's samples are monotonic, so at most two taps are pending.
    Tap<T> left{-1, -1}, right{-1, -1};
    const auto add = [&](const Sample& s) {
      const int32_t pixel = s.pixel, bin = s.bin;
      if (bin == left.bin && pixel == right.pixel) {
        flush(left);
        left = right, right = {pixel + 1, bin};
      } else if (bin == left.bin && pixel + 1 == left.pixel) {
        flush(right);
        right = left, left = {pixel, bin};
      } else if (bin != left.bin || pixel != left.pixel) {
        flush(left), flush(right);
        left = {pixel, bin}, right = {pixel + 1, bin};
      }
      left += MakeLeftTap<T>(s), right += MakeRightTap<T>(s);
    };
    if (kind == Kind::kPrRoi) {
      Integrate(axis, bin_range, add);
    } else {
      Average(axis, bin_range, add);
    }
    flush(left), flush(right);
  }

  // A range of pixels that contains every tap.
  HOST_DEVICE Range GetExtent(const BoxAxis& axis) const {
    const Interval scaled =
        ScaleInterval(axis.side, is_crop() ? axis.size - 1 : axis.scale);
    const auto clamp_to_map = [&](double t) -> int64_t {
      return std::clamp<double>(t, 0, axis.size);
    };
    return {clamp_to_map(std::min(scaled.low, scaled.high) - 2),
            clamp_to_map(std::max(scaled.low, scaled.high) + 4)};
  }

  constexpr bool is_crop() const {
    return kind == Kind::kBilinearCrop || kind == Kind::kNearestCrop;
  }

  // The maximum tap count of a bin, or 0 if that grows with the box. Then they
  // come in the order of their pixels.
  constexpr int64_t GetMaxTaps() const {
    return is_crop() ? 2 : 2 * std::max<int64_t>(sampling_ratio, 0);
  }

  // Whether later bins lie on earlier pixels.
  constexpr bool IsMirrored(Interval side) const {
    return aligned && side.high < side.low;
  }

  // No bin has a tap this far behind one of an earlier bin. Rounding in a crop
  // can step back by one pixel, and interpolation covers two.
  static constexpr int kOverlap = 3;

 private:
  // Reads (1 - fraction) * F[pixel] + fraction * F[pixel + 1] times `weight`.
  // Pixels outside the map count as 0. The derivatives by the side's ends are
  // `low_derivative` and `high_derivative` times F[pixel + 1] - F[pixel].
  struct Sample {
    int64_t bin, pixel;
    double fraction, weight, low_derivative, high_derivative;
  };

  template <class T>
  HOST_DEVICE static Tap<T> MakeLeftTap(const Sample& s) {
    return {int32_t(s.pixel), int32_t(s.bin), T(s.weight * (1 - s.fraction)),
            T(-s.low_derivative), T(-s.high_derivative)};
  }
  template <class T>
  HOST_DEVICE static Tap<T> MakeRightTap(const Sample& s) {
    return {int32_t(s.pixel + 1), int32_t(s.bin), T(s.weight * s.fraction),
            T(s.low_derivative), T(s.high_derivative)};
  }

  // The integral of a linear piece is its length times its middle value. Unlike
  // a difference of antiderivatives, that does not cancel for tiny bins.
  template <class Emit>
  HOST_DEVICE static void Integrate(const BoxAxis& axis, Range bin_range,
                                    const Emit& emit) {
    const auto [side, scale, bins, size] = axis;
    const auto [low, high] = ScaleInterval(side, scale);
    if (high <= low) return;
    const double length = high - low;
    double end = low + length * bin_range.begin / bins;
    for (int64_t i = bin_range.begin; i < bin_range.end; ++i) {
      const double start = end;
      end = i + 1 == bins ? high : low + length * (i + 1) / bins;
      if (end < -1 || start >= size) continue;
      const double first = std::max(std::floor(start), -1.0);
      // The piece's ends as fractions of the bin, which may round to a point.
      double to = first <= start ? 0 : (first - start) / (end - start);
      for (int64_t pixel = first; pixel < size; ++pixel) {
        const double a = std::max(start - pixel, 0.0);
        const double b = std::min(end - pixel, 1.0);
        const double from = to;
        to = end <= pixel + 1 ? 1 : (pixel + 1 - start) / (end - start);
        const double weight = to - from,
                     relative_position = (i + (from + to) / 2) / bins;
        emit(Sample{i, pixel, (a + b) / 2, weight,
                    weight * scale * (1 - relative_position),
                    weight * scale * relative_position});
        if (end <= pixel + 1) break;
      }
    }
  }

  // The count is discontinuous, so it is rounded step by step in the boxes' own
  // type.
  template <class T>
  HOST_DEVICE double GetAdaptiveSampleCount(Interval side, double scale,
                                            int64_t bins) const {
    const T offset = aligned ? 0.5 : 0;
    const T start = static_cast<T>(side.low) * static_cast<T>(scale) - offset;
    const T end = static_cast<T>(side.high) * static_cast<T>(scale) - offset;
    const T length = aligned ? end - start : std::max<T>(end - start, 1);
    return std::ceil(length / static_cast<T>(bins));
  }

  template <class Emit>
  HOST_DEVICE void Average(const BoxAxis& axis, Range bin_range,
                           const Emit& emit) const {
    const auto [side, scale, bins, size] = axis;
    const double n = sampling_ratio > 0 ? sampling_ratio
                     : float64
                         ? GetAdaptiveSampleCount<double>(side, scale, bins)
                         : GetAdaptiveSampleCount<float>(side, scale, bins);
    // Beyond this the total weight of the samples inside the map is negligible.
    if (!(n >= 1 && n < 0x1p46)) return;
    const Interval scaled = ScaleInterval(side, scale);
    const double start = scaled.low - (aligned ? 0.5 : 0);
    const bool is_clamped = !aligned && scaled.high - scaled.low < 1;
    const double length = is_clamped ? 1 : scaled.high - scaled.low;
    // Sample m of the whole side lies at start + length * (m + 0.5) / total.
    const double total = n * bins, weight = 1 / n;
    double first = 0, last = total - 1;
    if (length != 0) {
      const double enter = (-1 - start) / length * total;
      const double leave = (size - start) / length * total;
      first = std::clamp(std::min(enter, leave) - 2, 0.0, total);
      last = std::clamp(std::max(enter, leave) + 1, -1.0, last);
    }
    const int64_t per_bin = n;
    const int64_t last_sample =
        std::min<int64_t>(last, bin_range.end * per_bin - 1);
    int64_t m = std::max<int64_t>(first, bin_range.begin * per_bin);
    int64_t bin = m / per_bin;
    for (; m <= last_sample; ++m) {
      bin += m == (bin + 1) * per_bin;
      const double t = start + length * (m + 0.5) / total;
      if (t < -1 || t > size) continue;
      const double clamped = std::clamp<double>(t, 0, size - 1);
      const int64_t pixel = clamped;
      const double derivative = t >= 0 && t < size - 1 ? weight * scale : 0;
      const double relative_position = is_clamped ? 0 : (m + 0.5) / total;
      emit(Sample{bin, pixel, clamped - pixel, weight,
                  derivative * (1 - relative_position),
                  derivative * relative_position});
    }
  }

  template <class Emit>
  HOST_DEVICE void Resize(const BoxAxis& axis, Range bin_range,
                          const Emit& emit) const {
    const CropAxis crop(axis);
    for (int64_t i = bin_range.begin; i < bin_range.end; ++i) {
      const bool nearest = kind == Kind::kNearestCrop;
      const CropSample sample = crop.LocateSample(i, nearest);
      if (!sample.inside) continue;
      const Interval derivatives =
          nearest ? Interval{} : crop.GetDerivatives(i);
      emit(Sample{i, sample.pixel, sample.fraction, 1, derivatives.low,
                  derivatives.high});
    }
  }
};

}  // namespace vision_ops

#endif  // CC_KERNELS_ROI_TAPS_H_
