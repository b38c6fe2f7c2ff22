// The correlation kernels that accept every problem. They read through the L1
// cache, with neighbouring threads on neighbouring groups.
#include "cc/kernels/correlation/cuda/direct_gradient.cuh"

namespace vision_ops::cuda {
namespace {

// The displacements along x that share one load of `a`.
constexpr int kDisplacementsPerLoad = 8;

// The taps of a window at `start` that are not 0 at some displacements.
template <class Compare>
__device__ Range GetNonZeroTaps(const CorrelationAxis& axis, int start, Range p,
                                int size) {
  const Range window{start, start + axis.kernel}, image{0, size};
  const Range in_a = window & image,
              in_b = window & axis.GetPartnerRange(image, p, false);
  return Compare::kZeroOutside ? in_a & in_b : in_a | in_b;
}

template <class T>
constexpr int64_t CountVolumeRows(const CorrelationOperands<T>& operands) {
  return operands.batch * operands.y.outputs * operands.y.displacements *
         operands.x.outputs * operands.groups;
}

// A thread has one row of displacements of one output pixel and group.
template <class T, class Compare, int kSize>
__global__ void CorrelationForwardDirectKernel(
    const __grid_constant__ CorrelationOperands<T> operands) {
  ForEach(CountVolumeRows(operands), [&](int64_t n) {
    const int64_t group = DivMod(n, operands.groups);
    const int j = DivMod(n, operands.x.outputs),
              p = DivMod(n, operands.y.displacements);
    const int i = DivMod(n, operands.y.outputs);
    const int height = operands.own.height, width = operands.own.width;
    const int top = operands.y.GetPositionRange({i, i + 1}).begin;
    const int left = operands.x.GetPositionRange({j, j + 1}).begin;
    const int dy = operands.y.GetDisplacement(p), step = operands.x.step;
    const int count = operands.x.displacements;
    const Range rows =
        GetNonZeroTaps<Compare>(operands.y, top, {p, p + 1}, height);
    const Range columns =
        GetNonZeroTaps<Compare>(operands.x, left, {0, count}, width);
    const int64_t b_step = step * operands.other.pixel_stride;
    T* result = operands.volume.At(n, i, j, group) +
                p * count * operands.displacement_stride;

    for (int first = 0; first < count; first += kDisplacementsPerLoad) {
      const int dx = operands.x.GetDisplacement(first);
      AccumulatorType<T> sums[kDisplacementsPerLoad] = {};
      for (int y = rows.begin; y < rows.end; ++y) {
        for (int x = columns.begin; x < columns.end; ++x) {
          const bool in_a = IsWithin(y, height) && IsWithin(x, width);
          const int b_width = IsWithin(y + dy, height) ? width : 0;
          const T* a = operands.own.At(n, y, x, group * operands.depth);
          const T* b =
              operands.other.At(n, y + dy, x + dx, group * operands.depth);
#pragma unroll 1
          for (int64_t remaining = operands.depth; remaining > 0;
               remaining -= kSize) {
            const auto s = LoadOrZero<kSize>(a, in_a);
#pragma unroll
            for (int q = 0; q < kDisplacementsPerLoad; ++q) {
              const auto t = LoadOrZero<kSize>(
                  b + q * b_step, IsWithin(x + dx + q * step, b_width));
#pragma unroll
              for (int c = 0; c < kSize; ++c) {
                Compare::Add(s[c], t[c], sums[q]);
              }
            }
            a += kSize * operands.own.channel_stride;
            b += kSize * operands.own.channel_stride;
          }
        }
      }
#pragma unroll
      for (int q = 0; q < kDisplacementsPerLoad; ++q) {
        if (first + q < count) *result = T(sums[q] * operands.scale);
        result += operands.displacement_stride;
      }
    }
  });
}

template <class T>
constexpr int64_t CountElements(const CorrelationOperands<T>& operands) {
  return operands.batch * operands.own.batch_stride;
}

// A thread has one pack of the result, in the order of memory.
template <class T, class Compare, int kSize>
__global__ void CorrelationBackwardDirectKernel(
    const __grid_constant__ CorrelationOperands<T> operands) {
  ForEach(CountElements(operands) / kSize, [&](int64_t index) {
    const int64_t packs = operands.depth / kSize;
    const bool last = operands.own.channel_stride == 1;
    int64_t n = index;
    int64_t group = last ? DivMod(n, operands.groups * packs) : 0;
    const int x = DivMod(n, operands.own.width),
              y = DivMod(n, operands.own.height);
    if (!last) group = DivMod(n, operands.groups * packs);
    const int64_t channel = DivMod(group, packs) * kSize;
    reinterpret_cast<Pack<T, kSize>*>(operands.result.data)[index] =
        GatherGradient<Compare, kSize>(operands, n, y, x, group, channel);
  });
}

template <class T, class Compare>
void LaunchForward(const CorrelationOperands<T>& operands, Compare,
                   const Device& device) {
  Launch(operands.packed
             ? CorrelationForwardDirectKernel<T, Compare, kPackElements<T>>
             : CorrelationForwardDirectKernel<T, Compare, 1>,
         MakeGrid(CountVolumeRows(operands)), operands, device);
}

template <class T, class Compare>
void LaunchBackward(const CorrelationOperands<T>& operands, Compare,
                    const Device& device) {
  Launch(operands.packed
             ? CorrelationBackwardDirectKernel<T, Compare, kPackElements<T>>
             : CorrelationBackwardDirectKernel<T, Compare, 1>,
         MakeGrid(CountElements(operands) /
                  (operands.packed ? kPackElements<T> : 1)),
         operands, device);
}

}  // namespace

void ForwardDirectly(const CorrelationPass& pass, const Device& device) {
  WithOperands(pass, [&](const auto& operands, auto compare) {
    LaunchForward(operands, compare, device);
  });
}

void BackwardDirectly(const CorrelationPass& pass, const Device& device) {
  WithOperands(pass, [&](const auto& operands, auto compare) {
    LaunchBackward(operands, compare, device);
  });
}

}  // namespace vision_ops::cuda
