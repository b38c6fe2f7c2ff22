// Groups points by the cell that they fall in, which turns a scatter into a
// gather with a fixed order.
#ifndef CC_KERNELS_COMMON_CUDA_CELL_SORT_CUH_
#define CC_KERNELS_COMMON_CUDA_CELL_SORT_CUH_

#include <cstdint>

#include "cc/kernels/common/cuda/device.h"

namespace vision_ops::cuda {

// Cell c has the points from points[starts[c]] up to points[starts[c + 1]], in
// ascending order.
struct SortedCells {
  const int64_t* starts;
  const int64_t* points;
};

// `keys` holds each point's cell, or `cells` to exclude the point. Overwrites
// `keys`.
SortedCells SortIntoCells(uint64_t* keys, int64_t points, int64_t cells,
                          const Device&);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_CELL_SORT_CUH_
