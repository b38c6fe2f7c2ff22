// `crop`: a window of a tensor of any type.
#ifndef CC_KERNELS_CROP_CROP_H_
#define CC_KERNELS_CROP_CROP_H_

#include "cc/core/call.h"

namespace vision_ops {

struct Crop {
  const Tensor& x;
  // One per axis, or none while shape inference lacks any of them.
  Offsets offsets;
  Shape output_shape;
};

Crop DescribeCrop(const Call& call);

// Each device has its own ReadWindow and PadWindow.
template <class Device>
void Forward(const Crop& problem, const Tensor& result, const Device& device) {
  ReadWindow(problem.x, problem.offsets, result, device);
}

template <class Device>
void Backward(const Crop& problem, Gradient gradient, const Tensor& result,
              const Device& device) {
  PadWindow(gradient.grad, problem.offsets, result, device);
}

}  // namespace vision_ops

#endif  // CC_KERNELS_CROP_CROP_H_
