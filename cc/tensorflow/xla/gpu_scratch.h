// Scratch memory for a GPU call from one buffer, whose size is measured before
// the call runs. It includes no framework header.
#ifndef CC_TENSORFLOW_XLA_GPU_SCRATCH_H_
#define CC_TENSORFLOW_XLA_GPU_SCRATCH_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/common/cuda/device.h"
#include "cc/tensorflow/xla/custom_call.h"

namespace vision_ops {

// A bump allocator for cuda::Device::allocate.
class ScratchArena {
 public:
  static constexpr int64_t kAlignment = 256;

  ScratchArena(void* data, int64_t capacity)
      : address_(reinterpret_cast<uintptr_t>(data)), capacity_(capacity) {}

  // Returns null past the capacity.
  void* operator()(int64_t bytes) {
    const int64_t offset = used_bytes_;
    used_bytes_ += RoundUp(bytes, kAlignment);
    if (used_bytes_ > capacity_) return nullptr;
    return reinterpret_cast<void*>(address_ + offset);
  }

  int64_t used_bytes() const { return used_bytes_; }

 private:
  uintptr_t address_;
  int64_t capacity_;
  int64_t used_bytes_ = 0;
};

inline CustomCall<cuda::Device> MakeGpuCall(const cuda::Device& device) {
  return {device,
          [&device](int64_t bytes) { return cuda::Allocate(bytes, device); }};
}

// The capacity that a ScratchArena needs for a call with static shapes, whose
// `attrs` hold every input that the host reads. It queues no work, and uses
// only the alignment of the tensors' addresses.
inline int64_t MeasureGpuScratch(const Op& op, const Attrs& attrs,
                                 std::vector<Tensor> operands,
                                 std::vector<Tensor> results,
                                 bool deterministic) {
  // Not null, which marks an absent buffer, but in the unmapped first page.
  const auto make_placeholder = [](const void* data) {
    constexpr uintptr_t kAlignment = ScratchArena::kAlignment;
    return reinterpret_cast<void*>(
        kAlignment + reinterpret_cast<uintptr_t>(data) % kAlignment);
  };
  for (Tensor& operand : operands)
    operand.data = make_placeholder(operand.data);
  for (Tensor& result : results) result.data = make_placeholder(result.data);
  ScratchArena arena(make_placeholder(nullptr), INT64_MAX);
  cuda::Device device{nullptr, std::ref(arena), deterministic};
  device.dry_run = true;
  MakeGpuCall(device).Run(op, attrs, std::move(operands), results);
  return arena.used_bytes();
}

}  // namespace vision_ops

#endif  // CC_TENSORFLOW_XLA_GPU_SCRATCH_H_
