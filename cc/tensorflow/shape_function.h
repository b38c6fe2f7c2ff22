#ifndef CC_TENSORFLOW_SHAPE_FUNCTION_H_
#define CC_TENSORFLOW_SHAPE_FUNCTION_H_

#include "cc/core/op.h"
#include "tensorflow/core/framework/op_def_builder.h"

namespace vision_ops {

// Infers the result's shape with the validation that the op's kernel applies.
tensorflow::OpShapeInferenceFn MakeShapeFunction(const Op& op);

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_SHAPE_FUNCTION_H_
