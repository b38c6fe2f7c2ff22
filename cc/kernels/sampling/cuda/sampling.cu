// The passes of sampling that read the image point by point: forward, and the
// positions' gradient.
#include "cc/kernels/common/cuda/convert.cuh"
#include "cc/kernels/sampling/cuda/points.cuh"

namespace vision_ops::cuda {
namespace {

// Whether one pixel has weight 1 and the others 0. If so, moves `taps.pixel` to
// that one.
template <class S, int kTaps>
__device__ bool FindOnlyPixel(PointTaps<S, kTaps>& taps) {
  int one_count = 0, zero_count = 0;
#pragma unroll
  for (int i = 0; i < kTaps; ++i) {
    one_count += taps.weight[i] == 1;
    zero_count += taps.weight[i] == 0;
    taps.pixel += taps.weight[i] == 1 ? i : 0;
  }
  return one_count == 1 && zero_count == kTaps - 1;
}

template <class A, Scope kScope>
__global__ void SampleForwardKernel(
    const __grid_constant__ SamplingParams<A> params) {
  using S = typename A::S;
  params.points.template ForEachPoint<kScope>([&](auto point, bool exists) {
    if (!exists) return;
    // The first condition rejects most points in two instructions.
    if (point.x.weight[0] * point.x.weight[1] == 0 && point.finite) {
      auto only = point;
      if (FindOnlyPixel(only.x) && FindOnlyPixel(only.y) &&
          FindOnlyPixel(only.z)) {
        return params.ForEachPack([&](auto channel) {
          CopyPack<A::kSize>(params.GetWindow(only, 0, channel).GetPixel(0, 0),
                             params.GetSample(point, channel));
        });
      }
    }
    const S initial = point.finite ? 0 : NAN;
    params.ForEachPack([&](auto channel) {
      S sums[A::kSize];
#pragma unroll
      for (S& sum : sums) sum = initial;
      point.ForEachSlice([&](int slice, S weight, S) {
        AddWindow(params.GetWindow(point, slice, channel),
                  point.GetWeights(weight), sums);
      });
      StoreSums(params.GetSample(point, channel), sums);
    });
  });
}

template <class A>
struct PositionGradientParams : SamplingParams<A> {
  OffsetView<typename A::S, typename A::Index> result;
};

template <class A, Scope kScope>
__global__ void SamplePositionGradientKernel(
    const __grid_constant__ PositionGradientParams<A> params) {
  using S = typename A::S;
  constexpr int kAxes = kScope == Scope::kBilinear ? 2 : 3;
  const auto& points = params.points;
  points.template ForEachPoint<kScope>([&](auto point, bool exists) {
    S by_axis[kAxes] = {};
    point.ForEachSlice([&](int slice, S weight, S derivative) {
      // A slice with neither may be outside the volume.
      if (!point.finite || (weight == 0 && derivative == 0)) return;
      TapValues<S, decltype(point)::kTaps> dots{};
      params.ForEachPack([&](auto channel) {
        AddDotProducts(
            params.GetWindow(point, slice, channel), point.y, point.x,
            LoadPack<A::kSize>(params.GetSample(point, channel)), dots);
      });
      const Interpolant<S> plane = Interpolate(dots, point.y, point.x);
      AddWeighted(weight, plane.by_x, by_axis[0]);
      AddWeighted(weight, plane.by_y, by_axis[1]);
      if constexpr (kAxes == 3)
        AddWeighted(derivative, plane.value, by_axis[2]);
    });
    SumOverLanes(by_axis, points.groups.lanes());
    if (!exists || points.groups.GetLaneInGroup() != 0) return;
    const auto offset = params.result.GetOffset(point.n, point.index);
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      if (axis < 2 || points.template IsVolume<kScope>())
        *params.result.template GetPack<1>(offset, axis) = by_axis[axis];
    }
  });
}

// Calls `body(access, scope)` with the arguments of the kernels' templates.
template <class Body>
void WithAccessAndScope(const Sampling& problem, const Tensor& samples,
                        const Body& body) {
  const auto select_scope = [&](auto access) {
    WithScope<decltype(access)>(problem,
                                [&](auto scope) { body(access, scope); });
  };
  const Tensor& image = problem.image;
  if (image.dtype == DType::kU8)
    return WithAccess<uint8_t>(IsSmall(problem), false, select_scope);
  WithAccess(image.dtype, IsSmall(problem), IsPacked(problem, image, samples),
             select_scope);
}

}  // namespace

void Forward(const Sampling& problem, const Tensor& result,
             const Device& device) {
  WithAccessAndScope(problem, result, [&](auto access, auto scope) {
    using A = decltype(access);
    const SamplingParams<A> params(problem, problem.image, result);
    Launch(SampleForwardKernel<A, scope>, params.GetGrid(), params, device);
  });
}

void Backward(const Sampling& problem, Gradient gradient, const Tensor& result,
              const Device& device) {
  const Tensor& grad = gradient.grad;
  if (gradient.wrt == 0) {
    const Tensor sums = GetAccumulatorTensor(result, device);
    ScatterPoints(problem, &grad, nullptr, sums, device);
    return Narrow(sums, result, device);
  }
  WithAccessAndScope(problem, grad, [&](auto access, auto scope) {
    using A = decltype(access);
    PositionGradientParams<A> params{{problem, problem.image, grad}};
    params.result = decltype(params.result)(problem.ViewPositions(result));
    Launch(SamplePositionGradientKernel<A, scope>, params.GetGrid(), params,
           device);
  });
}

}  // namespace vision_ops::cuda
