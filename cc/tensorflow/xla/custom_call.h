// The one custom call through which XLA runs every op, on any device. It
// includes no framework header.
//
// Its attributes are `op`, the op's name; `input_counts`, the number of tensors
// of each declared input; and `attrs`, a dictionary of the op's attributes. The
// last also holds the values of those inputs that the host reads, if they were
// known at compile time.
//
// With static shapes the operands are the op's inputs, and the results are its
// outputs. Where a size depends on data, XLA holds tensors padded to a bound.
// An extra operand then lists the true sizes of all inputs as int32, and an
// extra result returns those of the outputs.
//
// On a GPU, a call that never reads from the device goes to kCapturableCall,
// which XLA may record in a command buffer. That forbids allocations, so an
// extra result holds its scratch, whose size depends on one more attribute,
// `deterministic`.
#ifndef CC_TENSORFLOW_XLA_CUSTOM_CALL_H_
#define CC_TENSORFLOW_XLA_CUSTOM_CALL_H_

#include <cstdint>
#include <functional>
#include <list>
#include <utility>
#include <vector>

#include "cc/core/integer.h"
#include "cc/core/op.h"

namespace vision_ops {

inline constexpr char kCustomCall[] = "vision_ops";
inline constexpr char kCapturableCall[] = "vision_ops_capturable";

// In addition to what Op::Run needs, a device has Transfer, which copies to or
// from the host.
template <class Device>
class CustomCall {
 public:
  // `allocate` returns device memory that outlives this call.
  CustomCall(const Device& device, std::function<void*(int64_t)> allocate)
      : device_(device), allocate_(std::move(allocate)) {}

  // The operands that are inputs have their names, and the list of sizes none.
  void Run(const Op& op, const Attrs& attrs, std::vector<Tensor> operands,
           const std::vector<Tensor>& results) {
    const bool padded = operands.back().name.empty();
    Call call{attrs, std::move(operands)};
    if (padded) UnpadInputs(call);
    for (Tensor& input : call.inputs) {
      if (!IsReadOnHost(op.GetRole(input.name))) continue;
      auto& values = host_values_.emplace_back(
          attrs.Has(input.name) ? attrs.GetIntList(input.name)
                                : CopyToHost(input));
      input = {input.name, input.shape, DType::kI64, values.data()};
    }
    const ValidatedCall validated = op.Validate(call, results.size() - padded);
    std::vector<Tensor> outputs;
    std::vector<int32_t> sizes;
    for (const Shape& shape : validated.result_shapes) {
      outputs.push_back(MakeUnpadded(results[outputs.size()], shape));
      sizes.insert(sizes.end(), shape.dims().begin(), shape.dims().end());
    }
    if (padded)
      Transfer(results.back().data, sizes.data(), results.back().bytes(),
               device_);
    op.Run(call, *validated.problem, outputs, device_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].data != results[i].data)
        PadWindow(outputs[i], {}, results[i], device_);
    }
  }

 private:
  std::vector<int64_t> CopyToHost(const Tensor& integers) const {
    std::vector<int64_t> raw(integers.shape.elements()), values(raw.size());
    Transfer(raw.data(), integers.data, integers.bytes(), device_);
    const Tensor copy{integers.name, {}, integers.dtype, raw.data()};
    for (size_t i = 0; i < raw.size(); ++i) values[i] = copy.GetInt(i);
    return values;
  }

  // Returns a tensor of the true `shape` of `padded`. It aliases `padded` if
  // only the first axis has padding, and is otherwise uninitialized.
  Tensor MakeUnpadded(const Tensor& padded, Shape shape) const {
    Tensor unpadded{padded.name, std::move(shape), padded.dtype, padded.data};
    bool aliases = true;
    for (int axis = 0; axis < padded.shape.rank(); ++axis) {
      Require(Range{0, padded.shape[axis] + 1}.contains(unpadded.shape[axis]),
              "`", padded.name, "` has shape ", unpadded.shape,
              ", beyond XLA's bound ", padded.shape);
      aliases &= axis == 0 || unpadded.shape[axis] == padded.shape[axis];
    }
    if (!aliases) unpadded.data = allocate_(unpadded.bytes());
    return unpadded;
  }

  // Removes the last of `call.inputs`, which lists the true sizes of the
  // others.
  void UnpadInputs(Call& call) const {
    const std::vector<int64_t> sizes = CopyToHost(call.inputs.back());
    call.inputs.pop_back();
    auto next = sizes.begin();
    for (Tensor& input : call.inputs) {
      const Tensor padded = input;
      input = MakeUnpadded(padded,
                           Shape(Offsets(next, next + padded.shape.rank())));
      next += padded.shape.rank();
      if (input.data != padded.data) ReadWindow(padded, {}, input, device_);
    }
  }

  const Device& device_;
  const std::function<void*(int64_t)> allocate_;
  std::list<std::vector<int64_t>> host_values_;
};

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_XLA_CUSTOM_CALL_H_
