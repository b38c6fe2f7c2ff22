// Compiles the ops for XLA. XLA's headers take long to compile, so
// this is the only file that includes them.
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/core/registry.h"
#include "cc/kernels/common/cpu/memory_limit.h"
#include "cc/tensorflow/gpu_support.h"
#include "cc/tensorflow/node.h"
#include "cc/tensorflow/status.h"
#include "cc/tensorflow/tensor_view.h"
#include "cc/tensorflow/xla/custom_call.h"
#include "cc/tensorflow/xla/mlir_attribute.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

#ifdef VISION_OPS_CUDA
#include "cc/tensorflow/xla/gpu_scratch.h"
#include "xla/tsl/util/determinism.h"
#endif

namespace vision_ops {
namespace {

namespace tf = tensorflow;

// From this size on, the CPU kernel of a slice is faster than XLA's own, which
// neither requests huge pages nor bypasses the cache.
constexpr int64_t kMinCustomCallElements = 1 << 20;

template <class T>
T GetValueOrThrow(absl::StatusOr<T> result) {
  Require(result.ok(), result.status().message());
  return *std::move(result);
}

xla::Shape MakeRowMajorShape(xla::PrimitiveType type, const Shape& shape) {
  return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, shape.dims());
}

// Returns the call's attributes and the values of its constant inputs, which a
// GPU would otherwise synchronize to copy to the host on every call.
Attrs CollectConstants(const Call& call) {
  Attrs attrs = call.attrs;
  for (const Tensor& input : call.inputs) {
    if (input.data == nullptr) continue;
    IntList values(input.shape.elements());
    for (size_t i = 0; i < values.size(); ++i) values[i] = input.GetInt(i);
    attrs.Add(input.name, std::move(values));
  }
  return attrs;
}

// Returns the first elements of a custom call's tuple. Sizes that `shapes`
// leave unknown are read from the element after those.
std::vector<xla::XlaOp> UnpackOutputs(xla::XlaOp tuple,
                                      const std::vector<Shape>& shapes) {
  std::vector<xla::XlaOp> outputs;
  int64_t size_index = 0;
  for (const Shape& shape : shapes) {
    xla::XlaOp output = xla::GetTupleElement(tuple, outputs.size());
    for (int axis = 0; axis < shape.rank(); ++axis, ++size_index) {
      if (shape[axis] != kUnknown) continue;
      const xla::XlaOp size =
          xla::Slice(xla::GetTupleElement(tuple, shapes.size()), {size_index},
                     {size_index + 1}, {1});
      output = xla::SetDimensionSize(output, xla::Reshape(size, {}), axis);
    }
    outputs.push_back(output);
  }
  return outputs;
}

// The parameters of a kCapturableCall.
struct CapturePlan {
  int64_t scratch_bytes;
  bool deterministic;
};

class Lowering : public tf::XlaOpKernel {
 public:
  explicit Lowering(tf::OpKernelConstruction* context)
      : XlaOpKernel(context),
        op_(GetOp(type_string())),
        on_cpu_(context->device_type() ==
                tf::DeviceType(tf::DEVICE_CPU_XLA_JIT)) {
    OP_REQUIRES_OK(context,
                   CatchAsStatus(op_, [&] { node_ = ReadNode(op_, def()); }));
  }

  void Compile(tf::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, CatchAsStatus(op_, [&] {
                     int index = 0;
                     for (const xla::XlaOp output : Lower(context))
                       context->SetOutput(index++, output);
                   }));
  }

