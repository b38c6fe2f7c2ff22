// The transpose of sampling: by atomic additions, or in a fixed order by
// sorting the points and gathering them.
#include "cc/kernels/common/cuda/cell_sort.cuh"
#include "cc/kernels/common/cuda/scatter.cuh"
#include "cc/kernels/sampling/cuda/points.cuh"

namespace vision_ops::cuda {
namespace {

template <class S, class Index>
struct ScatterOperands {
  ScatterOperands(const Sampling& problem, const Tensor* values,
                  const Tensor* weights, const Tensor& sums)
      : values(values ? FeatureReader<S>(*values) : FeatureReader<S>()),
        value_strides(problem.ViewSamples({})),
        weights(weights ? static_cast<const S*>(weights->data) : nullptr),
        points_per_image(problem.points),
        sums(problem, sums) {}

  template <int kSize>
  __device__ Pack<S, kSize> LoadValues(Index n, Index point,
                                       Index channel) const {
    return values.template Load<kSize>(
        value_strides.GetOffset(n, point) +
        value_strides.template GetPackOffset<kSize>(channel));
  }
  __device__ S LoadWeight(Index n, Index point) const {
    return weights ? weights[n * points_per_image + point] : 1;
  }

  FeatureReader<S> values;
  OffsetView<S, Index> value_strides;
  const S* weights;
  Index points_per_image;
  VolumeView<S, Index> sums;
};

template <class S, class Index>
struct AtomicScatterParams : ScatterOperands<S, Index> {
  PointStrips<S, Index> points;
};

template <class S, int kSize, class Index, Scope kScope>
__global__ void SampleScatterKernel(
    const __grid_constant__ AtomicScatterParams<S, Index> params) {
  params.points.template ForEachPoint<kScope>([&](auto point, bool exists) {
    if (!exists || !point.finite) return;
    const S scale = params.LoadWeight(point.n, point.index);
    point.ForEachSlice([&](int slice, S weight, S) {
      const auto weights = ScaleWeights(point.GetWeights(weight), scale);
      params.points.groups.template ForEachPack<kSize>([&](Index channel) {
        ScatterWindow(
            params.template LoadValues<kSize>(point.n, point.index, channel),
            weights,
            params.sums.template GetWindow<kSize>(point, slice, channel));
      });
    });
  });
}

// A point's cell is the first pixel of its window.
template <class S, class Index>
struct SortedScatterParams : ScatterOperands<S, Index> {
  constexpr Index GetCell(Index n, Index z, Index y, Index x) const {
    return n * pixels.value() +
           (z * points.slice_rows.value() + y) * width.value() + x;
  }

  Points<S, Index> points;
  FastDivisor<Index> per_image, pixels, width;
  Index point_count;
  LaneGroups<Index> cell_groups;
  uint64_t* keys;
  SortedCells cells;
};

template <class S, class Index, Scope kScope>
__global__ void SampleWriteKeysKernel(
    const __grid_constant__ SortedScatterParams<S, Index> params) {
  ForEach(params.point_count, [&](Index i) {
    Index n = i;
    const Index index = params.per_image.DivMod(n);
    const auto point = params.points.template Get<kScope>(n, index);
    const bool is_used = point.finite && HasWeight(point.x) &&
                         HasWeight(point.y) && HasWeight(point.z);
    params.keys[i] =
        is_used ? params.GetCell(n, point.z.pixel, point.y.pixel, point.x.pixel)
                : params.cell_groups.count;
  });
}

template <class S, class Index, Scope kScope>
__global__ void SampleGatherKernel(
    const __grid_constant__ SortedScatterParams<S, Index> params) {
  const Points<S, Index>& points = params.points;
  const int reach = points.rules[0].tap_count() - 1;
  params.cell_groups.ForEachItem([&](Index n, bool exists) {
    if (!exists) return;
    const Index pixel = params.pixels.DivMod(n);
    Index rest = pixel;
    const int x = params.width.DivMod(rest);
    const int y = points.slice_rows.DivMod(rest), z = rest;
    const auto add_points = [&](int slice, int row, auto& sums) {
      const int64_t* starts =
          params.cells.starts + params.GetCell(n, slice, row, 0);
      const Index end = starts[x + 1];
#pragma unroll 1
      for (Index i = starts[std::max(x - reach, 0)]; i < end; ++i) {
        const Index index = params.cells.points[i] - n * points.per_image;
        const auto point = points.template Get<kScope>(n, index);
        const S weight = Select(point.z.weight, z - slice) *
                         Select(point.y.weight, y - row) *
                         Select(point.x.weight, x - point.x.pixel);
        sums.Add(Weigh(weight, params.LoadWeight(n, index)),
                 [&](Index channel) {
                   return params.template LoadValues<1>(n, index, channel)[0];
                 });
      }
    };
    GatherPixel(params.cell_groups, params.sums,
                params.sums.GetOffset(n, pixel), [&](auto& sums) {
#pragma unroll 1
                  for (int slice = std::max(z - reach, 0); slice <= z;
                       ++slice) {
#pragma unroll 1
                    for (int row = std::max(y - reach, 0); row <= y; ++row)
                      add_points(slice, row, sums);
                  }
                });
  });
}

template <Scope kScope, class S, class Index>
void ScatterInOrder(const Sampling& problem,
                    const ScatterOperands<S, Index>& operands,
                    const Device& device) {
  const ImageSize& size = problem.size;
  const int64_t point_count = size.batch * problem.points,
                pixels = problem.depth * size.height * size.width;
  SortedScatterParams<S, Index> params{
      operands,
      Points<S, Index>(problem),
      FastDivisor<Index>(problem.points),
      FastDivisor<Index>(pixels),
      FastDivisor<Index>(size.width),
      Index(point_count),
      {size.batch * pixels, size.channels, 1, kGatherChannels},
      AllocateScratch<uint64_t>(point_count, device)};
  Launch(SampleWriteKeysKernel<S, Index, kScope>, MakeGrid(point_count), params,
         device);
  params.cells =
      SortIntoCells(params.keys, point_count, size.batch * pixels, device);
  Launch(SampleGatherKernel<S, Index, kScope>, params.cell_groups.GetGrid(),
         params, device);
}

}  // namespace

void ScatterPoints(const Sampling& problem, const Tensor* values,
                   const Tensor* weights, const Tensor& sums,
                   const Device& device) {
  if (device.deterministic) {
    // The sort takes much of the time, so only the usual case has a kernel of
    // its own.
    const bool is_usual =
        IsSmall(problem) && GetScope(problem) == Scope::kBilinear;
    return WithScatterAccess(sums.dtype, is_usual, false, [&](auto access) {
      using A = decltype(access);
      ScatterInOrder<A::kIsGeneral ? Scope::kAny : Scope::kBilinear,
                     typename A::S, typename A::Index>(
          problem, {problem, values, weights, sums}, device);
    });
  }
  Clear(sums, device);
  const bool is_packed = values != nullptr && IsPacked(problem, sums, *values);
  WithScatterAccess(sums.dtype, IsSmall(problem), is_packed, [&](auto access) {
    using A = decltype(access);
    using S = typename A::S;
    using Index = typename A::Index;
    // The L2 cache adds a sector at a time, so the lanes cover whole pixels.
    const AtomicScatterParams<S, Index> params{{problem, values, weights, sums},
                                               {problem, A::kSize, 1}};
    WithScope<A>(problem, [&](auto scope) {
      Launch(SampleScatterKernel<S, A::kSize, Index, scope>,
             params.points.groups.GetGrid(), params, device);
    });
  });
}

}  // namespace vision_ops::cuda
