// The CPU as a device: its thread pool, and the memory operations that generic
// code needs of every device.
#ifndef CC_KERNELS_COMMON_CPU_DEVICE_H_
#define CC_KERNELS_COMMON_CPU_DEVICE_H_

#include "cc/core/tensor.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/common/cpu/window.h"

namespace vision_ops::cpu {

// Calls `body` with a zero of the type in which `dtype` accumulates.
template <class Body>
void WithAccumulator(DType dtype, const Body& body) {
  GetAccumulatorType(dtype) == DType::kF64 ? body(0.0) : body(0.0f);
}

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_DEVICE_H_
