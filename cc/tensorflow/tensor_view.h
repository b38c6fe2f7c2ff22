// Views TensorFlow's tensors as the framework-free code's.
#ifndef CC_TENSORFLOW_TENSOR_VIEW_H_
#define CC_TENSORFLOW_TENSOR_VIEW_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cc/core/tensor.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/framework/types.h"

namespace vision_ops {

inline DType ToDType(tensorflow::DataType type) {
  switch (type) {
    case tensorflow::DT_BOOL:
    case tensorflow::DT_UINT8:
      return DType::kU8;
    case tensorflow::DT_INT32:
      return DType::kI32;
    case tensorflow::DT_INT64:
      return DType::kI64;
    case tensorflow::DT_HALF:
      return DType::kF16;
    case tensorflow::DT_BFLOAT16:
      return DType::kBF16;
    case tensorflow::DT_FLOAT:
      return DType::kF32;
    case tensorflow::DT_DOUBLE:
      return DType::kF64;
    default:
      return GetOpaqueType(tensorflow::DataTypeSize(type));
  }
}

inline Tensor MakeView(std::string_view name,
                       const tensorflow::Tensor& tensor) {
  const auto dims = tensor.shape().dim_sizes();
  return {name, Shape(std::vector<int64_t>(dims.begin(), dims.end())),
          ToDType(tensor.dtype()), tensor.data()};
}

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_TENSOR_VIEW_H_
