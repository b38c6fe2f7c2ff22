// `splat`. Its forward pass is the transpose of `warp`, and its gradients read
// the upstream gradient as `warp` reads its image.
//
// With `normalize` the output is `sums / total`. Its upstream gradient `grad`
// gives `sums` the gradient `grad / total`, and `total` the gradient
// `-dot(grad, output) / total`.
#include "cc/kernels/common/cuda/convert.cuh"
#include "cc/kernels/common/cuda/scatter.cuh"
#include "cc/kernels/sampling/cuda/points.cuh"

namespace vision_ops::cuda {
namespace {

// One number for each pixel, in the accumulator type.
Tensor AllocatePixelMap(const Sampling& warp, const Device& device) {
  Tensor map{
      {}, {warp.size.batch, warp.points}, GetAccumulatorType(warp.image.dtype)};
  map.data = Allocate(map.bytes(), device);
  return map;
}

// The total weight that arrives at each pixel.
Tensor ComputeTotals(const Splat& problem, const Device& device) {
  Sampling one_channel = problem.warp;
  one_channel.size.channels = 1;
  const Tensor totals = AllocatePixelMap(problem.warp, device);
  ScatterPoints(one_channel, nullptr, problem.weights, totals, device);
  return totals;
}

template <class S>
__device__ S DivideOrZero(S dividend, S divisor) {
  return divisor == 0 || dividend == 0 ? 0 : dividend / divisor;
}

// The output in the accumulator type, and the lanes that share its pixels.
template <class S, class Index>
struct NormalizeParams {
  NormalizeParams(const Image& output, const Tensor& totals)
      : output(output),
        pixels(output.width),
        groups(output.batch * output.width, output.channels, 1, 4,
               output.interleaved() ? kWarp : 1),
        totals(static_cast<const S*>(totals.data)) {}

  OffsetView<S, Index> output;
  FastDivisor<Index> pixels;
  LaneGroups<Index> groups;
  const S* totals;
  FeatureReader<S> grad;
  S* output_dots = nullptr;
};

// Divides the sums by their totals. If `output_dots` is set, it keeps only each
// pixel's dot product of that output and `grad`.
template <class S, class Index>
__global__ void SplatNormalizeKernel(
    const __grid_constant__ NormalizeParams<S, Index> params) {
  const OffsetView<S, Index>& output = params.output;
  params.groups.ForEachItem([&](Index index, bool exists) {
    Index n = index;
    const Index pixel = params.pixels.DivMod(n);
    const S total = params.totals[index];
    S dot = 0;
    params.groups.template ForEachPack<1>([&](Index channel) {
      const Index offset =
          output.GetOffset(n, pixel) + channel * output.channel_stride;
      const S value = exists ? DivideOrZero(output.data[offset], total) : 0;
      if (params.output_dots != nullptr) {
        AddWeighted(params.grad.template Load<1>(offset)[0], value, dot);
      } else if (exists) {
        output.data[offset] = value;
      }
    });
    if (params.output_dots == nullptr) return;
    dot = SumOverLanes(dot, params.groups.lanes());
    if (exists && params.groups.GetLaneInGroup() == 0)
      params.output_dots[index] = dot;
  });
}

// Runs that kernel, with `grad` and `output_dots` both set or both null.
void Normalize(const Sampling& warp, const Tensor& sums, const Tensor& totals,
               const Tensor* grad, const Tensor* output_dots,
               const Device& device) {
  WithScatterAccess(sums.dtype, IsSmall(warp), false, [&](auto access) {
    using S = typename decltype(access)::S;
    using Index = typename decltype(access)::Index;
    NormalizeParams<S, Index> params(warp.ViewSamples(sums), totals);
    if (grad != nullptr) {
      params.grad = FeatureReader<S>(*grad);
      params.output_dots = static_cast<S*>(output_dots->data);
    }
    Launch(SplatNormalizeKernel<S, Index>, params.groups.GetGrid(), params,
           device);
  });
}

// Each pixel's dot product of the normalized output and its gradient.
Tensor ComputeOutputDots(const Splat& problem, const Tensor& totals,
                         const Tensor& grad, const Device& device) {
  const Sampling& warp = problem.warp;
  Tensor sums{{}, grad.shape, totals.dtype};
  sums.data = Allocate(sums.bytes(), device);
  ScatterPoints(warp, &warp.image, problem.weights, sums, device);
  const Tensor dots = AllocatePixelMap(warp, device);
  Normalize(warp, sums, totals, &grad, &dots, device);
  return dots;
}

// `image` is the upstream gradient, and `samples` the input or its gradient.
template <class A>
struct SplatGradientParams : SamplingParams<A> {
  using S = typename A::S;
  using Index = typename A::Index;
  using SplatPoint = Point<S, Index, Scope::kBilinear>;

