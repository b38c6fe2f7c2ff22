// Binds the custom call to XLA's buffers, threads, streams and scratch memory.
#include <list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cc/core/export.h"
#include "cc/core/registry.h"
#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cuda/device.h"
#include "cc/tensorflow/gpu_support.h"
#include "cc/tensorflow/status.h"
#include "cc/tensorflow/xla/custom_call.h"
#include "cc/tensorflow/xla/gpu_scratch.h"
#include "xla/ffi/api/ffi.h"
#include "xla/tsl/util/determinism.h"

namespace xla::ffi {
// Declared in xla/ffi/ffi_api.h, which cannot be included beside the above.
const XLA_FFI_Api* GetXlaFfiApi();
}  // namespace xla::ffi

namespace vision_ops {
namespace {

namespace ffi = xla::ffi;

DType ToDType(ffi::DataType type) {
  switch (type) {
    case ffi::PRED:
    case ffi::U8:
      return DType::kU8;
    case ffi::S32:
      return DType::kI32;
    case ffi::S64:
      return DType::kI64;
    case ffi::F16:
      return DType::kF16;
    case ffi::BF16:
      return DType::kBF16;
    case ffi::F32:
      return DType::kF32;
    case ffi::F64:
      return DType::kF64;
    default:
      return GetOpaqueType(ffi::ByteWidth(type));
  }
}

Tensor MakeView(std::string_view name, const ffi::AnyBuffer& buffer) {
  const auto dims = buffer.dimensions();
  return {name, Shape(std::vector<int64_t>(dims.begin(), dims.end())),
          ToDType(buffer.element_type()), buffer.untyped_data()};
}

// Reads the attribute `name` with the type of the value that it is called with.
struct AttrReader {
  template <class T>
  AttrValue operator()(T) const {
    return Get<T>();
  }
  AttrValue operator()(const std::string&) const {
    return std::string(Get<std::string_view>());
  }
  template <class T>
  AttrValue operator()(const std::vector<T>&) const {
    const auto values = Get<ffi::Span<const T>>();
    return std::vector<T>(values.begin(), values.end());
  }

  template <class T>
  T Get() const {
    const ffi::ErrorOr<T> value = dictionary.get<T>(name);
    if (!value.has_value()) Fail(value.error().message());
    return *value;
  }

  const ffi::Dictionary& dictionary;
  std::string_view name;
};

Attrs ReadAttrs(const Op& op, const ffi::Dictionary& dictionary) {
  Attrs attrs = op.ReadAttrs([&](const AttrDef& attr) {
    return std::visit(AttrReader{dictionary, attr.name}, attr.value);
  });
  for (const InputDef& input : op.definition().inputs) {
    if (IsReadOnHost(input.role) && dictionary.contains(input.name)) {
      attrs.Add(input.name, AttrReader{dictionary, input.name}(IntList()));
    }
  }
  return attrs;
}

struct Request {
  const Op& op;
  Attrs attrs;
  std::vector<Tensor> operands, results;

