// What a family's ops.cc uses to declare its operators.
//
// A build defines VISION_OPS_CUDA if it links the CUDA kernels, and
// VISION_OPS_NO_CPU if it omits the CPU kernels.
#ifndef CC_KERNELS_COMMON_DECLARATION_H_
#define CC_KERNELS_COMMON_DECLARATION_H_

#include <memory>
#include <type_traits>

#include "cc/core/operator.h"
#include "cc/core/problem.h"
#include "cc/core/registry.h"
#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cuda/device.h"

namespace vision_ops {

// Holds the parameter struct that `kDescribe` returns for a call. That struct
// has an `output_shape`, and selects the overloads of Forward and Backward.
template <auto kDescribe>
class BoundProblem final : public Problem {
 public:
  explicit BoundProblem(const Call& call) : params_(kDescribe(call)) {}

  const Shape& output_shape() const override { return params_.output_shape; }

  using Problem::RunBackward;
  using Problem::RunForward;

#ifndef VISION_OPS_NO_CPU
  void RunForward(const Tensor& result,
                  const cpu::ThreadPool& pool) const override {
    Forward(params_, result, pool);
  }
  void RunBackward(Gradient gradient, const Tensor& result,
                   const cpu::ThreadPool& pool) const override {
    Backward(params_, gradient, result, pool);
  }
#endif

#ifdef VISION_OPS_CUDA
  void RunForward(const Tensor& result,
                  const cuda::Device& device) const override {
    Forward(params_, result, device);
  }
  void RunBackward(Gradient gradient, const Tensor& result,
                   const cuda::Device& device) const override {
    Backward(params_, gradient, result, device);
  }
#endif

 private:
  const std::invoke_result_t<decltype(kDescribe), const Call&> params_;
};

// The Operator::DescribeFunction for a family's `kDescribe(const Call&)`.
template <auto kDescribe>
std::unique_ptr<const Problem> BindKernels(const Call& call) {
  return std::make_unique<BoundProblem<kDescribe>>(call);
}

inline constexpr char kFloatTypes[] = "{half, bfloat16, float, double}";
inline constexpr char kCoordinateTypes[] = "{float, double}";

// The attribute that GetLayout reads.
inline void AddDataFormat(OperatorBuilder& builder) {
  builder.StringAttr("data_format", "channels_last");
}

// For an operator that interpolates an image of type T at coordinates of type
// Tpositions. The output has the image's type, or float32 for uint8 and bool.
inline void AddInterpolationTypes(OperatorBuilder& builder) {
  builder.Output("Toutput")
      .TypeAttr("T", "{half, bfloat16, float, double, uint8, bool}")
      .TypeAttr("Tpositions", kCoordinateTypes)
      .TypeAttr("Toutput", kFloatTypes);
}

}  // namespace vision_ops

#endif  // CC_KERNELS_COMMON_DECLARATION_H_
