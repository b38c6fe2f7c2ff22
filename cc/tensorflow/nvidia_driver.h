// Queries of the NVIDIA driver that leave CUDA uninitialised, so that a program
// can still fork or set CUDA_VISIBLE_DEVICES after it loads the plugin.
#ifndef CC_TENSORFLOW_NVIDIA_DRIVER_H_
#define CC_TENSORFLOW_NVIDIA_DRIVER_H_

#include <vector>

namespace vision_ops {

// The newest CUDA that the driver supports, as 1000 * major + 10 * minor, or 0
// without a driver.
int QueryDriverVersion();

// The compute capability of each GPU in the machine, as 10 * major + minor,
// whatever CUDA_VISIBLE_DEVICES selects. Empty if any is unknown.
std::vector<int> QueryComputeCapabilities();

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_NVIDIA_DRIVER_H_
