// Copies between a tensor and a rectangular window of it, for any type.
#ifndef CC_KERNELS_COMMON_CPU_WINDOW_H_
#define CC_KERNELS_COMMON_CPU_WINDOW_H_

#include "cc/core/tensor.h"
#include "cc/kernels/common/cpu/thread_pool.h"

namespace vision_ops::cpu {

// Fills `window` from `tensor`, starting at `offsets`.
void ReadWindow(const Tensor& tensor, const Offsets& offsets,
                const Tensor& window, const ThreadPool& pool);

// Writes `window` into `tensor` at `offsets`, and zeros everywhere else.
void PadWindow(const Tensor& window, const Offsets& offsets,
               const Tensor& tensor, const ThreadPool& pool);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_WINDOW_H_
