// `correlation_lookup`: a window of the correlation pyramid around each
// pixel's coordinates.
#ifndef CC_KERNELS_LOOKUP_LOOKUP_H_
#define CC_KERNELS_LOOKUP_LOOKUP_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/image.h"
#include "cc/core/problem.h"
#include "cc/kernels/common/point_taps.h"

namespace vision_ops {

struct Lookup {
  ImageSize GetLevelSize(int64_t level) const {
    return {b_size.batch, stereo ? b_size.height : b_size.height >> level,
            b_size.width >> level, b_size.channels};
  }
  int64_t GetWindowSize() const { return 2 * radius + 1; }
  int64_t GetOutputsPerLevel() const {
    return stereo ? GetWindowSize() : GetWindowSize() * GetWindowSize();
  }
  // An image with a pixel for each of `a`'s.
  ImageSize GetSizeWithChannels(int64_t channels) const {
    return {a_size.batch, a_size.height, a_size.width, channels};
  }

  const Tensor &a, &b, &coords;
  Layout layout;
  int64_t radius, levels;
  bool stereo;
  ImageSize a_size, b_size;
  Shape output_shape;
};

Lookup DescribeCorrelationLookup(const Call& call);

namespace cpu {
void Forward(const Lookup&, const Tensor& result, const ThreadPool&);
void Backward(const Lookup&, Gradient, const Tensor& result, const ThreadPool&);
}  // namespace cpu

namespace cuda {
void Forward(const Lookup&, const Tensor& result, const Device&);
void Backward(const Lookup&, Gradient, const Tensor& result, const Device&);
}  // namespace cuda

}  // namespace vision_ops

#endif  // CC_KERNELS_LOOKUP_LOOKUP_H_
