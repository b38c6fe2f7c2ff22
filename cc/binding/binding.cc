// One backend's kernels as C functions for ctypes, behind the custom call that
// XLA uses. Each function returns an error message, or "".
#include <algorithm>
#include <cstring>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "cc/core/export.h"
#include "cc/core/registry.h"
#include "cc/kernels/common/cpu/device.h"
#include "cc/tensorflow/xla/custom_call.h"

#ifdef VISION_OPS_CUDA
#include <cuda_runtime.h>

#include "cc/tensorflow/xla/gpu_scratch.h"
#endif

namespace vision_ops {

// These two match classes in build_support/kernel_library.py.

struct Buffer {
  const char* name;
  void* data;
  DType dtype;
  int rank;
  int64_t dims[8];
};

struct Request {
  const char* function;
  // The options, operands and results. An option is in the host's memory, as
  // float64 numbers or a C string.
  const Buffer* buffers;
  int option_count, operand_count, result_count;
  // Without this, each scratch buffer is allocated alone, for the sanitizers.
  char* arena;
  int64_t arena_bytes;
  bool deterministic;
  // Reverses the emulator's order of threads, or changes the CPU's count.
  bool alternate_schedule;
  int emulated_architecture;
};

namespace {

template <class Body>
const char* CatchError(const Body& body) {
  static thread_local std::string message;
  try {
    body();
    return "";
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

AttrValue ConvertOption(const Tensor& option, const AttrDef& attr) {
  if (std::holds_alternative<std::string>(attr.value))
    return std::string(static_cast<const char*>(option.data));
  const auto* data = static_cast<const double*>(option.data);
  RealList values(data, data + option.shape.elements());
  if (attr.is_pair && values.size() == 1) values.push_back(data[0]);
  if (std::holds_alternative<bool>(attr.value)) return values.at(0) != 0;
  if (std::holds_alternative<int64_t>(attr.value)) return int64_t(values.at(0));
  if (std::holds_alternative<double>(attr.value)) return values.at(0);
  if (std::holds_alternative<RealList>(attr.value)) return values;
  return IntList(values.begin(), values.end());
}

// A request for a function's op, or with the option `wrt` its gradient op.
struct ParsedRequest {
  explicit ParsedRequest(const Request& request) {
    auto read_tensors = [next = request.buffers](int count) mutable {
      std::vector<Tensor> tensors;
      for (; count > 0; --count, ++next) {
        const Shape shape(Offsets(next->dims, next->dims + next->rank));
        tensors.push_back({next->name, shape, next->dtype, next->data});
      }
      return tensors;
    };
    const Call options{attrs, read_tensors(request.option_count)};
    operands = read_tensors(request.operand_count);
    results = read_tensors(request.result_count);
    for (const Op& each : GetRegisteredOps()) {
      if (each.definition().function == request.function &&
          each.is_gradient() == (options.GetOptional("wrt") != nullptr))
        op = &each;
    }
    Require(op != nullptr, "no operator is named ", request.function);
    attrs = op->ReadAttrs([&](const AttrDef& attr) {
      if (const Tensor* option = options.GetOptional(attr.name))
        return ConvertOption(*option, attr);
      Require(attr.has_default, "`", attr.name, "` is missing");
      return attr.value;
    });
    for (const Tensor& option : options.inputs) {
      Require(attrs.Has(option.name) || IsReadOnHost(op->GetRole(option.name)),
              request.function, " has no option ", option.name);
    }
    for (const Tensor& operand : operands) {
      // The operand that lists the sizes of padded inputs has no name.
      if (operand.name.empty() || !IsReadOnHost(op->GetRole(operand.name)))
        continue;
      const auto* data = static_cast<const int64_t*>(operand.data);
      attrs.Add(operand.name, IntList(data, data + operand.shape.elements()));
    }
  }

  const Op* op = nullptr;
  Attrs attrs;
  std::vector<Tensor> operands, results;
};

// Allocated memory starts with this in each byte, which is NaN in every type.
constexpr int kFillByte = 0xff;
using Memory = std::shared_ptr<void>;

#ifdef VISION_OPS_CUDA

Memory AllocateMemory(int64_t bytes) {
  void* data;
  cudaError_t status = cudaMalloc(&data, std::max<int64_t>(bytes, 1));
  if (status == cudaSuccess)
    status = cudaMemsetAsync(data, kFillByte, bytes, nullptr);
  Require(status == cudaSuccess, "allocating ", bytes,
          " bytes failed: ", cudaGetErrorString(status));
  return {data, cudaFree};
}

void CopyMemory(void* to, const void* from, int64_t bytes) {
  cuda::Transfer(to, from, bytes, {});
}

void RunRequest(const Request& request) {
#ifdef VISION_OPS_EMULATED
  emulation::mirrored = request.alternate_schedule;
  emulation::architecture = request.emulated_architecture;
#endif
  const auto [op, attrs, operands, results] = ParsedRequest(request);
  std::vector<Memory> scratch;
  ScratchArena arena(request.arena, request.arena_bytes);
  const auto allocate = [&](int64_t bytes) {
    void* data = arena(bytes);
    if (request.arena != nullptr) return data;
    return scratch.emplace_back(AllocateMemory(bytes)).get();
  };
  const cuda::Device device{nullptr, allocate, request.deterministic};
  MakeGpuCall(device).Run(*op, attrs, operands, results);
  // Checks the dry run that sizes XLA's scratch, unless the call is timed.
  if (request.arena != nullptr || operands.back().name.empty()) return;
  const int64_t measured =
      MeasureGpuScratch(*op, attrs, operands, results, device.deterministic);
  Require(measured == arena.used_bytes(), "the dry run measured ", measured,
          " bytes of scratch, but the call used ", arena.used_bytes());
}

#else

Memory AllocateMemory(int64_t bytes) {
  void* data = std::memset(new char[bytes], kFillByte, bytes);
  return std::shared_ptr<char[]>(static_cast<char*>(data));
}

void CopyMemory(void* to, const void* from, int64_t bytes) {
  std::memcpy(to, from, bytes);
}

void RunRequest(const Request& request) {
  const auto [op, attrs, operands, results] = ParsedRequest(request);
  std::vector<Memory> scratch;
  std::vector<std::future<void> > helpers;  // Their destructors wait.
  const cpu::ThreadPool pool(
      request.alternate_schedule ? 7 : 2, [&](auto task) {
        helpers.push_back(std::async(std::launch::async, std::move(task)));
      });
  CustomCall(pool, [&](int64_t bytes) {
    return scratch.emplace_back(AllocateMemory(bytes)).get();
  }).Run(*op, attrs, operands, results);
}

#endif

}  // namespace

// `results` has a buffer for each operand, and `count` returns how many are
// set.
VISION_OPS_EXPORT const char* InferResultShapes(const Request* request,
                                                Buffer* results, int* count) {
  return CatchError([&] {
    const ParsedRequest parsed(*request);
    const Call call{parsed.attrs, parsed.operands};
    *count = parsed.op->CountResults(call);
    for (const Shape& shape : parsed.op->InferResultShapes(call, *count)) {
      results->rank = shape.rank();
      std::copy(shape.dims().begin(), shape.dims().end(), results++->dims);
    }
  });
}

VISION_OPS_EXPORT const char* Launch(const Request* request) {
  return CatchError([&] { RunRequest(*request); });
}

// `data` is valid until `handle` is passed to Free.
VISION_OPS_EXPORT const char* Allocate(int64_t bytes, Memory** handle,
                                       void** data) {
  return CatchError(
      [&] { *data = (*handle = new Memory(AllocateMemory(bytes)))->get(); });
}

VISION_OPS_EXPORT const char* Free(Memory* handle) {
  return CatchError([&] { delete handle; });
}

VISION_OPS_EXPORT const char* Copy(void* to, const void* from, int64_t bytes) {
  return CatchError([&] { CopyMemory(to, from, bytes); });
}

}  // namespace vision_ops