 private:
  std::vector<xla::XlaOp> Lower(tf::XlaOpKernelContext* context) const {
    // `exact` leaves out the sizes that depend on data; `bounds` has their
    // upper bounds.
    Call exact{node_.attrs}, bounds{node_.attrs};
    std::list<tf::Tensor> constants;
    std::list<std::vector<int64_t>> zeros;
    bool dynamic = false;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const xla::Shape shape = GetValueOrThrow(context->InputXlaShape(i));
      std::vector<int64_t> dims(shape.dimensions().begin(),
                                shape.dimensions().end());
      Tensor input{node_.input_names[i], Shape(dims)};
      if (IsConstant(context, i)) {
        input = MakeView(input.name, constants.emplace_back(GetValueOrThrow(
                                         context->ConstantInputTensor(i))));
      }
      bounds.inputs.push_back(input);
      if (op_.GetRole(input.name) == Role::kOffsets && !input.data) {
        // Offsets of 0 give the largest output.
        auto& values = zeros.emplace_back(input.shape.elements());
        bounds.inputs.back() = {input.name, input.shape, DType::kI64,
                                values.data()};
      }
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (shape.is_dynamic_dimension(axis)) dims[axis] = kUnknown;
      }
      input.shape = Shape(dims);
      dynamic |= !input.shape.known();
      exact.inputs.push_back(input);
    }
    const std::vector<Shape> shapes =
        op_.InferResultShapes(exact, num_outputs());
    const bool is_known = absl::c_all_of(shapes, std::mem_fn(&Shape::known));
    const std::vector<Shape> shape_bounds =
        is_known ? shapes : op_.InferResultShapes(bounds, num_outputs());
    for (int i = 0; i < num_outputs(); ++i) {
      const Shape& bound = shape_bounds[i];
      Require(bound.known(), "under XLA the output's shape, ", bound,
              ", must follow from compile-time constants");
      if (on_cpu_)
        CheckFitsInMemory(bound, ToDType(output_type(i)),
                          cpu::GetMemoryLimit());
    }
    dynamic |= !is_known;
    // Offsets that are known only at run time need the custom call, which
    // validates them.
    if (!dynamic && op_.definition().get_slice_offsets != nullptr &&
        !(on_cpu_ && shapes[0].elements() >= kMinCustomCallElements)) {
      const Offsets offsets = op_.definition().get_slice_offsets(exact);
      if (!offsets.empty())
        return {EmitSliceOrPad(context, exact, shapes[0], offsets)};
    }
    return EmitCall(context, exact, bounds, shapes, shape_bounds, dynamic);
  }

  // Unlike a custom call, these fuse with their neighbours.
  xla::XlaOp EmitSliceOrPad(tf::XlaOpKernelContext* context, const Call& call,
                            const Shape& result_shape,
                            const Offsets& offsets) const {
    const Shape& input_shape = call.inputs[0].shape;
    const Shape& slice_shape =
        op_.is_gradient() ? call["grad"].shape : result_shape;
    std::vector<int64_t> ends;
    std::vector<std::pair<int64_t, int64_t>> margins;
    for (int axis = 0; axis < input_shape.rank(); ++axis) {
      ends.push_back(offsets[axis] + slice_shape[axis]);
      margins.emplace_back(offsets[axis], input_shape[axis] - ends.back());
    }
    if (!op_.is_gradient()) {
      return xla::Slice(context->Input(0), offsets, ends,
                        std::vector<int64_t>(ends.size(), 1));
    }
    const xla::XlaOp grad = context->Input("grad");
    return xla::Pad(grad, xla::ScalarLike(grad, 0),
                    xla::MakeEdgePaddingConfig(margins));
  }

  // Whether the host reads input `i`, and its value is known at compile time.
  bool IsConstant(tf::XlaOpKernelContext* context, int i) const {
    if (!IsReadOnHost(op_.GetRole(node_.input_names[i]))) return false;
    xla::Literal dynamism;
    return context->ResolveInputDynamism(i, &dynamism).ok() &&
           !absl::c_linear_search(dynamism.data<bool>(), true) &&
           context->ConstantInputTensor(i).ok();
  }

  // For a call with static shapes. Returns nothing if it cannot be captured.
  std::optional<CapturePlan> PlanCapture(tf::XlaOpKernelContext* context,
                                         std::vector<Tensor> operands,
                                         const std::vector<Shape>& shapes,
                                         const Attrs& attrs) const {
#ifdef VISION_OPS_CUDA
    // An empty result launches nothing, and XLA rejects an empty capture.
    if (on_cpu_ || shapes[0].elements() == 0) return std::nullopt;
    for (size_t i = 0; i < operands.size(); ++i) {
      Tensor& operand = operands[i];
      // The handler would wait for the stream to read these values.
      if (IsReadOnHost(op_.GetRole(operand.name)) && !attrs.Has(operand.name)) {
        return std::nullopt;
      }
      operand = {operand.name, operand.shape, ToDType(context->input_type(i))};
    }
    std::vector<Tensor> results(num_outputs());
    for (int i = 0; i < num_outputs(); ++i)
      results[i] = {"result", shapes[i], ToDType(output_type(i))};
    const bool deterministic = tsl::OpDeterminismRequired();
    try {
      return CapturePlan{
          MeasureGpuScratch(op_, attrs, operands, results, deterministic),
          deterministic};
    } catch (const DeviceFailure&) {
      // The size depends on the GPU, and this process compiles without one.
      return std::nullopt;
    }
#else
    return std::nullopt;
#endif
  }

  // Formats the attributes that custom_call.h describes.
  std::string FormatBackendConfig(
      const Attrs& attrs, const std::optional<CapturePlan>& capture) const {
    IntList input_counts;
    for (const InputDef& input : op_.definition().inputs) {
      input_counts.push_back(absl::c_count(node_.input_names, input.name));
    }
    const MlirFormatter format;
    return StrCat(
        "{op = ", format(op_.name()), ", input_counts = ", format(input_counts),
        ", attrs = ", format(attrs),
        capture ? ", deterministic = " + format(capture->deterministic) : "",
        "}");
  }

  std::vector<xla::XlaOp> EmitCall(tf::XlaOpKernelContext* context,
                                   const Call& exact, const Call& bounds,
                                   const std::vector<Shape>& shapes,
                                   const std::vector<Shape>& shape_bounds,
                                   bool dynamic) const {
    xla::XlaBuilder* builder = context->builder();
    std::vector<xla::XlaOp> operands, sizes;
    std::vector<xla::Shape> layouts;
    for (int i = 0; i < context->num_inputs(); ++i) {
      xla::XlaOp operand = context->Input(i);
      for (int axis = 0; dynamic && axis < exact.inputs[i].shape.rank();
           ++axis) {
        sizes.push_back(
            xla::Reshape(xla::GetDimensionSize(context->Input(i), axis), {1}));
        if (exact.inputs[i].shape[axis] == kUnknown) {
          operand = xla::RemoveDynamicDimension(operand, axis);
        }
      }
      operands.push_back(operand);
      layouts.push_back(MakeRowMajorShape(context->input_xla_type(i),
                                          bounds.inputs[i].shape));
    }
    std::vector<xla::Shape> results;
    int64_t total_rank = 0;
    for (int i = 0; i < num_outputs(); ++i) {
      results.push_back(
          MakeRowMajorShape(context->output_xla_type(i), shape_bounds[i]));
      total_rank += shape_bounds[i].rank();
    }
    const Attrs attrs = CollectConstants(exact);
    const std::optional<CapturePlan> capture =
        dynamic ? std::nullopt
                : PlanCapture(context, exact.inputs, shapes, attrs);
    if (capture) {
      results.push_back(MakeRowMajorShape(
          xla::U8, {std::max<int64_t>(capture->scratch_bytes, 1)}));
    } else if (dynamic) {
      operands.push_back(xla::ConcatInDim(builder, sizes, 0));
      layouts.push_back(
          MakeRowMajorShape(xla::S32, {static_cast<int64_t>(sizes.size())}));
      results.push_back(MakeRowMajorShape(xla::S32, {total_rank}));
    }
    const xla::XlaOp call = xla::CustomCallWithLayout(
        builder, capture ? kCapturableCall : kCustomCall, operands,
        results.size() == 1 ? results[0]
                            : xla::ShapeUtil::MakeTupleShape(results),
        layouts, FormatBackendConfig(attrs, capture),
        /*has_side_effect=*/false, /*output_operand_aliasing=*/{},
        /*literal=*/nullptr, xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    if (results.size() == 1) return {call};
    return UnpackOutputs(call, shapes);
  }

  const Op& op_;
  const bool on_cpu_;
  Node node_;
};

tf::OpKernel* CreateLowering(tf::OpKernelConstruction* context) {
  return new Lowering(context);
}

void RegisterLowering(const Op& op) {
  std::vector<const char*> devices = {tf::DEVICE_CPU_XLA_JIT};
  if (SupportsGpu()) devices.push_back(tf::DEVICE_GPU_XLA_JIT);
  auto builder = tf::XlaOpRegistrationBuilder::Name(op.name());
  for (const char* device : devices) {
    builder.Device(device);
    // XLA converts its registry to kernels only once, at the process's first
    // op, which may precede this library. If it does convert this entry, the
    // priority resolves the duplicate.
    tf::KernelDefBuilder kernel(op.name().c_str());
    tf::kernel_factory::OpKernelRegistrar(
        kernel.Device(device).Priority(1).Build(), op.name(), CreateLowering);
  }
  for (const InputDef& input : op.definition().inputs) {
    if (input.role == Role::kSizes)
      builder.CompileTimeConstantInput(input.name);
  }
  tf::XlaOpRegistrar registrar(builder.Build(CreateLowering));
}

const OpSubscription kLoweringSubscription(RegisterLowering);

}  // namespace
}  // namespace vision_ops
