// The operands and the two comparisons of the correlation kernels.
#ifndef CC_KERNELS_CORRELATION_CUDA_CORRELATION_CUH_
#define CC_KERNELS_CORRELATION_CUDA_CORRELATION_CUH_

#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"
#include "cc/kernels/correlation/correlation.h"

namespace vision_ops::cuda {

// One pass over a problem. Forward, `own` is `a` and `volume` the result.
// Backward, `volume` is the upstream gradient and `result` that of `own`.
struct CorrelationPass {
  const Correlation& problem;
  bool own_is_a;
  const Tensor& volume;
  const Tensor& result;
};

template <class T>
struct CorrelationOperands {
  explicit CorrelationOperands(const CorrelationPass& pass)
      : CorrelationOperands(pass, pass.problem,
                            Volume(pass.problem, pass.volume)) {}

  // Whether the volume has an entry for each pixel, without windows.
  bool IsPerPixel() const {
    return std::max({y.kernel, x.kernel, y.stride, x.stride}) == 1;
  }

  ImageView<T> own, other, result, volume;
  int64_t displacement_stride;
  CorrelationAxis y, x;
  Divisor x_stride;
  int64_t batch, groups;
  int64_t depth;  // The channels of a group.
  AccumulatorType<T> scale;
  bool own_is_a;
  bool packed;  // Whether channels can be read and written 16 bytes at a time.

 private:
  CorrelationOperands(const CorrelationPass& pass, const Correlation& c,
                      const Volume& costs)
      : own(Image(c.size, c.layout, pass.own_is_a ? c.a : c.b)),
        other(Image(c.size, c.layout, pass.own_is_a ? c.b : c.a)),
        result(Image(c.size, c.layout, pass.result)),
        volume(costs.image),
        displacement_stride(costs.displacement_stride),
        y(c.y),
        x(c.x),
        x_stride(c.x.stride),
        batch(c.size.batch),
        groups(c.groups),
        depth(c.size.channels / c.groups),
        scale(c.GetScale()),
        own_is_a(pass.own_is_a),
        packed(IsPacked(Image(c.size, c.layout, c.a), depth) &&
               IsPacked(Image(c.size, c.layout, c.b), depth) &&
               IsPacked(Image(c.size, c.layout, pass.result), depth)) {}
};

// Both comparisons are symmetric, so one derivative serves either input.
struct Product {
  static constexpr bool kZeroOutside = true;
  template <class S>
  __device__ static void Add(S own, S other, S& sum) {
    sum = fma(own, other, sum);
  }
  template <class S>
  __device__ static S Differentiate(S, S other) {
    return other;
  }
};

struct AbsoluteDifference {
  static constexpr bool kZeroOutside = false;
  template <class S>
  __device__ static void Add(S own, S other, S& sum) {
    sum += fabs(own - other);
  }
  template <class S>
  __device__ static S Differentiate(S own, S other) {
    return own > other ? S{1} : own < other ? S{-1} : S{0};
  }
};

// Calls `body` with the pass's operands and its comparison.
template <class Body>
void WithOperands(const CorrelationPass& pass, const Body& body) {
  WithType(pass.result.dtype, [&](auto element) {
    const CorrelationOperands<decltype(element)> operands(pass);
    pass.problem.multiply ? body(operands, Product{})
                          : body(operands, AbsoluteDifference{});
  });
}

// The specialised implementations, which return false for a problem that does
// not suit them.
bool ForwardWithSeparableWindows(const CorrelationPass& pass,
                                 const Device& device);
bool BackwardWithSeparableWindows(const CorrelationPass& pass,
                                  const Device& device);
bool ForwardOnTensorCores(const CorrelationPass& pass, const Device& device);
bool BackwardOnTensorCores(const CorrelationPass& pass, const Device& device);
bool ForwardInSimtTiles(const CorrelationPass& pass, const Device& device);
bool BackwardInSimtTiles(const CorrelationPass& pass, const Device& device);

// These accept every problem.
void ForwardDirectly(const CorrelationPass& pass, const Device& device);
void BackwardDirectly(const CorrelationPass& pass, const Device& device);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_CORRELATION_CUDA_CORRELATION_CUH_
