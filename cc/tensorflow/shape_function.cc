#include "cc/tensorflow/shape_function.h"

#include <algorithm>
#include <list>
#include <vector>

#include "cc/tensorflow/node.h"
#include "cc/tensorflow/status.h"
#include "cc/tensorflow/tensor_view.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace vision_ops {
namespace {

namespace inference = tensorflow::shape_inference;
using Context = inference::InferenceContext;

Shape ToShape(inference::ShapeHandle handle) {
  if (!Context::RankKnown(handle)) return {};
  std::vector<int64_t> dims;
  for (int axis = 0; axis < Context::Rank(handle); ++axis) {
    dims.push_back(Context::Value(Context::DimKnownRank(handle, axis)));
  }
  return Shape(dims);
}

// What is known of the values of a vector of sizes, such as tf.shape(x)[1:3].
std::vector<int64_t> GetPartialValues(Context* context, int input) {
  inference::ShapeHandle handle;
  if (!context->MakeShapeFromShapeTensor(input, &handle).ok()) return {};
  std::vector<int64_t> values = ToShape(handle).dims();
  std::replace(values.begin(), values.end(), kUnknown, kUnknownValue);
  return values;
}

void InferShape(const Op& op, Context* context) {
  const Node node = ReadNode(
      op, [&](std::string_view name) { return context->GetAttr(name); });
  Require(context->num_inputs() == static_cast<int>(node.input_names.size()),
          "the node has the wrong number of inputs");
  Call call{node.attrs};
  std::list<std::vector<int64_t>> partial_values;
  for (int i = 0; i < context->num_inputs(); ++i) {
    Tensor input{node.input_names[i], ToShape(context->input(i))};
    if (IsReadOnHost(op.GetRole(input.name))) {
      if (const tensorflow::Tensor* known = context->input_tensor(i)) {
        input = MakeView(input.name, *known);
      } else if (input.shape.rank() == 1) {
        auto& values =
            partial_values.emplace_back(GetPartialValues(context, i));
        if (static_cast<int64_t>(values.size()) == input.shape[0]) {
          input.dtype = DType::kI64;
          input.data = values.data();
        }
      }
    }
    call.inputs.push_back(input);
  }
  int index = 0;
  for (const Shape& shape :
       op.InferResultShapes(call, context->num_outputs())) {
    std::vector<inference::DimensionHandle> dims;
    for (int64_t size : shape.dims()) dims.push_back(context->MakeDim(size));
    context->set_output(index++, shape.has_rank() ? context->MakeShape(dims)
                                                  : context->UnknownShape());
  }
}

}  // namespace

tensorflow::OpShapeInferenceFn MakeShapeFunction(const Op& op) {
  return [&op](Context* context) {
    return CatchAsStatus(op, [&] { InferShape(op, context); });
  };
}

}  // namespace vision_ops
