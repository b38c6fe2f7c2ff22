// `correlation`, `fast_xcor` and `stereo_correlation` as one problem: a cost
// volume over a grid of displacements.
#ifndef CC_KERNELS_CORRELATION_CORRELATION_H_
#define CC_KERNELS_CORRELATION_CORRELATION_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/image.h"
#include "cc/core/integer.h"
#include "cc/core/problem.h"

namespace vision_ops {

// Along one axis, output i and displacement p compare the `kernel` pixels of
// `a` from `origin + i * stride` on with those `first + p * step` further in
// `b`.
struct CorrelationAxis {
  int64_t outputs;
  int64_t origin;
  int64_t stride;
  int64_t kernel;
  int64_t displacements;
  int64_t first;
  int64_t step;

  constexpr int64_t GetDisplacement(int64_t p) const {
    return first + p * step;
  }
  // From the minimum to the maximum of the displacements with indices `p`.
  constexpr Range GetDisplacementRange(Range p) const {
    const int64_t a = GetDisplacement(p.begin), b = GetDisplacement(p.end - 1);
    return {std::min(a, b), std::max(a, b) + 1};
  }
  // The positions of the other input that displacements `p` pair with the
  // positions `own`, which are in `a` if `own_is_a` and otherwise in `b`.
  constexpr Range GetPartnerRange(Range own, Range p, bool own_is_a) const {
    const Range shifts = GetDisplacementRange(p);
    return own_is_a ? Range{own.begin + shifts.begin, own.end + shifts.end - 1}
                    : Range{own.begin - shifts.end + 1, own.end - shifts.begin};
  }
  // From the first to the last position in the windows of the outputs `i`.
  constexpr Range GetPositionRange(Range i) const {
    return {origin + i.begin * stride, origin + (i.end - 1) * stride + kernel};
  }
  // The outputs whose windows contain any of `positions`.
  constexpr Range GetCoveringOutputs(Range positions) const {
    return Range{CeilDiv(positions.begin - origin - kernel + 1, stride),
                 FloorDiv(positions.end - 1 - origin, stride) + 1} &
           Range{0, outputs};
  }
};

struct Correlation {
  const Tensor& a;
  const Tensor& b;
  Layout layout;
  ImageSize size;
  CorrelationAxis y, x;
  int64_t groups = 1;
  bool grouped = false;  // Whether the output has a group axis, even of 1.
  bool multiply = true;
  bool normalize = true;
  Shape output_shape;

  double GetScale() const {
    const int64_t terms = y.kernel * x.kernel * (size.channels / groups);
    return normalize ? 1.0 / terms : 1.0;
  }
};

// The output or its gradient. `image` has the groups as its channels and views
// the first displacement.
struct Volume {
  Volume(const Correlation& problem, const Tensor& tensor);

  Image image;
  int64_t displacement_stride;
};

Correlation DescribeCorrelation(const Call& call);
Correlation DescribeFastXCor(const Call& call);
Correlation DescribeStereoCorrelation(const Call& call);

namespace cpu {
void Forward(const Correlation&, const Tensor& result, const ThreadPool&);
void Backward(const Correlation&, Gradient, const Tensor& result,
              const ThreadPool&);
}  // namespace cpu

namespace cuda {
void Forward(const Correlation&, const Tensor& result, const Device&);
void Backward(const Correlation&, Gradient, const Tensor& result,
              const Device&);
}  // namespace cuda

}  // namespace vision_ops

#endif  // CC_KERNELS_CORRELATION_CORRELATION_H_
