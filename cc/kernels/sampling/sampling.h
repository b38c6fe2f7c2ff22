// `resample`, `warp` and `grid_sample`, which share their parameters and
// kernels, and `splat`, the transpose of `warp`.
#ifndef CC_KERNELS_SAMPLING_SAMPLING_H_
#define CC_KERNELS_SAMPLING_SAMPLING_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/image.h"
#include "cc/core/problem.h"
#include "cc/kernels/sampling/axis_rule.h"

namespace vision_ops {

constexpr int kMaxSamplingAxes = 3;

struct Sampling {
  // The rule along x (0), y (1) or z (2).
  AxisRule GetRule(int axis) const {
    const int64_t sizes[] = {size.width, size.height, depth};
    return {method, padding, units, static_cast<int32_t>(sizes[axis])};
  }

  // The image or its gradient. The slices of a volume are stacked along y.
  Image ViewImage(const Tensor& tensor) const {
    return {{size.batch, depth * size.height, size.width, size.channels},
            layout,
            tensor};
  }
  // The positions or their gradient, as one row of (x, y) or (x, y, z) pixels
  // per image.
  Image ViewPositions(const Tensor& tensor) const {
    return {{size.batch, 1, points, axis_count},
            is_flow ? layout : Layout::kChannelsLast,
            tensor};
  }
  // Likewise the output or its gradient.
  Image ViewSamples(const Tensor& tensor) const {
    return {{size.batch, 1, points, size.channels}, layout, tensor};
  }

  const Tensor& image;
  const Tensor& positions;
  // Whether positions are relative to their own pixel.
  bool is_flow;
  Layout layout;
  Interpolation method = Interpolation::kLinear;
  Padding padding = Padding::kZeros;
  Units units = Units::kPixels;
  int axis_count = 0;  // 2, or 3 for a volume. In shape inference 0 if unknown.
  ImageSize size = {};  // Of one slice.
  int64_t depth = 1;
  int64_t points = kUnknown;  // Per image.
  Shape output_shape = Shape();
};

// With S the image gradient of `warp`, the output is S(weights * image),
// divided by S(weights) if `normalize`.
struct Splat {
  // Bilinear, with zero padding and two axes. Its `image` holds the points'
  // values.
  Sampling warp;
  // One value per point, in the accumulator type. Null stands for ones.
  const Tensor* weights;
  bool normalize;
  Shape output_shape;
};

Sampling DescribeResample(const Call& call);
Sampling DescribeWarp(const Call& call);
Sampling DescribeGridSample(const Call& call);
Splat DescribeSplat(const Call& call);

// The gradients of `splat` for `flow` and `weights` come from one call.

namespace cpu {
void Forward(const Sampling&, const Tensor& result, const ThreadPool&);
void Backward(const Sampling&, Gradient, const Tensor& result,
              const ThreadPool&);
void Forward(const Splat&, const Tensor& result, const ThreadPool&);
void Backward(const Splat&, Gradient, const Tensor& result, const ThreadPool&);
}  // namespace cpu

namespace cuda {
void Forward(const Sampling&, const Tensor& result, const Device&);
void Backward(const Sampling&, Gradient, const Tensor& result, const Device&);
void Forward(const Splat&, const Tensor& result, const Device&);
void Backward(const Splat&, Gradient, const Tensor& result, const Device&);
}  // namespace cuda

}  // namespace vision_ops

#endif  // CC_KERNELS_SAMPLING_SAMPLING_H_
