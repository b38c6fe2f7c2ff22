// The gradient of a few channels of one pixel, for any correlation.
#ifndef CC_KERNELS_CORRELATION_CUDA_DIRECT_GRADIENT_CUH_
#define CC_KERNELS_CORRELATION_CUDA_DIRECT_GRADIENT_CUH_

#include "cc/kernels/correlation/cuda/correlation.cuh"

namespace vision_ops::cuda {

// The displacements at which a position in `own` has a derivative.
template <class Compare>
__device__ Range GetPartnerDisplacements(const CorrelationAxis& axis,
                                         int position, int size, int sign) {
  const Range all{0, axis.displacements};
  if (!Compare::kZeroOutside) return all;
  return all & GetStepsInside(position + sign * axis.first, sign * axis.step,
                              {0, size});
}

// `channel` counts within `group`.
template <class Compare, int kSize, class T>
__device__ Pack<T, kSize> GatherGradient(const CorrelationOperands<T>& operands,
                                         int64_t n, int y, int x, int64_t group,
                                         int64_t channel) {
  channel += group * operands.depth;
  const int sign = operands.own_is_a ? 1 : -1;
  const auto own = LoadOrZero<kSize>(operands.own.At(n, y, x, channel), true);
  const Range rows = GetPartnerDisplacements<Compare>(
      operands.y, y, operands.own.height, sign);
  const Range partners =
      GetPartnerDisplacements<Compare>(operands.x, x, operands.own.width, sign);
  const Range starts{0, (operands.x.outputs - 1) * operands.x.stride + 1};
  const int other_step = sign * operands.x.step;
  const int start_step = operands.own_is_a ? 0 : other_step;

  AccumulatorType<T> sums[kSize] = {};
  for (int tap = 0; tap < operands.x.kernel; ++tap) {
    // Where a window starts that has the pair's pixel of `a` as this tap.
    const int start0 = x - (operands.own_is_a ? 0 : operands.x.first) -
                       operands.x.origin - tap;
    if (operands.own_is_a && !starts.contains(start0)) continue;
    const Range columns =
        operands.own_is_a
            ? partners
            : partners & GetStepsInside(start0, start_step, starts);
    if (columns.empty()) continue;
    for (int p = rows.begin; p < rows.end; ++p) {
      const int other_y = y + sign * operands.y.GetDisplacement(p);
      const int a_y = operands.own_is_a ? y : other_y;
      const Range outputs = operands.y.GetCoveringOutputs({a_y, a_y + 1});
      for (int i = outputs.begin; i < outputs.end; ++i) {
        int start = start0 + columns.begin * start_step;
        int other_x = x + sign * operands.x.GetDisplacement(columns.begin);
        const T* other = operands.other.At(n, other_y, other_x, channel);
        const T* grad = operands.volume.At(n, i, 0, group) +
                        (p * operands.x.displacements + columns.begin) *
                            operands.displacement_stride;
#pragma unroll 4
        for (int left = columns.size(); left > 0; --left) {
          int j = start;
          const bool exists = operands.x_stride.DivMod(j) == 0;
          const bool inside = Compare::kZeroOutside ||
                              (IsWithin(other_y, operands.own.height) &&
                               IsWithin(other_x, operands.own.width));
          const auto partner = LoadOrZero<kSize>(other, exists && inside);
          const AccumulatorType<T> weight =
              LoadOrZero<1>(grad + j * operands.volume.pixel_stride, exists)[0];
#pragma unroll
          for (int c = 0; c < kSize; ++c) {
            sums[c] = fma(weight, Compare::Differentiate(own[c], partner[c]),
                          sums[c]);
          }
          start += start_step;
          other_x += other_step;
          other += other_step * operands.other.pixel_stride;
          grad += operands.displacement_stride;
        }
      }
    }
  }
  Pack<T, kSize> gradient;
#pragma unroll
  for (int c = 0; c < kSize; ++c) gradient.at[c] = T(sums[c] * operands.scale);
  return gradient;
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_CORRELATION_CUDA_DIRECT_GRADIENT_CUH_