  // Consumes `operands`.
  template <class Device>
  void Run(CustomCall<Device> call) {
    call.Run(op, attrs, std::move(operands), results);
  }
};

// Calls `run` with a Request. The other parameters are those that
// BindCommonArguments adds.
template <class Run>
ffi::Error HandleCall(const Run& run, ffi::RemainingArgs args,
                      ffi::RemainingRets rets, std::string_view op_name,
                      ffi::Span<const int64_t> input_counts,
                      ffi::Dictionary attrs) {
  const Op& op = GetOp(op_name);
  const absl::Status status = CatchAndRetry(op, [&] {
    Request request{op, ReadAttrs(op, attrs)};
    request.operands.reserve(args.size());
    for (size_t i = 0; i < args.size(); ++i) {
      request.operands.push_back(
          MakeView("", args.get<ffi::AnyBuffer>(i).value()));
    }
    size_t operand_index = 0;
    for (size_t i = 0; i < input_counts.size(); ++i) {
      for (int64_t count = input_counts[i]; count > 0; --count) {
        request.operands.at(operand_index++).name =
            op.definition().inputs.at(i).name;
      }
    }
    for (size_t i = 0; i < rets.size(); ++i) {
      request.results.push_back(
          MakeView("result", *rets.get<ffi::AnyBuffer>(i).value()));
    }
    run(request);
  });
  if (status.ok()) return ffi::Error::Success();
  return {static_cast<ffi::ErrorCode>(status.code()),
          std::string(status.message())};
}

template <class Binding>
auto BindCommonArguments(Binding binding) {
  return std::move(binding)
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::string_view>("op")
      .template Attr<ffi::Span<const int64_t>>("input_counts")
      .template Attr<ffi::Dictionary>("attrs");
}

// XLA provides no scratch memory on the host.
const auto kRunOnCpu = [](ffi::ThreadPool threads, auto... arguments) {
  const cpu::ThreadPool pool(
      threads.num_threads(),
      [&](std::function<void()> task) { threads.Schedule(std::move(task)); });
  const auto run = [&](Request& request) {
    std::list<cpu::PooledBuffer> buffers;
    request.Run(CustomCall(pool, [&](int64_t bytes) {
      return buffers.emplace_back().Reserve(bytes);
    }));
  };
  return HandleCall(run, arguments...);
};
XLA_FFI_DEFINE_HANDLER(
    kCpuHandler, kRunOnCpu,
    BindCommonArguments(ffi::Ffi::Bind().Ctx<ffi::ThreadPool>()));

#ifdef VISION_OPS_CUDA
const auto kRunOnGpu = [](void* stream, ffi::ScratchAllocator scratch,
                          auto... arguments) {
  const cuda::Device device{
      stream,
      [&](int64_t bytes) {
        return scratch.Allocate(bytes, 16).value_or(nullptr);
      },
      tsl::OpDeterminismRequired()};
  const auto run = [&](Request& request) { request.Run(MakeGpuCall(device)); };
  return HandleCall(run, arguments...);
};
XLA_FFI_DEFINE_HANDLER(
    kGpuHandler, kRunOnGpu,
    BindCommonArguments(ffi::Ffi::Bind()
                            .Ctx<ffi::PlatformStream<void*>>()
                            .Ctx<ffi::ScratchAllocator>()));

// A ScratchAllocator frees its memory when the handler returns, while a command
// buffer replays the recorded addresses later. So scratch is the last result.
const auto kRunCapturableOnGpu = [](void* stream, bool deterministic,
                                    auto... arguments) {
  const auto run = [&](Request& request) {
    const Tensor& scratch = request.results.back();
    const cuda::Device device{
        stream, ScratchArena(scratch.data, scratch.bytes()), deterministic};
    request.results.pop_back();
    request.Run(MakeGpuCall(device));
  };
  return HandleCall(run, arguments...);
};
XLA_FFI_DEFINE_HANDLER(
    kCapturableGpuHandler, kRunCapturableOnGpu,
    BindCommonArguments(ffi::Ffi::Bind()
                            .Ctx<ffi::PlatformStream<void*>>()
                            .Attr<bool>("deterministic")),
    {ffi::Traits::kCmdBufferCompatible});
#endif

// The handlers that XLA accepted, as "platform:target", separated by spaces.
const std::string kHandlers = [] {
  const auto register_handler = [](const char* platform, const char* target,
                                   XLA_FFI_Handler* handler) {
    const bool failed = ffi::Ffi::RegisterStaticHandler(
        ffi::GetXlaFfiApi(), target, platform, handler);
    return failed ? "" : StrCat(platform, ":", target, " ");
  };
  std::string handlers = register_handler("Host", kCustomCall, kCpuHandler);
#ifdef VISION_OPS_CUDA
  if (SupportsGpu()) {
    handlers += register_handler("CUDA", kCustomCall, kGpuHandler);
    handlers +=
        register_handler("CUDA", kCapturableCall, kCapturableGpuHandler);
  }
#endif
  return handlers;
}();

}  // namespace

VISION_OPS_EXPORT const char* vision_ops_xla_handlers() {
  return kHandlers.c_str();
}

}  // namespace vision_ops
