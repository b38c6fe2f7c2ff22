// A rectangular window of a tensor, as equal runs of adjacent bytes.
#ifndef CC_KERNELS_COMMON_WINDOW_H_
#define CC_KERNELS_COMMON_WINDOW_H_

#include <cstdint>
#include <vector>

#include "cc/core/tensor.h"

namespace vision_ops {

struct WindowRuns {
  struct Axis {
    int64_t size, stride;
  };

  WindowRuns(const Tensor& tensor, const Offsets& offsets, const Tensor& window)
      : length(SizeOf(tensor.dtype)) {
    int64_t stride = length;
    for (size_t axis = tensor.shape.rank(); axis-- > 0;) {
      if (axis < offsets.size()) start += offsets[axis] * stride;
      if (axes.empty() && length == stride) {
        length *= window.shape[axis];
      } else if (window.shape[axis] > 1) {
        axes.push_back({window.shape[axis], stride});
      }
      stride *= tensor.shape[axis];
    }
  }

  // In bytes of `tensor`, like the strides.
  int64_t start = 0, length;
  std::vector<Axis> axes;  // Along which the runs repeat, fastest first.
};

}  // namespace vision_ops

#endif  // CC_KERNELS_COMMON_WINDOW_H_
