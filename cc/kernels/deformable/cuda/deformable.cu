// The passes of the deformable operators that read the value sample by sample:
// forward, and the gradients of the positions and weights.
#include "cc/kernels/deformable/cuda/samples.cuh"

namespace vision_ops::cuda {
namespace {

template <class A>
struct DeformableParams {
  using S = typename A::S;
  using Index = typename A::Index;

  DeformableParams(const Deformable& problem, const Tensor& output,
                   int packs_per_lane)
      : samples(problem, A::kSize, packs_per_lane),
        value(problem, problem.value),
        output(static_cast<typename A::T*>(output.data)),
        invalid_sample(problem.marks_non_finite ? NAN : 0) {}

  __device__ auto GetWindow(const Query<Index>& query,
                            const Sample<S, Index>& sample,
                            Index channel) const {
    return value.template GetWindow<A::kSize>(query, sample, channel);
  }
  __device__ auto* GetOutput(const Query<Index>& query, Index point,
                             Index channel) const {
    return output + samples.GetOutputOffset(query, point, channel);
  }
  template <class Body>
  __device__ void ForEachPack(const Body& body) const {
    samples.query_groups.template ForEachPack<A::kSize>(body);
  }

  Samples<S, Index> samples;
  ValueView<typename A::T, Index> value;
  typename A::T* output;  // Or its gradient.
  S invalid_sample;       // The value at a position that is not finite.
};

// Attention. A lane applies each sample to only one pack, so the lanes of a
// group plan different samples and pass them to each other.
template <class A>
__global__ void DeformableSumKernel(
    const __grid_constant__ DeformableParams<A> params) {
  using S = typename A::S;
  using Index = typename A::Index;
  const Samples<S, Index>& samples = params.samples;
  const LaneGroups<Index>& groups = samples.query_groups;
  const Index lanes = groups.lanes(), lane = groups.GetLaneInGroup();
  const auto sum_pack = [&](const Query<Index>& query, Index channel,
                            S(&sums)[A::kSize]) {
    S invalid_sum = 0;
#pragma unroll 1
    for (Index first = 0; first < samples.points; first += lanes) {
      const Index point = std::min(first + lane, samples.points - 1);
      const auto sample =
          samples.GetSample(query, point, samples.geometry.GetLevel(point));
      if (!sample.finite) invalid_sum = params.invalid_sample;
      const auto own_window = params.GetWindow(query, sample, 0);
      const auto own_weights = sample.GetWeights();
      const int count = std::min(lanes, samples.points - first);
#pragma unroll 2
      for (int i = 0; i < count; ++i) {
        const auto receive = [&](auto value) {
          return __shfl_sync(kAllLanes, value, GetLane() - lane + i);
        };
        auto window = own_window;
        window.corner = receive(window.corner) +
                        params.value.template GetPackOffset<A::kSize>(channel);
        window.row_stride = receive(window.row_stride);
        auto weights = own_weights;
#pragma unroll
        for (S& weight : weights.at) weight = receive(weight);
        AddWindow(window, weights, sums);
      }
    }
    invalid_sum = SumOverLanes(invalid_sum, lanes);
#pragma unroll
    for (S& sum : sums) sum += invalid_sum;
  };
  samples.ForEachQuery([&](const Query<Index>& query, bool exists) {
#pragma unroll 1
    for (Index first = 0; first < groups.channels; first += lanes * A::kSize) {
      // A lane without a pack still plans samples, and reads the first pack.
      const Index channel = first + lane * A::kSize;
      const bool has_pack = channel < groups.channels;
      S sums[A::kSize] = {};
      sum_pack(query, has_pack ? channel : 0, sums);
      if (exists && has_pack)
        StoreSums(params.GetOutput(query, 0, channel), sums);
    }
  });
}

template <class A>
__global__ void DeformableColumnsKernel(
    const __grid_constant__ DeformableParams<A> params) {
  using S = typename A::S;
  params.samples.ForEachQuery([&](const auto& query, bool exists) {
    if (!exists) return;
    params.samples.ForEachSample(query, [&](const auto& sample) {
      params.ForEachPack([&](auto channel) {
        S sums[A::kSize];
#pragma unroll
        for (S& sum : sums) sum = sample.finite ? 0 : params.invalid_sample;
        AddWindow(params.GetWindow(query, sample, channel), sample.GetWeights(),
                  sums);
        StoreSums(params.GetOutput(query, sample.point, channel), sums);
      });
    });
  });
}

template <class A>
struct SampleGradientParams : DeformableParams<A> {
  // The gradients. That of the weights has null `data` if there are none.
  OffsetView<typename A::S, typename A::Index> positions, weights;
};

template <class A>
__global__ void DeformableSampleGradientKernel(
    const __grid_constant__ SampleGradientParams<A> params) {
  using S = typename A::S;
  const auto& samples = params.samples;
  samples.ForEachQuery([&](const auto& query, bool exists) {
    samples.ForEachSample(query, [&](const auto& sample) {
      TapValues<S, 2> dots{};
      params.ForEachPack([&](auto channel) {
        AddDotProducts(
            params.GetWindow(query, sample, channel), sample.y, sample.x,
            LoadPack<A::kSize>(params.GetOutput(query, sample.point, channel)),
            dots);
      });
      const Interpolant<S> part = Interpolate(dots, sample.y, sample.x);
      S sums[] = {Weigh(sample.weight, part.by_x),
                  Weigh(sample.weight, part.by_y), part.value};
      SumOverLanes(sums, samples.query_groups.lanes());
      if (!exists || samples.query_groups.GetLaneInGroup() != 0) return;
#pragma unroll
      for (S& sum : sums) sum = sample.finite ? sum : 0;
      samples.GetCoordinate(params.positions, query, sample.point, 0) = sums[0];
      samples.GetCoordinate(params.positions, query, sample.point, 1) = sums[1];
      if (params.weights.data != nullptr)
        samples.GetWeight(params.weights, query, sample.point) = sums[2];
    });
  });
}

}  // namespace

void Forward(const Deformable& problem, const Tensor& result,
             const Device& device) {
  const bool is_packed = IsPacked(problem, problem.value, result);
  WithAccess(result.dtype, IsSmall(problem), is_packed, [&](auto access) {
    using A = decltype(access);
    const DeformableParams<A> params(problem, result,
                                     problem.sums_points ? 1 : 4);
    Launch(problem.sums_points ? DeformableSumKernel<A>
                               : DeformableColumnsKernel<A>,
           params.samples.GetGrid(), params, device);
  });
}

void Backward(const Deformable& problem, Gradient gradient,
              const Tensor& result, const Device& device) {
  const Tensor& grad = gradient.grad;
  if (gradient.wrt == 0)
    return ComputeValueGradient(problem, grad, result, device);
  const bool is_packed = IsPacked(problem, problem.value, grad);
  WithAccess(grad.dtype, IsSmall(problem), is_packed, [&](auto access) {
    using A = decltype(access);
    using View = OffsetView<typename A::S, typename A::Index>;
    const SampleGradientParams<A> params{
        {problem, grad, 2},
        View(problem.ViewPositions(result)),
        View(problem.ViewWeights(problem.weights ? gradient.joint_results[0]
                                                 : Tensor()))};
    Launch(DeformableSampleGradientKernel<A>, params.samples.GetGrid(), params,
           device);
  });
}

}  // namespace vision_ops::cuda
