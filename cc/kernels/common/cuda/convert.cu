#include "cc/kernels/common/cuda/convert.cuh"
#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"

namespace vision_ops::cuda {
namespace {

constexpr int kVectorSize = 4;

template <class From, class To>
struct ConvertParams {
  const From* source;
  To* target;
  int64_t count;
  bool is_aligned;  // For vectors, in both tensors.
};

template <class From, class To, bool kAdds>
__global__ void ConvertKernel(
    const __grid_constant__ ConvertParams<From, To> params) {
  const auto convert = [&](auto size, int64_t index) {
    const auto values = LoadOrZero<size>(params.source + index, true);
    auto results = LoadOrZero<size>(params.target + index, kAdds);
#pragma unroll
    for (int i = 0; i < size; ++i) {
      results.at[i] = To(kAdds ? results[i] + values[i] : values[i]);
    }
    StorePack(params.target + index, results);
  };
  ForEach(CeilDiv(params.count, kVectorSize), [&](int64_t vector) {
    const Range range =
        (Range{0, kVectorSize} + vector * kVectorSize) & Range{0, params.count};
    if (params.is_aligned && range.size() == kVectorSize) {
      return convert(std::integral_constant<int, kVectorSize>(), range.begin);
    }
    for (int64_t i = range.begin; i < range.end; ++i) {
      convert(std::integral_constant<int, 1>(), i);
    }
  });
}

template <class From, class To, bool kAdds = false>
void LaunchConvert(const Tensor& source, const Tensor& target,
                   const Device& device) {
  const int64_t count = source.shape.elements();
  const bool is_aligned =
      reinterpret_cast<uintptr_t>(source.data) % (kVectorSize * sizeof(From)) ==
          0 &&
      reinterpret_cast<uintptr_t>(target.data) % (kVectorSize * sizeof(To)) ==
          0;
  Launch(ConvertKernel<From, To, kAdds>, MakeGrid(CeilDiv(count, kVectorSize)),
         {static_cast<const From*>(source.data), static_cast<To*>(target.data),
          count, is_aligned},
         device);
}

}  // namespace

Tensor GetAccumulatorTensor(const Tensor& tensor, const Device& device) {
  if (tensor.dtype == GetAccumulatorType(tensor.dtype)) return tensor;
  return {tensor.name, tensor.shape, DType::kF32,
          AllocateScratch<float>(tensor.shape.elements(), device)};
}

void Widen(const Tensor& source, const Tensor& accumulator,
           const Device& device) {
  WithHalfType(source.dtype, [&](auto element) {
    LaunchConvert<decltype(element), float>(source, accumulator, device);
  });
}

void Narrow(const Tensor& accumulator, const Tensor& target,
            const Device& device) {
  WithHalfType(target.dtype, [&](auto element) {
    LaunchConvert<float, decltype(element)>(accumulator, target, device);
  });
}

void Accumulate(const Tensor& source, const Tensor& accumulator,
                const Device& device) {
  source.dtype == DType::kF64
      ? LaunchConvert<double, double, true>(source, accumulator, device)
      : LaunchConvert<float, float, true>(source, accumulator, device);
}

}  // namespace vision_ops::cuda
