// Reads boxes in any of their formats. Nothing here allocates or throws.
#ifndef CC_KERNELS_ROI_BOXES_H_
#define CC_KERNELS_ROI_BOXES_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "cc/core/host_device.h"
#include "cc/kernels/roi/taps.h"

namespace vision_ops {

enum class BoxFormat { kXyxy, kYxyx, kXywh, kCenterXywh };

struct Box {
  // In the caller's units, before `spatial_scale`.
  Interval y, x;
  int64_t image;  // Negative if the batch has no such image.
  int level;
  bool finite;
};

struct BoxList {
  HOST_DEVICE Box Read(int64_t k) const {
    Box box{{GetValue(k, GetColumn(0)), GetValue(k, GetColumn(1))},
            {GetValue(k, GetColumn(2)), GetValue(k, GetColumn(3))}};
    box.finite = std::isfinite(box.y.low) && std::isfinite(box.y.high) &&
                 std::isfinite(box.x.low) && std::isfinite(box.x.high);
    if (format == BoxFormat::kXywh) {
      box.y.high += box.y.low;
      box.x.high += box.x.low;
    } else if (format == BoxFormat::kCenterXywh) {
      box.y = MakeCenteredInterval(box.y.low, box.y.high);
      box.x = MakeCenteredInterval(box.x.low, box.x.high);
    }
    box.image = GetImageIndex(k, box.finite);
    const double height = box.y.high - box.y.low;
    const double length = box.x.high - box.x.low;
    if (levels > 1 && box.finite && height > 0 && length > 0) {
      const double level = std::floor(
          canonical_level +
          std::log2(std::sqrt(height * length) / canonical_size) + 1e-6);
      box.level = std::clamp<double>(level, 0, levels - 1);
    }
    return box;
  }

  // `column` counts among the last four, so -1 is that of the image.
  HOST_DEVICE double GetValue(int64_t k, int column) const {
    return float64
               ? static_cast<const double*>(data)[GetElementIndex(k, column)]
               : static_cast<const float*>(data)[GetElementIndex(k, column)];
  }

  // Stores the derivatives by y.low, y.high, x.low and x.high as row `k` of
  // `result`, which has the boxes' shape and type.
  HOST_DEVICE void WriteGradient(int64_t k, std::array<double, 4> derivatives,
                                 void* result) const {
    const auto write = [&](int column, double value) {
      if (float64) {
        static_cast<double*>(result)[GetElementIndex(k, column)] = value;
      } else {
        static_cast<float*>(result)[GetElementIndex(k, column)] = value;
      }
    };
    if (format == BoxFormat::kXywh) {
      derivatives[0] += derivatives[1];
      derivatives[2] += derivatives[3];
    } else if (format == BoxFormat::kCenterXywh) {
      derivatives = {derivatives[0] + derivatives[1],
                     (derivatives[1] - derivatives[0]) / 2,
                     derivatives[2] + derivatives[3],
                     (derivatives[3] - derivatives[2]) / 2};
    }
    if (width == 5) write(-1, 0);
    for (int i = 0; i < 4; ++i) write(GetColumn(i), derivatives[i]);
  }

  BoxFormat format;
  const void* data;
  bool float64;
  int64_t width;  // Of a row: 4, or 5 with the image first.
  // A box's image is in `indices`, or else in its row, or else each image has
  // `per_image` boxes.
  const void* indices;
  bool int64_indices;
  int64_t per_image;
  int64_t batch;
  // A box of side `canonical_size` belongs to level number `canonical_level`.
  int levels;
  double canonical_size = 1;
  int64_t canonical_level = 0;

 private:
  HOST_DEVICE static Interval MakeCenteredInterval(double center,
                                                   double length) {
    return {center - length / 2, center + length / 2};
  }

  // Of y.low, y.high, x.low or x.high.
  constexpr int GetColumn(int end) const {
    return end % 2 * 2 + ((end < 2) != (format == BoxFormat::kYxyx));
  }
  constexpr int64_t GetElementIndex(int64_t k, int column) const {
    return (k + 1) * width - 4 + column;
  }

  HOST_DEVICE int64_t GetImageIndex(int64_t k, bool finite) const {
    if (indices != nullptr) {
      const int64_t index = int64_indices
                                ? static_cast<const int64_t*>(indices)[k]
                                : static_cast<const int32_t*>(indices)[k];
      return index < batch ? index : -1;
    }
    if (width != 5) return k / per_image;
    const double index = GetValue(k, -1);
    // A row of NaN is a NaN box, whatever its format.
    if (!finite && !std::isfinite(index)) return 0;
    const bool valid =
        index == std::floor(index) && 0 <= index && index < batch;
    return valid ? static_cast<int64_t>(index) : -1;
  }
};

}  // namespace vision_ops

#endif  // CC_KERNELS_ROI_BOXES_H_
