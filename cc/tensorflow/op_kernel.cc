// The OpKernel of every op: it validates the inputs, allocates the outputs and
// runs the device's kernel.
#include "tensorflow/core/framework/op_kernel.h"

#include <string>
#include <utility>
#include <vector>

#include "cc/core/registry.h"
#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/memory_limit.h"
#include "cc/tensorflow/node.h"
#include "cc/tensorflow/recycled_output.h"
#include "cc/tensorflow/status.h"
#include "cc/tensorflow/tensor_view.h"

#ifdef VISION_OPS_CUDA
#include "cc/kernels/common/cuda/device.h"
#include "cc/tensorflow/gpu_support.h"
#include "tensorflow/core/framework/device_attributes.pb.h"
#include "tensorflow/core/util/determinism.h"
#include "xla/stream_executor/stream.h"
#endif

namespace vision_ops {
namespace {

namespace tf = tensorflow;

struct CpuTraits {
  static int64_t GetMemoryLimit(tf::OpKernelContext*) {
    return cpu::GetMemoryLimit();
  }
  static constexpr auto RecycleOutput = AllocateRecycledOutput;

  static cpu::ThreadPool MakeDevice(tf::OpKernelContext* context) {
    const auto* threads = context->device()->tensorflow_cpu_worker_threads();
    return {threads->num_threads, [threads](std::function<void()> task) {
              threads->workers->Schedule(std::move(task));
            }};
  }
};

#ifdef VISION_OPS_CUDA
struct GpuTraits {
  // An allocator without a pool, as with TF_GPU_ALLOCATOR=cuda_malloc, reports
  // a limit of 0.
  static int64_t GetMemoryLimit(tf::OpKernelContext* context) {
    const int64_t limit = context->device()->attributes().memory_limit();
    return limit > 0 ? limit : INT64_MAX;
  }
  static bool RecycleOutput(tf::OpKernelContext*, int, const tf::TensorShape&) {
    return false;
  }

  // Destroying the device frees its scratch before the kernels have run. That
  // is safe, since the memory's next user is queued on the same stream.
  static cuda::Device MakeDevice(tf::OpKernelContext* context) {
    return {
        context->op_device_context()
            ->stream()
            ->platform_specific_handle()
            .stream,
        [context, buffers = std::vector<tf::Tensor>()](int64_t bytes) mutable {
          tf::Tensor& scratch = buffers.emplace_back();
          const bool allocated =
              context->allocate_temp(tf::DT_UINT8, {bytes}, &scratch).ok();
          return allocated ? scratch.data() : nullptr;
        },
        tf::OpDeterminismRequired()};
  }
};
#endif

template <class Traits>
class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : OpKernel(context), op_(GetOp(type_string())) {
    OP_REQUIRES_OK(context,
                   CatchAsStatus(op_, [&] { node_ = ReadNode(op_, def()); }));
  }

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context,
                   CatchAndRetry(op_, [&] { ComputeOrThrow(context); }));
  }

  static void Register(const Op& op, tf::KernelDefBuilder& builder) {
    tf::kernel_factory::OpKernelRegistrar(
        builder.Build(), op.name(),
        [](tf::OpKernelConstruction* context) -> tf::OpKernel* {
          return new Kernel(context);
        });
  }

 private:
  void ComputeOrThrow(tf::OpKernelContext* context) const {
    Call call{node_.attrs};
    call.inputs.reserve(context->num_inputs());
    for (int i = 0; i < context->num_inputs(); ++i) {
      call.inputs.push_back(MakeView(node_.input_names[i], context->input(i)));
    }
    const ValidatedCall validated = op_.Validate(call, num_outputs());
    std::vector<Tensor> results;
    for (int i = 0; i < num_outputs(); ++i) {
      // A retry keeps the outputs that the first attempt allocated.
      if (!context->mutable_output(i)) {
        OP_REQUIRES_OK(context,
                       AllocateOutput(context, i, validated.result_shapes[i]));
      }
      results.push_back(MakeView("result", *context->mutable_output(i)));
    }
    op_.Run(call, *validated.problem, results, Traits::MakeDevice(context));
  }

  // Throws OutOfMemory, so that the call is retried.
  absl::Status AllocateOutput(tf::OpKernelContext* context, int index,
                              const Shape& dims) const {
    CheckFitsInMemory(dims, ToDType(output_type(index)),
                      Traits::GetMemoryLimit(context));
    tf::TensorShape shape;
    absl::Status status =
        tf::TensorShape::BuildTensorShape(dims.dims(), &shape);
    if (!status.ok() || Traits::RecycleOutput(context, index, shape))
      return status;
    tf::Tensor* result;
    status = context->allocate_output(index, shape, &result);
    if (absl::IsResourceExhausted(status))
      throw OutOfMemory(std::string(status.message()));
    return status;
  }

  const Op& op_;
  Node node_;
};

void RegisterKernels(const Op& op) {
  tf::KernelDefBuilder cpu_builder(op.name().c_str());
  Kernel<CpuTraits>::Register(op, cpu_builder.Device(tf::DEVICE_CPU));
#ifdef VISION_OPS_CUDA
  if (!SupportsGpu()) return;
  tf::KernelDefBuilder gpu_builder(op.name().c_str());
  for (const InputDef& input : op.definition().inputs) {
    if (IsReadOnHost(input.role)) {
      gpu_builder.HostMemory(std::string(input.name).c_str());
    }
  }
  Kernel<GpuTraits>::Register(op, gpu_builder.Device(tf::DEVICE_GPU));
#endif
}

const OpSubscription kKernelSubscription(RegisterKernels);

}  // namespace
}  // namespace vision_ops
