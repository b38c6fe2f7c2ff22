// The pixels that each box covers, and an order of the boxes with good
// locality.
#ifndef CC_KERNELS_ROI_CPU_BOX_EXTENT_H_
#define CC_KERNELS_ROI_CPU_BOX_EXTENT_H_

#include <cstdint>
#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/roi/roi.h"

namespace vision_ops::cpu {

struct BoxExtent : Box {
  int64_t index;
  // Bounds on the pixels of all taps.
  Range rows, columns;
};

// Returns the boxes on `level`, or on all levels if it is negative, sorted by
// level, image and, if `by_position`, position.
std::vector<BoxExtent> GetSortedBoxes(const RoiPooling& problem, int level = -1,
                                      bool by_position = true);

// Estimates the number of values that pooling `boxes` accesses.
double EstimatePoolingWork(const RoiPooling& problem,
                           const std::vector<BoxExtent>& boxes);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_BOX_EXTENT_H_
