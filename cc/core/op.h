// What all operators share: gradient ops, type rules and error messages.
#ifndef CC_CORE_OP_H_
#define CC_CORE_OP_H_

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cc/core/call.h"
#include "cc/core/operator.h"
#include "cc/core/problem.h"

namespace vision_ops {

// It refers to the call's tensors.
struct ValidatedCall {
  std::unique_ptr<const Problem> problem;
  std::vector<Shape> result_shapes;
};

// An operator's forward op, or its gradient op. "XGrad" takes the inputs and
// attributes of "X", then `grad` and `wrt`, and returns the gradient of the
// input tensor with index `wrt`. With a joint gradient, the index of the first
// coordinate input selects the gradients of all coordinate inputs.
class Op {
 public:
  Op(const Operator& forward, bool is_gradient);

  const std::string& name() const { return name_; }
  bool is_gradient() const { return is_gradient_; }
  // That of a gradient op includes its own inputs, attributes and output type.
  const Operator& definition() const { return definition_; }
  Role GetRole(std::string_view input) const;

  // Returns `read(attr)`, an AttrValue, for each attribute that Attrs holds.
  template <class Read>
  Attrs ReadAttrs(const Read& read) const {
    Attrs attrs;
    attrs.Reserve(definition_.attrs.size());
    for (const AttrDef& attr : definition_.attrs) {
      if (!attr.is_type_attr()) attrs.Add(attr.name, read(attr));
    }
    return attrs;
  }

  // These throw the exceptions of error.h.

  int CountResults(const Call& call) const;
  // Sizes and values in `call` may be unknown. `result_count` is the number of
  // results that the graph expects.
  std::vector<Shape> InferResultShapes(const Call& call,
                                       int result_count) const;
  // For a call that is about to run, of which all is known.
  ValidatedCall Validate(const Call& call, int result_count) const;

  // `results` have the validated shapes. Inputs that the host reads are in its
  // memory, and all others in the device's. The device's namespace must have
  // Prepare and Clear.
  template <class Device>
  void Run(const Call& call, const Problem& problem,
           const std::vector<Tensor>& results, const Device& device) const {
    CheckTypes(call, results);
    const auto is_empty = [](const Tensor& x) {
      return x.shape.elements() == 0;
    };
    if (std::all_of(results.begin(), results.end(), is_empty)) return;
    for (const Tensor& result : results) Prepare(result, device);
    if (!is_gradient_) return problem.RunForward(results[0], device);
    const Tensor& grad = call["grad"];
    if (is_empty(grad)) {
      for (const Tensor& result : results) Clear(result, device);
      return;
    }
    problem.RunBackward(
        {grad, GetWrt(call), {results.begin() + 1, results.end()}}, results[0],
        device);
  }

  // Prefixes `message` with the name of the Python function.
  std::string FormatError(std::string_view message) const;

 private:
  static int GetWrt(const Call& call);
  ValidatedCall Describe(const Call& call, int result_count) const;
  void CheckTypes(const Call& call, const std::vector<Tensor>& results) const;

  Operator definition_;
  bool is_gradient_;
  std::string name_;
};

}  // namespace vision_ops

#endif  // CC_CORE_OP_H_
