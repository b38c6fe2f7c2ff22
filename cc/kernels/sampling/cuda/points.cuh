// The points of a sampling problem: their taps, and their partition among
// threads.
#ifndef CC_KERNELS_SAMPLING_CUDA_POINTS_CUH_
#define CC_KERNELS_SAMPLING_CUDA_POINTS_CUH_

#include "cc/kernels/common/cuda/interpolation.cuh"
#include "cc/kernels/sampling/sampling.h"

namespace vision_ops::cuda {

// The problems that a kernel is compiled for.
enum class Scope {
  kBilinear,  // Images with linear interpolation and no reflection.
  kLinear,    // Any that is not cubic.
  kCubic,
  kAny,
};

template <Scope kScope>
using ScopeConstant = std::integral_constant<Scope, kScope>;

// The narrowest scope of `problem`.
inline Scope GetScope(const Sampling& problem) {
  if (problem.method == Interpolation::kCubic) return Scope::kCubic;
  const bool is_bilinear = problem.method == Interpolation::kLinear &&
                           problem.padding != Padding::kReflection &&
                           problem.axis_count == 2;
  return is_bilinear ? Scope::kBilinear : Scope::kLinear;
}

// Calls `body` with the scope of the kernel for `problem` and the Access `A`.
template <class A, class Body>
void WithScope(const Sampling& problem, const Body& body) {
  if constexpr (A::kIsGeneral) {
    body(ScopeConstant<Scope::kAny>());
  } else {
    const Scope scope = GetScope(problem);
    if constexpr (A::kSize == 1) {
      if (scope == Scope::kCubic) return body(ScopeConstant<Scope::kCubic>());
    }
    if (scope == Scope::kLinear) return body(ScopeConstant<Scope::kLinear>());
    body(ScopeConstant<Scope::kBilinear>());
  }
}

// An image is a volume of one slice.
template <class S, class Index, Scope kScope>
struct Point {
  static constexpr bool kHasDepth = kScope != Scope::kBilinear;
  static constexpr int kTaps =
      kScope == Scope::kBilinear || kScope == Scope::kLinear ? 2 : 4;

  __device__ static PointTaps<S, kTaps> ComputeTaps(AxisRule rule, int origin,
                                                    S coordinate) {
    // These assignments change nothing, but remove the code for other options.
    if (kScope == Scope::kCubic) rule.method = Interpolation::kCubic;
    if (kScope == Scope::kBilinear) {
      rule.method = Interpolation::kLinear;
      if (rule.padding != Padding::kZeros) rule.padding = Padding::kBorder;
    }
    if constexpr (kScope == Scope::kAny) {
      if (rule.tap_count() == 2) {
        const PointTaps<S> pair = rule.ComputeTaps<2>(origin, coordinate);
        return {pair.pixel,
                {pair.weight[0], pair.weight[1]},
                {pair.derivative[0], pair.derivative[1]}};
      }
    }
    return rule.ComputeTaps<kTaps>(origin, coordinate);
  }

  // Calls `body(slice, weight, derivative)` for each of the window's slices.
  template <class Body>
  __device__ void ForEachSlice(const Body& body) const {
    if constexpr (kHasDepth) {
#pragma unroll 1
      for (int slice = 0; slice < slice_count; ++slice)
        body(slice, Select(z.weight, slice), Select(z.derivative, slice));
    } else {
      body(0, S{1}, S{0});
    }
  }

  __device__ TapValues<S, kTaps> GetWeights(S slice_weight) const {
    S down[kTaps];
#pragma unroll
    for (int i = 0; i < kTaps; ++i) down[i] = slice_weight * y.weight[i];
    return MultiplyAxes(down, x.weight);
  }

