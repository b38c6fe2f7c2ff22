// Reads the attributes of a graph node.
#ifndef CC_TENSORFLOW_NODE_H_
#define CC_TENSORFLOW_NODE_H_

#include <functional>
#include <string_view>
#include <vector>

#include "cc/core/attrs.h"
#include "cc/core/op.h"

namespace tensorflow {
class AttrValue;
class NodeDef;
}  // namespace tensorflow

namespace vision_ops {

struct Node {
  Attrs attrs;
  // One per input tensor.
  std::vector<std::string_view> input_names;
};

// Returns null for an attribute that the node does not set.
using FindAttr = std::function<const tensorflow::AttrValue*(std::string_view)>;

// These throw InvalidArgument if a real attribute's string is not a number.
Node ReadNode(const Op& op, const FindAttr& find_attr);
Node ReadNode(const Op& op, const tensorflow::NodeDef& def);

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_NODE_H_
