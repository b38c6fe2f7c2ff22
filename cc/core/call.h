// The arguments of one op, the same in shape inference, OpKernels and XLA.
#ifndef CC_CORE_CALL_H_
#define CC_CORE_CALL_H_

#include <string_view>
#include <vector>

#include "cc/core/attrs.h"
#include "cc/core/error.h"
#include "cc/core/tensor.h"

namespace vision_ops {

struct Call {
  const Attrs& attrs;
  // In the op's order. The members of a list share its name.
  std::vector<Tensor> inputs;

  std::vector<const Tensor*> GetList(std::string_view name) const {
    std::vector<const Tensor*> list;
    for (const Tensor& input : inputs) {
      if (input.name == name) list.push_back(&input);
    }
    return list;
  }

  // An optional input is a list of at most one tensor.
  const Tensor* GetOptional(std::string_view name) const {
    const Tensor* found = nullptr;
    for (const Tensor& input : inputs) {
      if (input.name != name) continue;
      if (found != nullptr) {
        Fail("`", name, "` must be one tensor, got ", GetList(name).size());
      }
      found = &input;
    }
    return found;
  }

  const Tensor& operator[](std::string_view name) const {
    const Tensor* input = GetOptional(name);
    Require(input != nullptr, "`", name, "` is missing");
    return *input;
  }
};

// The extra arguments of a gradient op: `grad`, the gradient of the forward
// output, and `wrt`, the index of the input to differentiate by.
struct Gradient {
  const Tensor& grad;
  int wrt;
  // For an operator with a joint gradient, the further results: the gradients
  // of the coordinate inputs that follow input `wrt`.
  const std::vector<Tensor>& joint_results;
};

}  // namespace vision_ops

#endif  // CC_CORE_CALL_H_
