// Copies between a tensor and a rectangular window of it, for any type.
#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"
#include "cc/kernels/common/window.h"

namespace vision_ops::cuda {
namespace {

// One axis for the runs themselves, and a tensor's others.
constexpr int kMaxAxes = 8;

// Sizes and strides count units, the widest that all of them allow.
struct StridedCopyParams {
  char *whole, *window;
  int64_t count;
  int rank;
  Divisor64 sizes[kMaxAxes];
  int64_t strides[kMaxAxes];
  bool is_read;
};

template <int kBytes>
__global__ void StridedCopyKernel(
    const __grid_constant__ StridedCopyParams params) {
  using Unit = Pack<uint8_t, kBytes>;
  ForEach(params.count, [&](int64_t index) {
    Unit* window_unit = reinterpret_cast<Unit*>(params.window) + index;
    Unit* whole_unit = reinterpret_cast<Unit*>(params.whole);
#pragma unroll 1
    for (int axis = 0; axis < params.rank; ++axis) {
      whole_unit += params.sizes[axis].DivMod(index) * params.strides[axis];
    }
    *(params.is_read ? window_unit : whole_unit) =
        *(params.is_read ? whole_unit : window_unit);
  });
}

void CopyWindow(const Tensor& whole, const Offsets& offsets,
                const Tensor& window, bool is_read, const Device& device) {
  if (window.bytes() == 0) return;
  const WindowRuns runs(whole, offsets, window);
  Require(runs.axes.size() < kMaxAxes, "on a GPU a window has at most ",
          kMaxAxes, " axes, got ", window.shape);
  StridedCopyParams params{static_cast<char*>(whole.data) + runs.start,
                           static_cast<char*>(window.data)};
  int64_t bits = 16 | runs.length | reinterpret_cast<intptr_t>(params.whole) |
                 reinterpret_cast<intptr_t>(params.window);
  for (const auto& axis : runs.axes) bits |= axis.stride;
  const int64_t unit = bits & -bits;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    params.sizes[params.rank] = Divisor64(size);
    params.strides[params.rank++] = stride / unit;
  };
  add_axis(runs.length / unit, unit);
  for (const auto& axis : runs.axes) add_axis(axis.size, axis.stride);
  params.count = window.bytes() / unit;
  params.is_read = is_read;
  void (*const kernels[])(StridedCopyParams) = {
      StridedCopyKernel<1>, StridedCopyKernel<2>, StridedCopyKernel<4>,
      StridedCopyKernel<8>, StridedCopyKernel<16>};
  Launch(kernels[__builtin_ctzll(unit)], MakeGrid(params.count), params,
         device);
}

}  // namespace

void ReadWindow(const Tensor& whole, const Offsets& offsets,
                const Tensor& window, const Device& device) {
  CopyWindow(whole, offsets, window, true, device);
}

void PadWindow(const Tensor& window, const Offsets& offsets,
               const Tensor& whole, const Device& device) {
  Clear(whole, device);
  CopyWindow(whole, offsets, window, false, device);
}

}  // namespace vision_ops::cuda