  Index n, index;
  PointTaps<S, kTaps> x, y, z;
  int slice_count;
  bool finite;
};

// An image or a volume.
template <class T, class Index>
struct VolumeView : OffsetView<T, Index> {
  VolumeView(const Sampling& problem, const Tensor& tensor)
      : OffsetView<T, Index>(problem.ViewImage(tensor)),
        slice_stride(problem.size.height * this->row_stride) {}

  // One slice of the point's window, at the pack that starts at `channel`.
  template <int kSize, class Point>
  __device__ Window<T, Index> GetWindow(const Point& point, Index slice,
                                        Index channel) const {
    return {this->data,
            this->GetOffset(point.n, point.y.pixel, point.x.pixel) +
                (point.z.pixel + slice) * slice_stride +
                this->template GetPackOffset<kSize>(channel),
            this->row_stride, this->pixel_stride};
  }

  Index slice_stride;
};

// An image's points count as rows, whose length is that of their last axis.
template <class S, class Index>
struct Points {
  struct Coordinates {
    S x, y, z;
  };

  explicit Points(const Sampling& problem)
      : positions(problem.ViewPositions(problem.positions)),
        per_image(problem.points),
        columns(GetColumnCount(problem)),
        slice_rows(problem.size.height),
        rules{problem.GetRule(0), problem.GetRule(1), problem.GetRule(2)},
        origin_mask(problem.is_flow ? -1 : 0),
        slice_count(problem.axis_count == 3 ? rules[2].tap_count() : 1) {}

  static int64_t GetColumnCount(const Sampling& problem) {
    if (problem.is_flow) return problem.size.width;
    const Shape& shape = problem.positions.shape;
    return shape.rank() > 2 ? shape[shape.rank() - 2] : 1;
  }

  template <Scope kScope>
  constexpr bool IsVolume() const {
    return kScope != Scope::kBilinear && slice_count > 1;
  }

  template <Scope kScope>
  __device__ Coordinates Load(Index n, Index index) const {
    const auto load = [&](int axis) {
      return *positions.template GetPack<1>(positions.GetOffset(n, index),
                                            axis);
    };
    return {load(0), load(1), IsVolume<kScope>() ? load(2) : 0};
  }

  template <Scope kScope>
  __device__ Point<S, Index, kScope> Plan(Index n, Index row, Index column,
                                          Coordinates at) const {
    Point<S, Index, kScope> point{n, row * columns.value() + column};
    point.finite = isfinite(at.x) & isfinite(at.y) & isfinite(at.z);
    point.slice_count = slice_count, point.z.weight[0] = 1;
    row &= origin_mask, column &= origin_mask;
    if (IsVolume<kScope>()) {
      Index slice = row;
      row = slice_rows.DivMod(slice);
      point.z = point.ComputeTaps(rules[2], slice, at.z);
    }
    point.y = point.ComputeTaps(rules[1], row, at.y);
    point.x = point.ComputeTaps(rules[0], column, at.x);
    return point;
  }

  template <Scope kScope>
  __device__ Point<S, Index, kScope> Get(Index n, Index index) const {
    Index row = index;
    const Index column = columns.DivMod(row);
    return Plan<kScope>(n, row, column, Load<kScope>(n, index));
  }

  OffsetView<S, Index> positions;
  Index per_image;
  FastDivisor<Index> columns, slice_rows;
  AxisRule rules[kMaxSamplingAxes];
  Index origin_mask;  // Only a flow is relative to its own pixel.
  int slice_count;    // Of a window.
};

// A group of lanes has one column of a strip of rows. Those points share the
// divisions that find them, and usually some pixels in the L1 cache.
template <class S, class Index>
struct PointStrips : Points<S, Index> {
  static constexpr int kMaxRows = 4;
  // Enough threads to fill a large GPU.
  static constexpr int64_t kMinThreads = 1 << 18;

  PointStrips(const Sampling& problem, int pack_size, int packs_per_lane)
      : Points<S, Index>(problem),
        rows(this->per_image / this->columns.value()),
        strip_rows(std::min<Index>(rows, kMaxRows)),
        strips(CeilDiv(rows, strip_rows)),
        groups(MakeGroups(problem, pack_size, packs_per_lane)) {}

