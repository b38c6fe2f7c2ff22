#ifndef CC_KERNELS_ROI_CPU_SCATTER_H_
#define CC_KERNELS_ROI_CPU_SCATTER_H_

#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/roi/roi.h"

namespace vision_ops::cpu {

// The gradient of one level's features. Each task owns a band of rows and adds
// the boxes to it in a fixed order, so the sums do not depend on the bands.
void ScatterRoiGradient(const RoiPooling& problem, int level, const Image& grad,
                        const Tensor& result, const ThreadPool& pool);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_SCATTER_H_
