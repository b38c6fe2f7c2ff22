// Registers each op's signature with TensorFlow, as REGISTER_OP would.
#include <charconv>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cc/core/export.h"
#include "cc/core/registry.h"
#include "cc/tensorflow/shape_function.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_def_builder.h"

namespace vision_ops {
namespace {

namespace tf = tensorflow;

// Graphs hold real numbers as decimal strings, because TensorFlow's float
// attributes would round them to float32.
const char* GetTypeName(const AttrValue& value) {
  // In the order of AttrValue's alternatives.
  constexpr const char* kNames[] = {"bool",   "int",       "string",
                                    "string", "list(int)", "list(string)"};
  static_assert(std::size(kNames) == std::variant_size_v<AttrValue>);
  return kNames[value.index()];
}

// Formats a default value in OpDefBuilder's syntax.
struct DefaultFormatter {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(const std::string& value) const {
    return "'" + value + "'";
  }
  std::string operator()(double value) const {
    char text[32];
    return (*this)(
        std::string(text, std::to_chars(text, std::end(text), value).ptr));
  }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    std::string items;
    for (T value : values)
      items += (items.empty() ? "" : ", ") + (*this)(value);
    return "[" + items + "]";
  }
};

std::string FormatAttrSpec(const AttrDef& attr) {
  if (attr.is_type_attr()) return StrCat(attr.name, ": ", attr.type_constraint);
  std::string spec = StrCat(attr.name, ": ", GetTypeName(attr.value));
  if (attr.has_default)
    spec += " = " + std::visit(DefaultFormatter(), attr.value);
  return spec;
}

void RegisterOpDef(const Op& op) {
  const Operator& definition = op.definition();
  tf::OpDefBuilder builder(op.name());
  for (const InputDef& input : definition.inputs) {
    builder.Input(StrCat(input.name, ": ", input.type));
  }
  builder.Output(StrCat(op.is_gradient() ? "gradient" : "output", ": ",
                        definition.output_type));
  for (const AttrDef& attr : definition.attrs)
    builder.Attr(FormatAttrSpec(attr));
  builder.SetShapeFn(MakeShapeFunction(op));
  tf::OpRegistry::Global()->Register([builder](tf::OpRegistrationData* data) {
    return builder.Finalize(data);
  });
}

const OpSubscription kOpDefSubscription(RegisterOpDef);

}  // namespace

// Returns GetRoleName of an op's input, which an OpDef cannot hold, or null if
// there is no such op or input.
VISION_OPS_EXPORT const char* vision_ops_get_input_role(
    const char* op_name, const char* input_name) {
  try {
    return GetRoleName(GetOp(op_name).GetRole(input_name));
  } catch (const InvalidArgument&) {
    return nullptr;
  }
}

}  // namespace vision_ops
