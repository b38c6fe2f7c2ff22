// Sums over correlation's windows along one axis of a cost volume.
#ifndef CC_KERNELS_CORRELATION_CUDA_WINDOW_SUM_CUH_
#define CC_KERNELS_CORRELATION_CUDA_WINDOW_SUM_CUH_

#include <array>

#include "cc/kernels/common/cuda/device.h"
#include "cc/kernels/correlation/correlation.h"

namespace vision_ops::cuda {

// A part of a cost volume.
struct VolumeView {
  enum Axis { kY, kX, kImage, kDisplacement, kGroup, kAxisCount };

  void* data;
  DType dtype;
  std::array<int64_t, kAxisCount> sizes, strides;
};

// Entry i of `target` along `axis` becomes `scale` times the sum of window i of
// `source`, or if `is_transposed` of the windows that hold position i. One of
// the views has the accumulator type of the other.
void SumWindows(const CorrelationAxis& windows, VolumeView::Axis axis,
                bool is_transposed, double scale, const VolumeView& source,
                const VolumeView& target, const Device&);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_CORRELATION_CUDA_WINDOW_SUM_CUH_
