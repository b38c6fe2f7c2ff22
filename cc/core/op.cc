#include "cc/core/op.h"

#include <cstdint>
#include <utility>

namespace vision_ops {

Op::Op(const Operator& forward, bool is_gradient)
    : definition_(forward),
      is_gradient_(is_gradient),
      name_(StrCat("VisionOps>", forward.name, is_gradient ? "Grad" : "")) {
  if (!is_gradient) return;
  definition_ =
      OperatorBuilder(forward)
          .Input("grad", forward.output_type)
          .IntAttr("wrt")
          .TypeAttr("Tgradient",
                    forward.has_joint_gradient ? "list(type)" : "type")
          .Output("Tgradient")
          .Build();
}

Role Op::GetRole(std::string_view input) const {
  for (const InputDef& def : definition_.inputs) {
    if (def.name == input) return def.role;
  }
  Fail("there is no input named `", input, "`");
}

int Op::GetWrt(const Call& call) {
  const int64_t last = call.inputs.size() - 2;  // `grad` follows the inputs.
  return call.attrs.GetInt("wrt", {0, last});
}

int Op::CountResults(const Call& call) const {
  if (!is_gradient_ || !definition_.has_joint_gradient) return 1;
  const auto is_coordinates = [&](int index) {
    return GetRole(call.inputs[index].name) == Role::kCoordinates;
  };
  const int wrt = GetWrt(call);
  if (!is_coordinates(wrt)) return 1;
  Require(!is_coordinates(wrt - 1), "the gradient of `", call.inputs[wrt].name,
          "` is computed with that of `", call.inputs[wrt - 1].name,
          "`, so `wrt` may not be ", wrt);
  int count = 1;
  while (is_coordinates(wrt + count)) ++count;
  return count;
}

ValidatedCall Op::Describe(const Call& call, int result_count) const {
  std::unique_ptr<const Problem> problem = definition_.describe(call);
  const Shape& shape = problem->output_shape();
  if (shape.known()) shape.elements();  // Throws if the count overflows.
  if (!is_gradient_) return {std::move(problem), {shape}};
  const Tensor& grad = call["grad"];
  Require(AreCompatible(grad.shape, shape),
          "`grad` must have the output's shape, ", shape, ", got ", grad.shape);
  const int expected_count = CountResults(call);
  Require(result_count == expected_count, "`Tgradient` must have ",
          expected_count, " types, got ", result_count);
  std::vector<Shape> shapes(result_count);
  for (int i = 0; i < result_count; ++i)
    shapes[i] = call.inputs[GetWrt(call) + i].shape;
  return {std::move(problem), std::move(shapes)};
}

std::vector<Shape> Op::InferResultShapes(const Call& call,
                                         int result_count) const {
  return Describe(call, result_count).result_shapes;
}

ValidatedCall Op::Validate(const Call& call, int result_count) const {
  for (const Tensor& input : call.inputs) {
    if (!IsReadOnHost(GetRole(input.name))) continue;
    // `describe` would treat this invalid value as an unknown one.
    for (int64_t i = 0, count = input.shape.elements(); i < count; ++i) {
      if (input.GetInt(i) == kUnknownValue)
        CheckBounds(input.name, kUnknownValue, {0});
    }
  }
  return Describe(call, result_count);
}

// The ops' signatures allow more combinations of types than the kernels
// support.
void Op::CheckTypes(const Call& call,
                    const std::vector<Tensor>& results) const {
  const DType features = call.inputs[0].dtype;
  bool has_coordinates = false;
  for (const Tensor& input : call.inputs) {
    if (GetRole(input.name) != Role::kCoordinates) continue;
    has_coordinates = true;
    Require(input.dtype == GetAccumulatorType(features), "`", input.name,
            "` must be float64 for float64 features, and otherwise float32");
  }
  const bool is_uint8_image = has_coordinates && features == DType::kU8;
  const Tensor& output = is_gradient_ ? call["grad"] : results[0];
  Require(output.dtype == (is_uint8_image ? DType::kF32 : features),
          "the output must have the features' type, or float32 for uint8");
  if (!is_gradient_) return;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& input = call.inputs[GetWrt(call) + i];
    const Role role = GetRole(input.name);
    Require(role == Role::kCoordinates ||
                (role == Role::kFeatures && !is_uint8_image),
            "`", input.name, "` has no gradient");
    Require(results[i].dtype == input.dtype, "the gradient of `", input.name,
            "` must have its type");
  }
}

std::string Op::FormatError(std::string_view message) const {
  return StrCat(definition_.function, ": ", message);
}

}  // namespace vision_ops
