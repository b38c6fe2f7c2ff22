#include <numeric>

#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"
#include "cc/kernels/correlation/cuda/window_sum.cuh"

namespace vision_ops::cuda {
namespace {

// The neighbouring sums that a thread computes, which share their loads.
constexpr int kSums = 8;

struct WindowSumParams {
  struct Axis {
    Divisor64 size;
    int64_t source_stride, target_stride;
    bool is_summed;
  };

  const void* source;
  void* target;
  CorrelationAxis windows;
  bool is_transposed;
  double scale;
  float float_scale;
  int source_size, target_size;  // Along the summed axis.
  int64_t source_stride, target_stride;
  int64_t thread_count;
  Axis axes[VolumeView::kAxisCount];  // From the fastest in `target`.
};

template <class From, class To>
__global__ void WindowSumKernel(
    const __grid_constant__ WindowSumParams params) {
  using S = AccumulatorType<From>;
  ForEach(params.thread_count, [&](int64_t index) {
    const From* source = static_cast<const From*>(params.source);
    To* target = static_cast<To*>(params.target);
    int first = 0;
#pragma unroll
    for (const auto& axis : params.axes) {
      const int64_t i = axis.size.DivMod(index);
      source += i * axis.source_stride, target += i * axis.target_stride;
      if (axis.is_summed) first = i * kSums;
    }
    const auto get_terms = [&](Range range) {
      return (params.is_transposed ? params.windows.GetCoveringOutputs(range)
                                   : params.windows.GetPositionRange(range)) &
             Range{0, params.source_size};
    };
    int begins[kSums], counts[kSums];
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      const Range terms = get_terms({first + i, first + i + 1});
      begins[i] = std::min<int64_t>(terms.begin, params.source_size);
      counts[i] = terms.size();
    }
    const Range all_terms = get_terms({first, first + kSums});
    S sums[kSums] = {};
    const int end = begins[0] + all_terms.size();
    source += begins[0] * params.source_stride;
#pragma unroll 4
    for (int term = begins[0]; term < end; ++term) {
      const S value = S(*source);
      source += params.source_stride;
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        if (IsWithin(term - begins[i], counts[i])) sums[i] += value;
      }
    }
    const S scale = sizeof(S) == 4 ? params.float_scale : S(params.scale);
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      if (first + i < params.target_size) *target = To(sums[i] * scale);
      target += params.target_stride;
    }
  });
}

}  // namespace

void SumWindows(const CorrelationAxis& windows, VolumeView::Axis axis,
                bool is_transposed, double scale, const VolumeView& source,
                const VolumeView& target, const Device& device) {
  WindowSumParams params{source.data,
                         target.data,
                         windows,
                         is_transposed,
                         scale,
                         float(scale),
                         int(source.sizes[axis]),
                         int(target.sizes[axis]),
                         source.strides[axis],
                         target.strides[axis],
                         1};
  std::array<int, VolumeView::kAxisCount> order;
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int i, int j) {
    return target.strides[i] < target.strides[j];
  });
  WindowSumParams::Axis* next = params.axes;
  for (int i : order) {
    const int step = i == axis ? kSums : 1;
    const int64_t size = CeilDiv(target.sizes[i], step);
    *next++ = {Divisor64(size), i == axis ? 0 : source.strides[i],
               step * target.strides[i], i == axis};
    params.thread_count *= size;
  }
  WithType(is_transposed ? source.dtype : target.dtype, [&](auto element) {
    using T = decltype(element);
    Launch(is_transposed ? WindowSumKernel<T, AccumulatorType<T>>
                         : WindowSumKernel<AccumulatorType<T>, T>,
           MakeGrid(params.thread_count), params, device);
  });
}

}  // namespace vision_ops::cuda
