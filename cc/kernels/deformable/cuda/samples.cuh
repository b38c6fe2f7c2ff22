// The samples of a deformable operator: their taps, and their partition among
// threads.
#ifndef CC_KERNELS_DEFORMABLE_CUDA_SAMPLES_CUH_
#define CC_KERNELS_DEFORMABLE_CUDA_SAMPLES_CUH_

#include "cc/kernels/common/cuda/interpolation.cuh"
#include "cc/kernels/deformable/deformable.h"

namespace vision_ops::cuda {

// One head of one query.
template <class Index>
struct Query {
  Index n, head, index;
  Index y, x;  // A convolution's output pixel.
};

template <class S, class Index>
struct Sample {
  __device__ TapValues<S, 2> GetWeights() const {
    return ScaleWeights(MultiplyAxes(y.weight, x.weight), finite ? weight : 0);
  }
  // Of the window's first pixel, among all levels.
  constexpr Index GetPixel() const {
    return first_pixel + Index(y.pixel) * width + x.pixel;
  }

  Index point;
  PointTaps<S> y, x;
  S weight;
  Index first_pixel;  // Of the level.
  int height, width;
  bool finite;
};

// The value, or its gradient.
template <class T, class Index>
struct ValueView : OffsetView<T, Index> {
  ValueView(const Deformable& problem, const Tensor& tensor)
      : OffsetView<T, Index>(problem.ViewValue(tensor)),
        head_stride(problem.head_channels * this->channel_stride) {}

  // The sample's window, at the pack that starts at the head's `channel`.
  template <int kSize, class S>
  __device__ Window<T, Index> GetWindow(const Query<Index>& query,
                                        const Sample<S, Index>& sample,
                                        Index channel) const {
    return {this->data,
            this->GetOffset(query.n, sample.GetPixel()) +
                query.head * head_stride +
                this->template GetPackOffset<kSize>(channel),
            sample.width * this->pixel_stride, this->pixel_stride};
  }

  Index head_stride;
};

template <class S, class Index>
struct Samples {
  Samples(const Deformable& problem, int pack_size, int packs_per_lane)
      : geometry(problem),
        positions(problem.ViewPositions(problem.positions)),
        weights(
            problem.ViewWeights(problem.weights ? *problem.weights : Tensor())),
        points(problem.points),
        head_channels(problem.head_channels),
        queries(problem.queries),
        heads(problem.heads),
        output_columns(problem.x.output_size),
        kernel_columns(problem.x.kernel_size),
        group_channels(problem.GetChannelCount() / problem.groups),
        point_stride(problem.sums_points ? 0 : group_channels.value()),
        query_stride(problem.GetOutputsPerQuery() * group_channels.value()),
        group_stride(problem.batch * problem.queries * query_stride),
        query_groups(problem.batch * problem.heads * problem.queries,
                     problem.head_channels, pack_size, packs_per_lane) {}

  Grid GetGrid() const { return query_groups.GetGrid(); }

  // Adjacent queries of one head read the same pixels, so they are adjacent in
  // `index` and share the L1 cache.
  __device__ Query<Index> GetQuery(Index index) const {
    Query<Index> query;
    query.y = query.index = queries.DivMod(index);
    query.head = heads.DivMod(index);
    query.n = index;
    query.x = output_columns.DivMod(query.y);
    return query;
  }

  // Calls `body(query, exists)` as LaneGroups::ForEachItem does.
  template <class Body>
  __device__ void ForEachQuery(const Body& body) const {
    query_groups.ForEachItem(
        [&](Index index, bool exists) { body(GetQuery(index), exists); });
  }

  // These take an input or its gradient. `axis` is 0 for x and 1 for y.
  __device__ S& GetCoordinate(const OffsetView<S, Index>& view,
                              const Query<Index>& query, Index point,
                              int axis) const {
    return *view.template GetPack<1>(
        view.GetOffset(query.n, query.index),
        2 * (query.head * points + point) + (axis ^ geometry.rule.GetXIndex()));
  }
  __device__ S& GetWeight(const OffsetView<S, Index>& view,
                          const Query<Index>& query, Index point) const {
    return *view.template GetPack<1>(view.GetOffset(query.n, query.index),
                                     query.head * points + point);
  }

  __device__ Sample<S, Index> GetSample(const Query<Index>& query, Index point,
                                        const DeformableLevel& level) const {
    const S x = GetCoordinate(positions, query, point, 0),
            y = GetCoordinate(positions, query, point, 1);
    int32_t top = 0, left = 0;
    if (!geometry.sums_points) {
      int row = point;
      left = geometry.x.GetOrigin(query.x, kernel_columns.DivMod(row));
      top = geometry.y.GetOrigin(query.y, row);
    }
    return {point,
            geometry.rule.ComputeTaps(top, y, level.height),
            geometry.rule.ComputeTaps(left, x, level.width),
            weights.data ? GetWeight(weights, query, point) : 1,
            Index(level.first_pixel),
            level.height,
            level.width,
            bool(isfinite(x) & isfinite(y))};
  }

  // Calls `body(sample)` for each of the query's samples.
  template <class Body>
  __device__ void ForEachSample(const Query<Index>& query,
                                const Body& body) const {
    Index point = 0;
#pragma unroll 1
    for (int i = 0; point < points; ++i) {
      const DeformableLevel level = geometry.levels[i];
#pragma unroll 1
      for (; point < Index(level.end_point); ++point)
        body(GetSample(query, point, level));
    }
  }

  // The offset in the output of the head's `channel`.
  __device__ Index GetOutputOffset(const Query<Index>& query, Index point,
                                   Index channel) const {
    Index group = query.head * head_channels + channel;
    channel = group_channels.DivMod(group);
    return group * group_stride +
           (query.n * queries.value() + query.index) * query_stride +
           point * point_stride + channel;
  }

  DeformableGeometry geometry;
  // `weights.data` is null without weights.
  OffsetView<S, Index> positions, weights;
  Index points, head_channels;
  FastDivisor<Index> queries, heads, output_columns;
  Divisor kernel_columns;
  FastDivisor<Index> group_channels;
  Index point_stride, query_stride, group_stride;  // Of the output.
  LaneGroups<Index> query_groups;  // An item is one head of one query.
};

// Whether each head and group is made of whole, aligned packs of `value`.
inline bool IsPacked(const Deformable& problem, const Tensor& value,
                     const Tensor& output) {
  const Image image = problem.ViewValue(value);
  return IsPacked(image, problem.head_channels) &&
         IsPacked(image, image.channels / problem.groups) && IsAligned(output);
}

inline bool IsSmall(const Deformable& problem) {
  return AreSmall(problem.value, problem.positions,
                  Tensor{{}, problem.output_shape});
}

void ComputeValueGradient(const Deformable& problem, const Tensor& grad,
                          const Tensor& result, const Device& device);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_DEFORMABLE_CUDA_SAMPLES_CUH_
