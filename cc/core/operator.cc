#include "cc/core/operator.h"

namespace vision_ops {
namespace {

template <class T>
AttrDef& AddAttr(Operator& definition, std::string_view name,
                 const std::optional<T>& default_value) {
  AttrDef& attr = definition.attrs.emplace_back();
  attr.name = name;
  attr.value.emplace<T>(default_value.value_or(T{}));
  attr.has_default = default_value.has_value();
  return attr;
}

}  // namespace

OperatorBuilder& OperatorBuilder::Input(std::string_view name,
                                        std::string_view type, Role role) {
  operator_.inputs.push_back({name, type, role});
  return *this;
}

OperatorBuilder& OperatorBuilder::Output(std::string_view type) {
  operator_.output_type = type;
  return *this;
}

OperatorBuilder& OperatorBuilder::SliceOffsets(
    Operator::SliceFunction function) {
  operator_.get_slice_offsets = function;
  return *this;
}

OperatorBuilder& OperatorBuilder::JointGradient() {
  operator_.has_joint_gradient = true;
  return *this;
}

OperatorBuilder& OperatorBuilder::TypeAttr(std::string_view name,
                                           std::string_view constraint) {
  AddAttr<bool>(operator_, name, std::nullopt).type_constraint = constraint;
  return *this;
}

OperatorBuilder& OperatorBuilder::BoolAttr(std::string_view name,
                                           std::optional<bool> default_value) {
  AddAttr(operator_, name, default_value);
  return *this;
}

OperatorBuilder& OperatorBuilder::IntAttr(
    std::string_view name, std::optional<int64_t> default_value) {
  AddAttr(operator_, name, default_value);
  return *this;
}

OperatorBuilder& OperatorBuilder::RealAttr(
    std::string_view name, std::optional<double> default_value) {
  AddAttr(operator_, name, default_value);
  return *this;
}

OperatorBuilder& OperatorBuilder::StringAttr(
    std::string_view name, const std::optional<std::string>& default_value) {
  AddAttr(operator_, name, default_value);
  return *this;
}

OperatorBuilder& OperatorBuilder::RealListAttr(std::string_view name) {
  AddAttr<RealList>(operator_, name, std::nullopt);
  return *this;
}

OperatorBuilder& OperatorBuilder::PairAttr(
    std::string_view name, std::optional<int64_t> default_value) {
  std::optional<IntList> pair;
  if (default_value) pair.emplace(2, *default_value);
  AddAttr(operator_, name, pair).is_pair = true;
  return *this;
}

OperatorBuilder& OperatorBuilder::OptionalIntAttr(std::string_view name) {
  AddAttr<IntList>(operator_, name, IntList());
  return *this;
}

OperatorBuilder& OperatorBuilder::OptionalPairAttr(std::string_view name) {
  AddAttr<IntList>(operator_, name, IntList()).is_pair = true;
  return *this;
}

}  // namespace vision_ops
