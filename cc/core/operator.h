// The declaration of an operator. Its TensorFlow ops, shape function, OpKernels
// and XLA kernels, and the gradient rules in Python, all derive from it.
//
// Users' SavedModels store the names of ops, inputs and attributes. Never
// change one, and give any new attribute a default.
#ifndef CC_CORE_OPERATOR_H_
#define CC_CORE_OPERATOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cc/core/attrs.h"
#include "cc/core/call.h"
#include "cc/core/problem.h"

namespace vision_ops {

enum class Role {
  kFeatures,     // Differentiable. All have one type, and precede other inputs.
  kCoordinates,  // Differentiable. They have the features' accumulator type.
  kSizes,        // Integers that determine the output's shape.
  kOffsets,  // Integers that may affect it, so they are read early if known.
  kOther,
};

// "features", "coordinates", "sizes", "offsets" or "other".
constexpr const char* GetRoleName(Role role) {
  constexpr const char* kNames[] = {"features", "coordinates", "sizes",
                                    "offsets", "other"};
  return kNames[static_cast<int>(role)];
}

// Whether the host reads an input's values, whichever device runs the op.
constexpr bool IsReadOnHost(Role role) {
  return role == Role::kSizes || role == Role::kOffsets;
}

// The string views in these structs refer to literals.

struct InputDef {
  std::string_view name;
  // In the syntax of TensorFlow's OpDefBuilder, such as "T" or "N * T". An
  // optional input is a list of at most one tensor.
  std::string_view type;
  Role role;
};

struct AttrDef {
  bool is_type_attr() const { return !type_constraint.empty(); }

  std::string_view name;
  // The default if there is one, and otherwise any value of the right type.
  AttrValue value;
  bool has_default = false;
  // Whether an IntList is (along y, along x).
  bool is_pair = false;
  // In OpDefBuilder's syntax, for an attribute that only gives the type or
  // count of tensors. Attrs does not hold those.
  std::string_view type_constraint = {};
};

struct Operator {
  // Validates all that is known of a call.
  using DescribeFunction = std::unique_ptr<const Problem> (*)(const Call&);
  // Returns one start index per axis, or none if any is unknown.
  using SliceFunction = Offsets (*)(const Call&);

  std::string_view name;      // Of the op, after "VisionOps>".
  std::string_view function;  // In Python, and so in error messages.
  DescribeFunction describe;
  std::vector<InputDef> inputs = {};
  std::string_view output_type = {};
  std::vector<AttrDef> attrs = {};
  // Set if the output is a slice of the first input. XLA then emits its own
  // slice and pad instructions, which fuse, in place of the custom call.
  SliceFunction get_slice_offsets = nullptr;
  // Whether one pass computes the gradients of all coordinate inputs, which
  // must be consecutive. The gradient op then returns a list.
  bool has_joint_gradient = false;
};

// Inputs and attributes keep the order in which they are added.
class OperatorBuilder {
 public:
  OperatorBuilder(std::string_view name, std::string_view function,
                  Operator::DescribeFunction describe)
      : operator_{name, function, describe} {}
  explicit OperatorBuilder(Operator base) : operator_(std::move(base)) {}

  OperatorBuilder& Input(std::string_view name, std::string_view type,
                         Role role = Role::kOther);
  OperatorBuilder& Output(std::string_view type);
  OperatorBuilder& SliceOffsets(Operator::SliceFunction function);
  OperatorBuilder& JointGradient();

  OperatorBuilder& TypeAttr(std::string_view name, std::string_view constraint);
  // An attribute without a default is required.
  OperatorBuilder& BoolAttr(std::string_view name,
                            std::optional<bool> default_value = {});
  OperatorBuilder& IntAttr(std::string_view name,
                           std::optional<int64_t> default_value = {});
  OperatorBuilder& RealAttr(std::string_view name,
                            std::optional<double> default_value = {});
  OperatorBuilder& StringAttr(
      std::string_view name,
      const std::optional<std::string>& default_value = {});
  OperatorBuilder& RealListAttr(std::string_view name);
  // The default applies to both axes.
  OperatorBuilder& PairAttr(std::string_view name,
                            std::optional<int64_t> default_value = {});
  // These two default to the empty list, which represents Python's None.
  OperatorBuilder& OptionalIntAttr(std::string_view name);
  OperatorBuilder& OptionalPairAttr(std::string_view name);

  // Applies a function that adds what several operators share.
  OperatorBuilder& With(void (*add)(OperatorBuilder&)) {
    add(*this);
    return *this;
  }

  const Operator& Build() const { return operator_; }

 private:
  Operator operator_;
};

}  // namespace vision_ops

#endif  // CC_CORE_OPERATOR_H_
