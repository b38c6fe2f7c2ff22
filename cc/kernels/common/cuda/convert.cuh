// Between a feature type and its accumulator type, element by element.
#ifndef CC_KERNELS_COMMON_CUDA_CONVERT_CUH_
#define CC_KERNELS_COMMON_CUDA_CONVERT_CUH_

#include "cc/kernels/common/cuda/device.h"

namespace vision_ops::cuda {

// `tensor` if it has an accumulator type, and otherwise uninitialised scratch
// of its shape and accumulator type.
Tensor GetAccumulatorTensor(const Tensor& tensor, const Device&);

// Both do nothing if their tensors are the same.
void Widen(const Tensor& source, const Tensor& accumulator, const Device&);
void Narrow(const Tensor& accumulator, const Tensor& target, const Device&);

// Adds `source` to `accumulator`, which has the same type.
void Accumulate(const Tensor& source, const Tensor& accumulator, const Device&);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_CONVERT_CUH_