  __device__ Index GetMapIndex(const SplatPoint& point) const {
    return point.n * this->points.per_image + point.index;
  }
  __device__ S LoadWeight(const SplatPoint& point) const {
    return weights ? weights[GetMapIndex(point)] : 1;
  }
  // The entries of a pixel map under the point's window.
  __device__ TapValues<S, 2> LoadWindow(const S* map,
                                        const SplatPoint& point) const {
    const auto& points = this->points;
    const Index height = points.rows, width = points.columns.value();
    const Window<const S, Index> window{
        map, point.n * points.per_image + point.y.pixel * width + point.x.pixel,
        width, 1};
    TapValues<S, 2> values;
#pragma unroll
    for (Index i = 0; i < 4; ++i) {
      values.at[i] = LoadOrZero<1>(window.GetPixel(i / 2, i % 2),
                                   i / 2 < height && i % 2 < width)[0];
    }
    return values;
  }

  const S* weights;
  const S *totals, *output_dots;  // Null without `normalize`.
  OffsetView<S, Index> flow_gradient;
  S* weights_gradient;
};

template <class A>
__global__ void SplatImageGradientKernel(
    const __grid_constant__ SplatGradientParams<A> params) {
  const auto& points = params.points;
  points.template ForEachPoint<Scope::kBilinear>([&](auto point, bool exists) {
    if (!exists) return;
    auto weights = ScaleWeights(point.GetWeights(1),
                                point.finite ? params.LoadWeight(point) : 0);
    if (params.totals != nullptr) {
      const auto totals = params.LoadWindow(params.totals, point);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        weights.at[i] = DivideOrZero(weights.at[i], totals.at[i]);
    }
    params.ForEachPack([&](auto channel) {
      typename A::S sums[A::kSize] = {};
      AddWindow(params.GetWindow(point, 0, channel), weights, sums);
      StoreSums(params.GetSample(point, channel), sums);
    });
  });
}

template <class A>
__global__ void SplatFlowGradientKernel(
    const __grid_constant__ SplatGradientParams<A> params) {
  using S = typename A::S;
  const auto& points = params.points;
  points.template ForEachPoint<Scope::kBilinear>([&](auto point, bool exists) {
    TapValues<S, 2> dots{};
    params.ForEachPack([&](auto channel) {
      AddDotProducts(params.GetWindow(point, 0, channel), point.y, point.x,
                     LoadPack<A::kSize>(params.GetSample(point, channel)),
                     dots);
    });
    SumOverLanes(dots.at, points.groups.lanes());
    if (!exists || points.groups.GetLaneInGroup() != 0) return;
    if (params.totals != nullptr) {
      const auto totals = params.LoadWindow(params.totals, point),
                 output_dots = params.LoadWindow(params.output_dots, point);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        dots.at[i] = DivideOrZero(dots.at[i] - output_dots.at[i], totals.at[i]);
    }
    const Interpolant<S> sum =
        point.finite ? Interpolate(dots, point.y, point.x) : Interpolant<S>{};
    const S weight = params.LoadWeight(point);
    const auto& flow = params.flow_gradient;
    const auto offset = flow.GetOffset(point.n, point.index);
    *flow.template GetPack<1>(offset, 0) = Weigh(sum.by_x, weight);
    *flow.template GetPack<1>(offset, 1) = Weigh(sum.by_y, weight);
    if (params.weights_gradient != nullptr)
      params.weights_gradient[params.GetMapIndex(point)] = sum.value;
  });
}

}  // namespace

void Forward(const Splat& problem, const Tensor& result, const Device& device) {
  const Sampling& warp = problem.warp;
  const Tensor sums = GetAccumulatorTensor(result, device);
  ScatterPoints(warp, &warp.image, problem.weights, sums, device);
  if (problem.normalize) {
    Normalize(warp, sums, ComputeTotals(problem, device), nullptr, nullptr,
              device);
  }
  Narrow(sums, result, device);
}

void Backward(const Splat& problem, Gradient gradient, const Tensor& result,
              const Device& device) {
  const Sampling& warp = problem.warp;
  const Tensor& grad = gradient.grad;
  const Tensor& samples = gradient.wrt == 0 ? result : warp.image;
  Tensor totals, output_dots;
  if (problem.normalize) {
    totals = ComputeTotals(problem, device);
    if (gradient.wrt != 0)
      output_dots = ComputeOutputDots(problem, totals, grad, device);
  }
  const bool is_packed = IsPacked(warp, grad, samples);
  WithAccess(grad.dtype, IsSmall(warp), is_packed, [&](auto access) {
    using A = decltype(access);
    using S = typename A::S;
    SplatGradientParams<A> params{
        {warp, grad, samples},
        problem.weights ? static_cast<S*>(problem.weights->data) : nullptr,
        static_cast<S*>(totals.data),
        static_cast<S*>(output_dots.data)};
    const Grid grid = params.GetGrid();
    if (gradient.wrt == 0)
      return Launch(SplatImageGradientKernel<A>, grid, params, device);
    params.flow_gradient =
        decltype(params.flow_gradient)(warp.ViewPositions(result));
    if (problem.weights != nullptr)
      params.weights_gradient = static_cast<S*>(gradient.joint_results[0].data);
    Launch(SplatFlowGradientKernel<A>, grid, params, device);
  });
}

}  // namespace vision_ops::cuda
