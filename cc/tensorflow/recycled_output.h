#ifndef CC_TENSORFLOW_RECYCLED_OUTPUT_H_
#define CC_TENSORFLOW_RECYCLED_OUTPUT_H_

#include "tensorflow/core/framework/op_kernel.h"

namespace vision_ops {

// Allocates output `index` of a CPU kernel in a cpu::PooledBuffer and returns
// true, if it is large and TensorFlow would allocate it directly from the C
// library.
bool AllocateRecycledOutput(tensorflow::OpKernelContext* context, int index,
                            const tensorflow::TensorShape& shape);

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_RECYCLED_OUTPUT_H_
