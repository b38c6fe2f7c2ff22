// Applies the taps of a square window of pixels to a pack of channels: one
// element, or 16 bytes where the tensors allow it.
//
// A pixel with weight 0 is not read, since it may be NaN or outside the image.
#ifndef CC_KERNELS_COMMON_CUDA_INTERPOLATION_CUH_
#define CC_KERNELS_COMMON_CUDA_INTERPOLATION_CUH_

#include "cc/kernels/common/cuda/access.cuh"
#include "cc/kernels/common/point_taps.h"

namespace vision_ops::cuda {

template <class T, class S, int kSize>
__device__ void StoreSums(T* target, const S (&sums)[kSize]) {
  Pack<T, kSize> pack;
#pragma unroll
  for (int i = 0; i < kSize; ++i) pack.at[i] = T(sums[i]);
  StorePack(target, pack);
}

// Keeps every bit, which arithmetic would not do for NaN or -0.
template <int kSize, class T>
__device__ void CopyPack(const T* source, OutputType<T>* target) {
  if constexpr (std::is_same_v<T, OutputType<T>>) {
    StorePack(target, LoadPack<kSize>(source));
  } else {
    *target = *source;
  }
}

// `values[index]`, without moving `values` out of registers. It is 0 for an
// `index` out of range.
template <class S, int kCount>
__device__ S Select(const S (&values)[kCount], int index) {
  S selected = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) selected = i == index ? values[i] : selected;
  return selected;
}

// A product in which a `weight` of 0 cancels NaN and infinity.
template <class S>
__device__ S Weigh(S weight, S value) {
  return weight == 0 ? 0 : weight * value;
}
template <class S>
__device__ void AddWeighted(S weight, S value, S& sum) {
  if (weight != 0) sum = fma(weight, value, sum);
}

template <class S, int kTaps>
__device__ bool HasWeight(const PointTaps<S, kTaps>& taps) {
  bool has_weight = false;
#pragma unroll
  for (const S weight : taps.weight) has_weight |= weight != 0;
  return has_weight;
}

// One pack of channels of each pixel of a window.
template <class T, class Index>
struct Window {
  constexpr T* GetPixel(int y, int x) const {
    return data + (corner + y * row_stride + x * pixel_stride);
  }

  T* data;
  Index corner, row_stride, pixel_stride;
};

// A number for each pixel of a window, row by row.
template <class S, int kTaps>
struct TapValues {
  static constexpr int kCount = kTaps * kTaps;

  S at[kCount];
};

// The outer product of the axes' weights.
template <class S, int kTaps>
__device__ TapValues<S, kTaps> MultiplyAxes(const S (&down)[kTaps],
                                            const S (&across)[kTaps]) {
  TapValues<S, kTaps> weights;
#pragma unroll
  for (int i = 0; i < weights.kCount; ++i)
    weights.at[i] = down[i / kTaps] * across[i % kTaps];
  return weights;
}

// `scale` need not be finite.
template <class S, int kTaps>
__device__ TapValues<S, kTaps> ScaleWeights(TapValues<S, kTaps> weights,
                                            S scale) {
#pragma unroll
  for (S& weight : weights.at) weight = Weigh(weight, scale);
  return weights;
}

// Adds the weighted sum of the window's pixels.
template <class T, class Index, class S, int kTaps, int kSize>
__device__ void AddWindow(const Window<T, Index>& window,
                          const TapValues<S, kTaps>& weights,
                          S (&sums)[kSize]) {
  Pack<T, kSize> pixels[kTaps * kTaps];
#pragma unroll
  for (int i = 0; i < weights.kCount; ++i) {
    pixels[i] = LoadOrZero<kSize>(window.GetPixel(i / kTaps, i % kTaps),
                                  weights.at[i] != 0);
  }
#pragma unroll
  for (int i = 0; i < weights.kCount; ++i)
    AddScaled(weights.at[i], pixels[i], sums);
}

// Adds the dot product of `factors` with each pixel that has a weight or a
// derivative. A factor of 0 adds nothing, even beside a NaN pixel.
template <class T, class Index, class U, class S, int kTaps, int kSize>
__device__ void AddDotProducts(const Window<T, Index>& window,
                               const PointTaps<S, kTaps>& y,
                               const PointTaps<S, kTaps>& x,
                               const Pack<U, kSize>& factors,
                               TapValues<S, kTaps>& dots) {
  const auto is_used = [](const PointTaps<S, kTaps>& taps, int i) {
    return (taps.weight[i] != 0) | (taps.derivative[i] != 0);
  };
  Pack<T, kSize> pixels[kTaps * kTaps];
#pragma unroll
  for (int i = 0; i < dots.kCount; ++i) {
    pixels[i] =
        LoadOrZero<kSize>(window.GetPixel(i / kTaps, i % kTaps),
                          is_used(y, i / kTaps) & is_used(x, i % kTaps));
  }
#pragma unroll
  for (int c = 0; c < kSize; ++c) {
#pragma unroll
    for (int i = 0; i < dots.kCount; ++i)
      AddWeighted(factors[c], pixels[i][c], dots.at[i]);
  }
}

// An interpolated value, and its derivatives by the position.
template <class S>
struct Interpolant {
  S value, by_x, by_y;
};

template <class S, int kTaps>
__device__ Interpolant<S> Interpolate(const TapValues<S, kTaps>& values,
                                      const PointTaps<S, kTaps>& y,
                                      const PointTaps<S, kTaps>& x) {
  Interpolant<S> result{};
#pragma unroll
  for (int i = 0; i < kTaps; ++i) {
    S row = 0, row_by_x = 0;
#pragma unroll
    for (int j = 0; j < kTaps; ++j) {
      AddWeighted(x.weight[j], values.at[i * kTaps + j], row);
      AddWeighted(x.derivative[j], values.at[i * kTaps + j], row_by_x);
    }
    AddWeighted(y.weight[i], row, result.value);
    AddWeighted(y.weight[i], row_by_x, result.by_x);
    AddWeighted(y.derivative[i], row, result.by_y);
  }
  return result;
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_INTERPOLATION_CUH_
