// All conversions of pixels between data types and layouts. The kernels compute
// on float32 or float64 in the layout that suits them, and convert here.
#ifndef CC_KERNELS_COMMON_CPU_COPY_H_
#define CC_KERNELS_COMMON_CPU_COPY_H_

#include <cstdint>

#include "cc/core/image.h"

namespace vision_ops::cpu {

struct CopyOptions {
  // Applied before the single rounding to the destination's type.
  double scale = 1;
  // The result is the sum of this many sources, `sum_stride` elements apart.
  int64_t sum_count = 1;
  int64_t sum_stride = 0;
  // Uses non-temporal stores for aligned vectors. See ShouldStream.
  bool stream = false;
};

// Copies `pixels` x `channels` values. One of `from` and `to` has the other's
// accumulator type. Vectorized if each has a stride of 1 along either axis.
void CopyPixels(const Pixels& from, const Pixels& to, int64_t pixels,
                int64_t channels, const CopyOptions& options = {});

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_COPY_H_