  // Adjacent lanes read adjacent channels only if those are interleaved, so
  // otherwise they share a point only when there are too few threads.
  LaneGroups<Index> MakeGroups(const Sampling& problem, int pack_size,
                               int packs_per_lane) const {
    const int64_t count =
        problem.size.batch * strips.value() * this->columns.value();
    return {
        count, problem.size.channels, pack_size, packs_per_lane,
        problem.layout == Layout::kChannelsLast ? kWarp : kMinThreads / count};
  }

  // Calls `body(point, exists)` on all lanes of a warp together. A lane that is
  // past the last point gets an earlier one, with `exists` false.
  template <Scope kScope, class Body>
  __device__ void ForEachPoint(const Body& body) const {
    groups.ForEachItem([&](Index n, bool exists) {
      const Index column = this->columns.DivMod(n);
      Index row = strips.DivMod(n) * strip_rows;
      const Index count = exists ? std::min<Index>(rows - row, strip_rows) : 0;
      const auto load = [&] {
        return this->template Load<kScope>(
            n, row * this->columns.value() + column);
      };
      auto next = load();
#pragma unroll 1
      for (Index i = 0; i < strip_rows; ++i) {
        const auto point = this->template Plan<kScope>(n, row, column, next);
        // Loading ahead overlaps this latency with that of the pixels.
        if (i + 1 < count) ++row, next = load();
        body(point, i < count);
      }
    });
  }

  Index rows, strip_rows;
  FastDivisor<Index> strips;
  LaneGroups<Index> groups;
};

// For the kernels that read windows with the Access `A`. `image` and `samples`
// are the input and output, or their gradients.
template <class A>
struct SamplingParams {
  // A lane plans each point's taps itself, so it applies them several times.
  SamplingParams(const Sampling& problem, const Tensor& image,
                 const Tensor& samples)
      : points(problem, A::kSize, A::kSize > 1 ? 2 : 4),
        image(problem, image),
        samples(problem.ViewSamples(samples)) {}

  Grid GetGrid() const { return points.groups.GetGrid(); }

  template <class Point>
  __device__ auto GetWindow(const Point& point, int slice,
                            typename A::Index channel) const {
    return image.template GetWindow<A::kSize>(point, slice, channel);
  }
  template <class Point>
  __device__ auto* GetSample(const Point& point,
                             typename A::Index channel) const {
    return samples.template GetPack<A::kSize>(
        samples.GetOffset(point.n, point.index), channel);
  }
  template <class Body>
  __device__ void ForEachPack(const Body& body) const {
    points.groups.template ForEachPack<A::kSize>(body);
  }

  PointStrips<typename A::S, typename A::Index> points;
  VolumeView<typename A::T, typename A::Index> image;
  OffsetView<OutputType<typename A::T>, typename A::Index> samples;
};

// Cubic interpolation is for images, whose few channels do not fill a pack.
inline bool IsPacked(const Sampling& problem, const Tensor& image,
                     const Tensor& samples) {
  return problem.method != Interpolation::kCubic &&
         IsPacked(problem.ViewImage(image)) &&
         problem.ViewSamples(samples).interleaved() && IsAligned(samples);
}

inline bool IsSmall(const Sampling& problem) {
  return AreSmall(problem.image, problem.positions,
                  Tensor{{}, problem.output_shape});
}

// Sets `sums`, an image of the accumulator type, to the transpose of sampling
// applied to `values`. Each point's values are multiplied by its entry of
// `weights`. Either may be null, which stands for ones.
void ScatterPoints(const Sampling& problem, const Tensor* values,
                   const Tensor* weights, const Tensor& sums,
                   const Device& device);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_SAMPLING_CUDA_POINTS_CUH_
