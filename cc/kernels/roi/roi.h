// `prroi_pool`, `roi_align`, `multilevel_roi_align` and `crop_and_resize` as
// one problem: out = Wy * features * Wx^T for each box. They differ only in the
// rule that gives the weights, which is in taps.h.
#ifndef CC_KERNELS_ROI_ROI_H_
#define CC_KERNELS_ROI_ROI_H_

#include <cstdint>
#include <vector>

#include "cc/core/call.h"
#include "cc/core/image.h"
#include "cc/core/problem.h"
#include "cc/kernels/roi/boxes.h"
#include "cc/kernels/roi/taps.h"

namespace vision_ops {

struct RoiPooling {
  struct Level {
    const Tensor* features;
    ImageSize size;
    double scale;
  };

  // Throws if the box's image does not exist.
  Box ReadBox(int64_t k) const;
  // The number of input channels per output channel.
  int64_t GetChannelSetCount() const {
    return position_sensitive ? output.height * output.width : 1;
  }

  TapRule rule;
  Layout layout;
  std::vector<Level> levels;

  const Tensor* boxes;
  const Tensor* box_indices;  // Null if the boxes' form gives their images.
  BoxList list;

  bool position_sensitive = false;
  // The value of a bin without taps.
  double fill = 0;
  // Its batch is the number of boxes.
  ImageSize output;
  Shape output_shape;
};

RoiPooling DescribePrRoiPool(const Call& call);
RoiPooling DescribeRoiAlign(const Call& call);
RoiPooling DescribeMultilevelRoiAlign(const Call& call);
RoiPooling DescribeCropAndResize(const Call& call);

namespace cpu {
void Forward(const RoiPooling&, const Tensor& result, const ThreadPool&);
void Backward(const RoiPooling&, Gradient, const Tensor& result,
              const ThreadPool&);
}  // namespace cpu

namespace cuda {
void Forward(const RoiPooling&, const Tensor& result, const Device&);
void Backward(const RoiPooling&, Gradient, const Tensor& result, const Device&);
}  // namespace cuda

}  // namespace vision_ops

#endif  // CC_KERNELS_ROI_ROI_H_
