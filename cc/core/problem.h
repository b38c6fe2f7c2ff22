// The interface between generic code and an operator family's kernels.
#ifndef CC_CORE_PROBLEM_H_
#define CC_CORE_PROBLEM_H_

#include "cc/core/call.h"
#include "cc/core/error.h"
#include "cc/core/tensor.h"

namespace vision_ops {

// The devices are opaque here. cc/kernels/common defines them.
namespace cpu {
class ThreadPool;
}
namespace cuda {
struct Device;
}

// A family's validated parameters, with its kernels. It refers to the tensors
// of the call that it describes.
//
// A family declares `Forward` and `Backward` for its parameter struct in the
// namespaces `cpu` and `cuda`, and BindKernels implements this class from them.
// They write all of `result`, which is not empty.
class Problem {
 public:
  virtual ~Problem() = default;

  virtual const Shape& output_shape() const = 0;

  // A build overrides those of the devices whose kernels it links.
  virtual void RunForward(const Tensor&, const cpu::ThreadPool&) const {
    FailWithoutKernels("CPU");
  }
  virtual void RunBackward(Gradient, const Tensor&,
                           const cpu::ThreadPool&) const {
    FailWithoutKernels("CPU");
  }
  virtual void RunForward(const Tensor&, const cuda::Device&) const {
    FailWithoutKernels("CUDA");
  }
  virtual void RunBackward(Gradient, const Tensor&, const cuda::Device&) const {
    FailWithoutKernels("CUDA");
  }

 private:
  [[noreturn]] static void FailWithoutKernels(const char* device) {
    throw DeviceFailure(StrCat("this build has no ", device, " kernels"));
  }
};

}  // namespace vision_ops

#endif  // CC_CORE_PROBLEM_H_
