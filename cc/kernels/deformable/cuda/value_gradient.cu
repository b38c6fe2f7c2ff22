// The value's gradient in the deformable operators: by atomic additions, or in
// a fixed order by sorting the samples and gathering them.
#include "cc/kernels/common/cuda/cell_sort.cuh"
#include "cc/kernels/common/cuda/convert.cuh"
#include "cc/kernels/common/cuda/scatter.cuh"
#include "cc/kernels/deformable/cuda/samples.cuh"

namespace vision_ops::cuda {
namespace {

template <class S, class Index>
struct ValueGradientParams {
  // The L2 cache adds a sector at a time, so the lanes cover whole heads.
  ValueGradientParams(const Deformable& problem, const Tensor& grad,
                      const Tensor& sums, int pack_size)
      : samples(problem, pack_size, 1), grad(grad), sums(problem, sums) {}

  template <int kSize>
  __device__ Pack<S, kSize> LoadGrad(const Query<Index>& query, Index point,
                                     Index channel) const {
    return grad.template Load<kSize>(
        samples.GetOutputOffset(query, point, channel));
  }

  Samples<S, Index> samples;
  FeatureReader<S> grad;
  ValueView<S, Index> sums;
};

template <class S, int kSize, class Index>
__global__ void DeformableScatterKernel(
    const __grid_constant__ ValueGradientParams<S, Index> params) {
  const Samples<S, Index>& samples = params.samples;
  samples.ForEachQuery([&](const Query<Index>& query, bool exists) {
    if (!exists) return;
    samples.ForEachSample(query, [&](const Sample<S, Index>& sample) {
      samples.query_groups.template ForEachPack<kSize>([&](Index channel) {
        ScatterWindow(
            params.template LoadGrad<kSize>(query, sample.point, channel),
            sample.GetWeights(),
            params.sums.template GetWindow<kSize>(query, sample, channel));
      });
    });
  });
}

// A sample's cell is the first pixel of its window, once that is moved inside
// the level. Each head of each image has cells of its own.
template <class S, class Index>
struct SortedSampleParams : ValueGradientParams<S, Index> {
  struct Entry {
    Query<Index> query;
    Sample<S, Index> sample;
  };

  __device__ Entry GetEntry(Index index) const {
    const Samples<S, Index>& samples = this->samples;
    const Index point = points.DivMod(index);
    const Query<Index> query = samples.GetQuery(index);
    Sample<S, Index> sample =
        samples.GetSample(query, point, samples.geometry.GetLevel(point));
    sample.y = ShiftInside(sample.y, sample.height);
    sample.x = ShiftInside(sample.x, sample.width);
    return {query, sample};
  }
  constexpr Index GetCell(Index n, Index head, Index pixel) const {
    return (n * this->samples.heads.value() + head) * pixels.value() + pixel;
  }

  FastDivisor<Index> points, pixels;
  Index sample_count;
  LaneGroups<Index> cell_groups;
  uint64_t* keys;
  SortedCells cells;
};

template <class S, class Index>
__global__ void DeformableWriteKeysKernel(
    const __grid_constant__ SortedSampleParams<S, Index> params) {
  ForEach(params.sample_count, [&](Index index) {
    const auto [query, sample] = params.GetEntry(index);
    params.keys[index] =
        sample.finite && HasWeight(sample.y) && HasWeight(sample.x)
            ? params.GetCell(query.n, query.head, sample.GetPixel())
            : params.cell_groups.count;
  });
}

template <class S, class Index>
__global__ void DeformableGatherKernel(
    const __grid_constant__ SortedSampleParams<S, Index> params) {
  params.cell_groups.ForEachItem([&](Index n, bool exists) {
    if (!exists) return;
    const int64_t pixel = params.pixels.DivMod(n);
    const Index head = params.samples.heads.DivMod(n);
    const DeformableLevel* level = params.samples.geometry.levels;
    while (pixel >= level->first_pixel + int64_t{level->height} * level->width)
      ++level;
    const int64_t* starts = params.cells.starts + params.GetCell(n, head, 0);
    // No window starts in a row's last pixel unless that is its only one, so
    // the pixel before a row's first needs no special case.
    const auto add_samples = [&](auto& sums) {
#pragma unroll 1
      for (int row = 0; row < 2; ++row) {
        const int64_t last = pixel - row * level->width;
        if (last < level->first_pixel) break;
        const Index end = starts[last + 1];
#pragma unroll 1
        for (Index i = starts[last - (last > level->first_pixel)]; i < end;
             ++i) {
          const auto entry = params.GetEntry(params.cells.points[i]);
          const int tap = 2 * row + int(last - entry.sample.GetPixel());
          sums.Add(Select(entry.sample.GetWeights().at, tap),
                   [&](Index channel) {
                     return params.template LoadGrad<1>(
                         entry.query, entry.sample.point, channel)[0];
                   });
        }
      }
    };
    const ValueView<S, Index>& result = params.sums;
    GatherPixel(params.cell_groups, result,
                result.GetOffset(n, pixel) + head * result.head_stride,
                add_samples);
  });
}

template <class S, class Index>
void AddSamplesInOrder(const Deformable& problem, const Tensor& grad,
                       const Tensor& sums, const Device& device) {
  const int64_t map_count = problem.batch * problem.heads,
                sample_count = map_count * problem.queries * problem.points,
                cell_count = map_count * problem.pixels;
  SortedSampleParams<S, Index> params{
      {problem, grad, sums, 1},
      FastDivisor<Index>(problem.points),
      FastDivisor<Index>(problem.pixels),
      Index(sample_count),
      {cell_count, problem.head_channels, 1, kGatherChannels},
      AllocateScratch<uint64_t>(sample_count, device)};
  Launch(DeformableWriteKeysKernel<S, Index>, MakeGrid(sample_count), params,
         device);
  params.cells = SortIntoCells(params.keys, sample_count, cell_count, device);
  Launch(DeformableGatherKernel<S, Index>, params.cell_groups.GetGrid(), params,
         device);
}

}  // namespace

void ComputeValueGradient(const Deformable& problem, const Tensor& grad,
                          const Tensor& result, const Device& device) {
  if (problem.points == 0) return Clear(result, device);
  const Tensor sums = GetAccumulatorTensor(result, device);
  const bool is_packed = IsPacked(problem, sums, grad);
  WithScatterAccess(sums.dtype, IsSmall(problem), is_packed, [&](auto access) {
    using A = decltype(access);
    using S = typename A::S;
    using Index = typename A::Index;
    if (device.deterministic)
      return AddSamplesInOrder<S, Index>(problem, grad, sums, device);
    Clear(sums, device);
    const ValueGradientParams<S, Index> params(problem, grad, sums, A::kSize);
    Launch(DeformableScatterKernel<S, A::kSize, Index>,
           params.samples.GetGrid(), params, device);
  });
  Narrow(sums, result, device);
}

}  // namespace vision_ops::cuda
