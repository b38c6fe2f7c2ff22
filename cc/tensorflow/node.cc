#include "cc/tensorflow/node.h"

#include <charconv>
#include <string>
#include <variant>

#include "cc/core/error.h"
#include "tensorflow/core/framework/attr_value.pb.h"
#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"

namespace vision_ops {
namespace {

namespace tf = tensorflow;

double ParseReal(std::string_view name, std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  Require(result.ec == std::errc() && result.ptr == end, "`", name,
          "` must be a number, got \"", text, "\"");
  return value;
}

// Converts `proto` to the type of the value that it is called with.
struct AttrConverter {
  AttrValue operator()(bool) const { return proto.b(); }
  AttrValue operator()(int64_t) const { return int64_t{proto.i()}; }
  AttrValue operator()(double) const { return ParseReal(name, proto.s()); }
  AttrValue operator()(const std::string&) const {
    return std::string(proto.s());
  }
  AttrValue operator()(const IntList&) const {
    return IntList(proto.list().i().begin(), proto.list().i().end());
  }
  AttrValue operator()(const RealList&) const {
    RealList values;
    for (const auto& text : proto.list().s()) {
      values.push_back(ParseReal(name, text));
    }
    return values;
  }

  std::string_view name;
  const tf::AttrValue& proto;
};

}  // namespace

Node ReadNode(const Op& op, const FindAttr& find_attr) {
  const tf::OpDef& def = tf::OpRegistry::Global()->LookUp(op.name())->op_def;
  const auto get_attr = [&](std::string_view name) -> const tf::AttrValue& {
    if (const tf::AttrValue* found = find_attr(name)) return *found;
    return tf::FindAttr(name, def)->default_value();
  };
  Node node;
  node.attrs = op.ReadAttrs([&](const AttrDef& attr) {
    return std::visit(AttrConverter{attr.name, get_attr(attr.name)},
                      attr.value);
  });
  for (const auto& input : def.input_arg()) {
    int64_t count = 1;
    if (!input.number_attr().empty()) count = get_attr(input.number_attr()).i();
    if (!input.type_list_attr().empty()) {
      count = get_attr(input.type_list_attr()).list().type_size();
    }
    for (; count > 0; --count) node.input_names.push_back(input.name());
  }
  return node;
}

Node ReadNode(const Op& op, const tf::NodeDef& def) {
  return ReadNode(
      op, [&](std::string_view name) { return tf::AttrSlice(def).Find(name); });
}

}  // namespace vision_ops
