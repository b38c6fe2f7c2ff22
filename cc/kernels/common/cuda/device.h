// A CUDA stream as a device, and the memory operations that generic code needs
// of every device. These and the families' kernels queue their work on the
// stream and never wait for it.
#ifndef CC_KERNELS_COMMON_CUDA_DEVICE_H_
#define CC_KERNELS_COMMON_CUDA_DEVICE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "cc/core/call.h"

namespace vision_ops::cuda {

struct Device {
  void* stream;  // A cudaStream_t of the current device.
  // Returns memory, aligned to 16 bytes, that is valid until the stream has run
  // this call's work, or null if allocation fails.
  std::function<void*(int64_t bytes)> allocate;
  // Whether to avoid floating-point atomics, whose sums depend on timing.
  bool deterministic;
  // Whether to make the same calls of `allocate` but queue no work, which
  // measures the scratch for XLA. No pointer may be dereferenced then.
  bool dry_run = false;
};

// All of these throw DeviceFailure if a launch fails.

// Fills `window` from `tensor`, starting at `offsets`.
void ReadWindow(const Tensor& tensor, const Offsets& offsets,
                const Tensor& window, const Device&);
// The reverse, with zeros around the window.
void PadWindow(const Tensor& window, const Offsets& offsets,
               const Tensor& tensor, const Device&);

void Clear(const Tensor& tensor, const Device&);
inline void Prepare(const Tensor&, const Device&) {}

// Like `allocate`, but throws OutOfMemory.
void* Allocate(int64_t bytes, const Device&);

// Copies to or from the host. Unlike the others, it waits for the stream.
void Transfer(void* to, const void* from, int64_t bytes, const Device&);

// As 1000 * major + 10 * minor.
int GetRuntimeVersion();

// The compute capabilities that nvcc compiled for, as 10 * major + minor, in
// ascending order.
std::vector<int> GetCompiledArchitectures();

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_DEVICE_H_
