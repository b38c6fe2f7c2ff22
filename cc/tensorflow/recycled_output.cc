#include "cc/tensorflow/recycled_output.h"

#include <utility>

#include "cc/kernels/common/cpu/pooled_buffer.h"
#include "tensorflow/core/framework/allocation_description.pb.h"

namespace vision_ops {
namespace {

namespace tf = tensorflow;

// glibc's default threshold for returning freed memory to the OS.
constexpr int64_t kMinRecycledBytes = 128 << 10;

class PooledTensorBuffer : public tf::TensorBuffer {
 public:
  PooledTensorBuffer(int64_t bytes, cpu::PooledBuffer buffer)
      : TensorBuffer(buffer.Reserve(bytes)),
        buffer_(std::move(buffer)),
        bytes_(bytes) {}

  size_t size() const override { return bytes_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(
      tf::AllocationDescription* description) const override {
    description->set_requested_bytes(bytes_);
  }

 private:
  const cpu::PooledBuffer buffer_;
  const int64_t bytes_;
};

}  // namespace

bool AllocateRecycledOutput(tf::OpKernelContext* context, int index,
                            const tf::TensorShape& shape) {
  const tf::DataType type = context->expected_output_dtype(index);
  const int64_t bytes = shape.num_elements() * tf::DataTypeSize(type);
  if (bytes < kMinRecycledBytes) return false;
  // Other allocators cache memory themselves, as oneDNN's does, or return a
  // special kind, such as pinned memory for a GPU or a slice for a collective.
  const tf::AllocatorAttributes attributes = context->output_alloc_attr(index);
  if (attributes.scope_id > 0 ||
      context->device()->GetAllocator(attributes)->Name() != "cpu") {
    return false;
  }
  const tf::core::RefCountPtr<PooledTensorBuffer> buffer(new PooledTensorBuffer(
      bytes, cpu::PooledBuffer(cpu::PooledBuffer::Use::kResult)));
  context->set_output(index, tf::Tensor(type, shape, buffer.get()));
  return true;
}

}  // namespace vision_ops
