// The sampling operators in terms of the engine's passes.
#include "cc/kernels/sampling/sampling.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/sampling/cpu/sampler.h"

namespace vision_ops::cpu {
namespace {

// Divides `values` by `total`, or clears them if that is 0.
template <class T>
void Normalize(T* values, int64_t count, T total) {
  if (total == 0) return void(std::fill_n(values, count, T{0}));
  for (int64_t i = 0; i < count; ++i) values[i] /= total;
}

// A `gradient` of 0 masks a NaN in `values`.
template <class T>
T ComputeMaskedDotProduct(const T* gradient, const T* values, int64_t count) {
  constexpr int kLaneCount = 8;  // Independent sums, which vectorize.
  T sums[kLaneCount] = {};
  const auto add = [&](int64_t first, int64_t lane_count) {
    for (int64_t k = 0; k < lane_count; ++k) {
      const T factor = gradient[first + k],
              product = factor * values[first + k];
      sums[k] += factor == 0 ? T{0} : product;
    }
  };
  int64_t i = 0;
  for (; i + kLaneCount <= count; i += kLaneCount) add(i, kLaneCount);
  add(i, count - i);
  return std::accumulate(sums, sums + kLaneCount, T{0});
}

// The two functions below scatter a channel of ones after the values, whose sum
// is the total weight of each pixel.

template <class T>
void SplatNormalized(const Sampler<T>& sampler, const Image& values,
                     const Image& result) {
  const int64_t channels = result.channels;
  sampler.Scatter(
      {values, true}, [&](int64_t n, Range pixels, T* sums, int64_t pitch) {
        for (T* sum = sums; sum < sums + pixels.size() * pitch; sum += pitch)
          Normalize(sum, channels, sum[channels]);
        CopyPixels(ViewInterleaved(sums, pitch), result.At(n, 0, pixels.begin),
                   pixels.size(), channels);
      });
}

// Returns the gradient of the scattered sums, given `grad`, that of their
// quotients. With `includes_total`, its last channel is that of the total
// weight.
template <class T>
Image DifferentiateQuotients(const Sampler<T>& sampler, Image values,
                             const Image& grad, bool includes_total,
                             Scratch<T>& scratch) {
  const int64_t channels = grad.channels;
  const Image result = AllocateImage(
      {grad.batch, grad.height, grad.width, channels + includes_total},
      scratch);
  if (!includes_total) values.channels = 0;
  sampler.Scatter({values, true}, [&](int64_t n, Range pixels, const T* sum,
                                      int64_t pitch) {
    const Pixels to = result.At(n, 0, pixels.begin);
    CopyPixels(grad.At(n, 0, pixels.begin), to, pixels.size(), channels);
    T* gradient = static_cast<T*>(to.data);
    for (int64_t i = 0; i < pixels.size();
         ++i, sum += pitch, gradient += result.channels) {
      const T total = sum[values.channels];
      Normalize(gradient, channels, total);
      if (!includes_total) continue;
      gradient[channels] = -ComputeMaskedDotProduct(gradient, sum, channels);
      Normalize(gradient + channels, 1, total);
    }
  });
  return result;
}

}  // namespace

void Forward(const Sampling& problem, const Tensor& result,
             const ThreadPool& pool) {
  const ScopedKeepDenormals exact_copies;
  WithAccumulator(result.dtype, [&](auto zero) {
    Sampler<decltype(zero)>(problem, pool)
        .Gather(problem.ViewImage(problem.image), problem.ViewSamples(result),
                true);
  });
}

void Backward(const Sampling& problem, Gradient gradient, const Tensor& result,
              const ThreadPool& pool) {
  const PointValues grad{problem.ViewSamples(gradient.grad)};
  WithAccumulator(result.dtype, [&](auto zero) {
    const Sampler<decltype(zero)> sampler(problem, pool);
    if (gradient.wrt == 0)
      return sampler.Scatter(grad, problem.ViewImage(result));
    sampler.ComputePositionGradient(problem.ViewImage(problem.image), grad,
                                    result);
  });
}

void Forward(const Splat& problem, const Tensor& result,
             const ThreadPool& pool) {
  const Sampling& warp = problem.warp;
  const Image values = warp.ViewSamples(warp.image);
  WithAccumulator(result.dtype, [&](auto zero) {
    const Sampler<decltype(zero)> sampler(warp, pool, problem.weights);
    if (problem.normalize)
      return SplatNormalized(sampler, values, warp.ViewImage(result));
    sampler.Scatter({values}, warp.ViewImage(result));
  });
}

void Backward(const Splat& problem, Gradient gradient, const Tensor& result,
              const ThreadPool& pool) {
  const Sampling& warp = problem.warp;
  const Image values = warp.ViewSamples(warp.image);
  WithAccumulator(result.dtype, [&](auto zero) {
    const Sampler<decltype(zero)> sampler(warp, pool, problem.weights);
    Image grad = warp.ViewImage(gradient.grad);
    Scratch<decltype(zero)> scratch;
    if (problem.normalize)
      grad = DifferentiateQuotients(sampler, values, grad, gradient.wrt != 0,
                                    scratch);
    if (gradient.wrt == 0)
      return sampler.Gather(grad, warp.ViewSamples(result), false);
    sampler.ComputePositionGradient(
        grad, {values, problem.normalize}, result,
        problem.weights ? &gradient.joint_results.front() : nullptr);
  });
}

}  // namespace vision_ops::cpu
