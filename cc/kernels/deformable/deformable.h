// `deformable_attention` and the columns of `deform_conv2d`. Both are weighted
// bilinear samples: `points` of them for each query and head. Attention sums
// those, and the convolution keeps them for a matrix product.
#ifndef CC_KERNELS_DEFORMABLE_DEFORMABLE_H_
#define CC_KERNELS_DEFORMABLE_DEFORMABLE_H_

#include <cmath>
#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/host_device.h"
#include "cc/core/image.h"
#include "cc/core/problem.h"
#include "cc/kernels/common/point_taps.h"

namespace vision_ops {

// Turns one coordinate of a sample into taps.
struct DeformableRule {
  // The derivatives are by `coordinate`. Pixels outside [0, size) have zeros.
  // Callers check that `coordinate` is finite.
  template <class T>
  HOST_DEVICE PointTaps<T> ComputeTaps(int32_t origin, T coordinate,
                                       int32_t size) const {
    return ComputeTaps(SplitCoordinate(origin, coordinate, size), size);
  }

  // The two steps of the above. The product is rounded before the half pixel is
  // subtracted: a fused multiply-add would move positions off their pixel.
  template <class T>
  HOST_DEVICE Position<T> SplitCoordinate(int32_t origin, T coordinate,
                                          int32_t size) const {
    return SplitPosition(origin, coordinate * GetScale<T>(size));
  }
  template <class T>
  HOST_DEVICE PointTaps<T> ComputeTaps(Position<T> position,
                                       int32_t size) const {
    if (is_normalized) {
      const T fraction = position.fraction - T{0.5};
      const T carry = std::floor(fraction);
      position = {position.pixel + static_cast<int32_t>(carry),
                  fraction - carry};
    }
    if (is_discrete) {
      const int32_t pixel =
          position.pixel < size - 1 ? position.pixel + 1 : size - 1;
      return {pixel > 0 ? pixel : 0, {1, 0}, {0, 0}};
    }
    PointTaps<T> taps = ComputeLinearTaps(position, size);
    taps.derivative[0] *= GetScale<T>(size);
    taps.derivative[1] *= GetScale<T>(size);
    return taps;
  }

  template <class T>
  constexpr T GetScale(int32_t size) const {
    return is_normalized ? static_cast<T>(size) : T{1};
  }
  // The index of x in a sample's pair of coordinates. The other is y.
  constexpr int GetXIndex() const { return is_normalized ? 0 : 1; }

  // Whether 0 and 1 are the map's edges. Otherwise a coordinate is an offset in
  // pixels.
  bool is_normalized;
  // The nearest pixel inside the map, in place of bilinear with zeros outside.
  bool is_discrete;
};

// One of the maps that are joined along the pixels of an image.
struct DeformableLevel {
  int64_t first_pixel;
  int64_t end_point;  // Its points follow those of the previous level.
  int32_t height, width;
};

// Where a convolution's samples lie without offsets, along one axis.
struct WindowAxis {
  constexpr int32_t GetOrigin(int64_t output_index, int64_t tap) const {
    return static_cast<int32_t>(output_index * stride - padding +
                                tap * dilation);
  }

  int64_t output_size = 1, kernel_size = 1;
  int64_t stride = 0, padding = 0, dilation = 0;
};

// Trivially copyable, so that it can be a CUDA kernel's parameter.
//
// For the convolution a query is an output pixel, a head is an offset group,
// and a point is a tap of the kernel. It has one level.
struct DeformableGeometry {
  constexpr int64_t GetChannelCount() const { return heads * head_channels; }
  constexpr const DeformableLevel& GetLevel(int64_t point) const {
    int index = 0;
    while (point >= levels[index].end_point) ++index;
    return levels[index];
  }
  // The `origin` of DeformableRule, which is 0 for attention.
  constexpr int32_t GetOriginY(int64_t query, int64_t point) const {
    return y.GetOrigin(query / x.output_size, point / x.kernel_size);
  }
  constexpr int32_t GetOriginX(int64_t query, int64_t point) const {
    return x.GetOrigin(query % x.output_size, point % x.kernel_size);
  }
  constexpr int64_t GetOutputsPerQuery() const {
    return sums_points ? 1 : points;
  }

  int64_t batch, pixels, queries, heads, head_channels;
  int64_t points;  // May be 0 for attention, which then gives zeros.
  // If true, the output is [batch, queries, channels]. Otherwise it is the
  // columns, [groups, batch, queries, points, channels / groups].
  bool sums_points;
  int64_t groups;
  DeformableRule rule;
  WindowAxis y, x;
  DeformableLevel levels[kMaxLevels];
};

// A sample with a coordinate that is not finite adds nothing to any gradient.
// A pixel adds nothing to an output if its tap or the sample has weight 0, even
// if it is NaN, and neither does that output's gradient to the pixel's.
//
// Gradient 0 is that of `value`. Gradient 1 is that of `positions`, with that
// of `weights`, if there are any, as its joint result.
struct Deformable : DeformableGeometry {
  // These view an input or its gradient as one row of pixels per image.
  Image ViewValue(const Tensor& tensor) const {
    return {{batch, 1, pixels, GetChannelCount()}, layout, tensor};
  }
  // A query's channels are [heads, points, 2].
  Image ViewPositions(const Tensor& tensor) const {
    return {{batch, 1, queries, heads * points * 2}, layout, tensor};
  }
  // A query's channels are [heads, points].
  Image ViewWeights(const Tensor& tensor) const {
    return {{batch, 1, queries, heads * points}, layout, tensor};
  }

  const Tensor& value;
  const Tensor& positions;
  const Tensor* weights;  // Null means 1.
  Layout layout;          // Of the inputs. The output has only one.
  // Whether a sample with a coordinate that is not finite is NaN, or else 0.
  bool marks_non_finite;
  Shape output_shape;
};

Deformable DescribeDeformableAttention(const Call& call);
Deformable DescribeDeformColumns(const Call& call);

namespace cpu {
void Forward(const Deformable&, const Tensor& result, const ThreadPool&);
void Backward(const Deformable&, Gradient, const Tensor& result,
              const ThreadPool&);
}  // namespace cpu

namespace cuda {
void Forward(const Deformable&, const Tensor& result, const Device&);
void Backward(const Deformable&, Gradient, const Tensor& result, const Device&);
}  // namespace cuda

}  // namespace vision_ops

#endif  // CC_KERNELS_DEFORMABLE_DEFORMABLE_H_
