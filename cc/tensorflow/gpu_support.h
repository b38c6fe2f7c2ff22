#ifndef CC_TENSORFLOW_GPU_SUPPORT_H_
#define CC_TENSORFLOW_GPU_SUPPORT_H_

namespace vision_ops {

// Whether to register GPU kernels. Without them TensorFlow runs the ops on the
// CPU, which is better than kernels that cannot start.
bool SupportsGpu();

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_GPU_SUPPORT_H_
