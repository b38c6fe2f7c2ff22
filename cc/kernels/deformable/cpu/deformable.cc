// `deformable_attention` and the columns of `deform_conv2d`.
#include "cc/kernels/deformable/deformable.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/deformable/cpu/deformable_simd.h"

namespace vision_ops::cpu {
namespace {

// The samples of one chunk. It has all points, or else only one query.
struct SampleRange {
  int64_t n, head;
  Range queries, points;
};

// Moves a chunk's samples and outputs between tensors and the microkernels.
// Each thread has its own.
template <class T>
class ChunkWorkspace {
 public:
  ChunkWorkspace(const Deformable& problem, const DeformableSimd<T>& simd)
      : problem_(problem),
        simd_(simd),
        positions_(problem.ViewPositions(problem.positions)),
        substitute_(RoundUp(problem.head_channels, simd.lanes)) {}

  DeformableChunk<T>& chunk() const { return *chunk_; }

  // `first` is the head's first channel in the image's first pixel.
  void PlanCorners(const SampleRange& range, DeformablePass pass,
                   Pixels first) {
    DeformableChunk<T>& chunk = *chunk_;
    chunk.count = range.queries.size() * range.points.size();
    chunk.samples_per_output = problem_.sums_points ? range.points.size() : 1;
    SetLevels(range.points);
    if (!problem_.rule.is_normalized) SetOrigins(range);
    CopySamples(range, positions_, 2, chunk.position, /*to_chunk=*/true);
    if (problem_.weights != nullptr) {
      CopySamples(range, problem_.ViewWeights(*problem_.weights), 1,
                  chunk.weight, /*to_chunk=*/true);
    } else {
      std::fill_n(chunk.weight, chunk.count, T{1});
    }
    const HeadPixels pixels{first.data,
                            first.pixel_stride * SizeOf(first.dtype),
                            substitute_.data()};
    simd_.plan_corners(problem_, pass, pixels, chunk);
  }

  // Copies `width` values for each sample between `tensor` and `values`.
  void CopySamples(const SampleRange& range, const Image& tensor, int64_t width,
                   T* values, bool to_chunk) const {
    const int64_t channels = range.points.size() * width;
    const Pixels stored =
        tensor.At(range.n, 0, range.queries.begin,
                  (range.head * problem_.points + range.points.begin) * width);
    const Pixels staged = ViewInterleaved(values, channels);
    CopyPixels(to_chunk ? stored : staged, to_chunk ? staged : stored,
               range.queries.size(), channels);
  }

  // Returns the `channels` of the chunk's outputs in `tensor`, if the kernels
  // can access them there, and otherwise scratch memory for CopyOutputs.
  OutputRows<T> GetOutputRows(const SampleRange& range, const Tensor& tensor,
                              Range channels) {
    if (IsAccessible(tensor, channels)) {
      const Pixels first = ViewOutputs(range, tensor, channels.begin);
      return {static_cast<T*>(first.data), first.pixel_stride};
    }
    const int64_t pitch = RoundUp(channels.size(), simd_.lanes);
    staged_rows_.resize(
        std::max<int64_t>(staged_rows_.size(), CountOutputs(range) * pitch));
    return {staged_rows_.data(), pitch};
  }

  bool IsStaged(OutputRows<T> rows) const {
    return rows.data == staged_rows_.data();
  }

  // Does nothing if `rows` are part of `tensor`.
  void CopyOutputs(const SampleRange& range, const Tensor& tensor,
                   Range channels, OutputRows<T> rows, bool to_rows) const {
    if (!IsStaged(rows)) return;
    const int64_t group_size = GetGroupSize();
    for (int64_t c = channels.begin, end; c < channels.end; c = end) {
      end = std::min(channels.end, (c / group_size + 1) * group_size);
      const Pixels stored = ViewOutputs(range, tensor, c);
      const Pixels staged =
          ViewInterleaved(rows.data + c - channels.begin, rows.pitch);
      CopyPixels(to_rows ? stored : staged, to_rows ? staged : stored,
                 CountOutputs(range), end - c);
    }
  }

  OutputRows<const T> ReadOutputGradient(const SampleRange& range,
                                         const Tensor& grad, Range channels) {
    const OutputRows<T> rows = GetOutputRows(range, grad, channels);
    CopyOutputs(range, grad, channels, rows, /*to_rows=*/true);
    return {rows.data, rows.pitch};
  }

 private:
  int64_t GetGroupSize() const {
    return problem_.GetChannelCount() / problem_.groups;
  }
  int64_t CountOutputs(const SampleRange& range) const {
    return range.queries.size() *
           (problem_.sums_points ? 1 : range.points.size());
  }

  bool IsAccessible(const Tensor& tensor, Range channels) const {
    return tensor.dtype == kTypeOf<T> && channels.size() % simd_.lanes == 0 &&
           channels.begin % GetGroupSize() + channels.size() <= GetGroupSize();
  }

  // One pixel for each output, from `channel` to the end of its group.
  Pixels ViewOutputs(const SampleRange& range, const Tensor& tensor,
                     int64_t channel) const {
    const int64_t group_size = GetGroupSize();
    const int64_t image = channel / group_size * problem_.batch + range.n;
    const int64_t output = (image * problem_.queries + range.queries.begin) *
                               problem_.GetOutputsPerQuery() +
                           (problem_.sums_points ? 0 : range.points.begin);
    return Pixels{tensor.data, tensor.dtype, group_size, 1}.At(
        output, channel % group_size);
  }

  void SetLevels(Range points) {
    if (points.begin == first_level_point_) return;
    first_level_point_ = points.begin;
    for (int64_t i = 0, point = points.begin; i < kChunkSamples; ++i) {
      const DeformableLevel& level = problem_.GetLevel(point);
      chunk_->x.size[i] = level.width;
      chunk_->y.size[i] = level.height;
      chunk_->first_pixel[i] = level.first_pixel;
      if (++point == points.end) point = points.begin;
    }
  }

  void SetOrigins(const SampleRange& range) const {
    const WindowAxis y = problem_.y, x = problem_.x;
    const int64_t first_tap_y = range.points.begin / x.kernel_size,
                  first_tap_x = range.points.begin % x.kernel_size;
    int64_t row = range.queries.begin / x.output_size,
            column = range.queries.begin % x.output_size;
    DeformableChunk<T>& chunk = *chunk_;
    for (int64_t i = 0, count = chunk.count; i < count;) {
      int64_t tap_y = first_tap_y, tap_x = first_tap_x;
      for (const int64_t end = i + range.points.size(); i < end; ++i) {
        chunk.x.origin[i] = x.GetOrigin(column, tap_x);
        chunk.y.origin[i] = y.GetOrigin(row, tap_y);
        if (++tap_x == x.kernel_size) tap_x = 0, ++tap_y;
      }
      if (++column == x.output_size) column = 0, ++row;
    }
  }

  const Deformable& problem_;
  const DeformableSimd<T>& simd_;
  const Image positions_;
  const std::unique_ptr<DeformableChunk<T>> chunk_ =
      std::make_unique<DeformableChunk<T>>();
  int64_t first_level_point_ = -1;
  std::vector<T> substitute_, staged_rows_;
};

template <class T>
class DeformableEngine {
 public:
  DeformableEngine(const Deformable& problem, const ThreadPool& pool)
      : problem_(problem),
        pool_(pool),
        point_tiles_(Tiling::MakeEven(problem.points, kChunkSamples)),
        query_tiles_{problem.queries, point_tiles_.count() > 1
                                          ? 1
                                          : kChunkSamples / problem.points},
        work_(4.0 * problem.batch * problem.queries * problem.points *
              problem.heads * (problem.head_channels + 8)) {}

  void ComputeOutput(const Tensor& output) const {
    const DeformablePass pass = problem_.marks_non_finite
                                    ? DeformablePass::kMarkedValues
                                    : DeformablePass::kValues;
    const bool stream = ShouldStream(output, problem_.head_channels) &&
                        ShouldStream(output, output.shape.dims().back() /
                                                 problem_.GetOutputsPerQuery());
    const bool has_partial_sums =
        problem_.sums_points && point_tiles_.count() > 1;
    ForEachChunk(pass, [&](Workspace& workspace, const SampleRange& range,
                           DType dtype) {
      const Range channels = GetHeadChannels(range.head);
      const OutputRows<T> rows =
          workspace.GetOutputRows(range, output, channels);
      simd_.gather(workspace.chunk(), dtype, channels.size(), rows,
                   {has_partial_sums && range.points.begin > 0,
                    stream && !has_partial_sums && !workspace.IsStaged(rows)});
      workspace.CopyOutputs(range, output, channels, rows, /*to_rows=*/false);
    });
  }

  // `weight_gradient` is null if there are no weights.
  void ComputeSampleGradients(const Tensor& grad,
                              const Tensor& position_gradient,
                              const Tensor* weight_gradient) const {
    ForEachChunk(DeformablePass::kDerivatives, [&](Workspace& workspace,
                                                   const SampleRange& range,
                                                   DType dtype) {
      DeformableChunk<T>& chunk = workspace.chunk();
      simd_.compute_sample_gradients(
          problem_, dtype,
          workspace.ReadOutputGradient(range, grad,
                                       GetHeadChannels(range.head)),
          chunk);
      workspace.CopySamples(range, problem_.ViewPositions(position_gradient), 2,
                            chunk.position, /*to_chunk=*/false);
      if (weight_gradient == nullptr) return;
      workspace.CopySamples(range, problem_.ViewWeights(*weight_gradient), 1,
                            chunk.weight, /*to_chunk=*/false);
    });
  }

  // Each task owns some channels of one image's head, and adds the samples to
  // them in their order, so the sums do not depend on the tasks. It sums in
  // dense scratch memory: in the result, a head's pixels would map to a
  // fraction of the cache's sets.
  void ComputeValueGradient(const Tensor& grad, const Tensor& result) const {
    const int64_t head_count = problem_.batch * problem_.heads;
    const double work = work_ + result.shape.elements();
    const Tiling slices = Tiling::MakeEven(
        problem_.head_channels,
        CeilDiv(problem_.head_channels, CountSlices(head_count, work)),
        kCacheLineElements<T>);
    const Image gradient = problem_.ViewValue(result);
    CopyOptions options;
    options.stream = ShouldStream(result, problem_.head_channels) &&
                     ShouldStream(result, slices.size) &&
                     gradient.interleaved();
    pool_.RunWorkers(head_count * slices.count(), work, [&](TaskQueue& tasks) {
      Workspace workspace(problem_, simd_);
      Scratch<T> scratch;
      for (int64_t task; tasks.TryPop(task);) {
        const Range slice = slices.PopTile(task);
        const int64_t n = task / problem_.heads, head = task % problem_.heads;
        const Range channels = slice + head * problem_.head_channels;
        const int64_t pitch = RoundUp(channels.size(), simd_.lanes);
        T* sums = scratch.Reserve(problem_.pixels * pitch);
        std::fill_n(sums, problem_.pixels * pitch, T{0});
        for (int64_t i = 0; i < query_tiles_.count(); ++i) {
          for (int64_t k = 0; k < point_tiles_.count(); ++k) {
            const SampleRange range{n, head, query_tiles_[i], point_tiles_[k]};
            workspace.PlanCorners(range, DeformablePass::kValues,
                                  ViewInterleaved(sums, pitch));
            simd_.scatter(workspace.chunk(), channels.size(),
                          workspace.ReadOutputGradient(range, grad, channels));
          }
        }
        CopyPixels(ViewInterleaved(sums, pitch),
                   gradient.At(n, 0, 0, channels.begin), problem_.pixels,
                   channels.size(), options);
      }
    });
  }

 private:
  using Workspace = ChunkWorkspace<T>;

  Range GetHeadChannels(int64_t head) const {
    return Range{0, problem_.head_channels} + head * problem_.head_channels;
  }

  // Each slice of a head plans the corners again, so heads are split only if
  // there are too few to balance the threads.
  int64_t CountSlices(int64_t head_count, double work) const {
    const int64_t thread_count = pool_.GetThreadCount(work);
    if (head_count % thread_count == 0 || head_count > 4 * thread_count)
      return 1;
    return thread_count / std::gcd(thread_count, head_count);
  }

  // Returns the value in a form that the kernels can read. A copy has one
  // vector of padding at its end.
  Image StageValue(Scratch<T>& scratch) const {
    const Image value = problem_.ViewValue(problem_.value);
    if (value.interleaved() && problem_.head_channels % simd_.lanes == 0)
      return value;
    const Image staged = AllocateImage(value, scratch);
    CopyImage(value, staged, pool_);
    return staged;
  }

  // Calls `body(workspace, range, value_dtype)` in parallel, with the corners
  // planned in the value. One thread gets all points of a query, in order.
  template <class Body>
  void ForEachChunk(DeformablePass pass, const Body& body) const {
    Scratch<T> scratch;
    const Image value = StageValue(scratch);
    // Long ranges, since adjacent queries tend to read the same pixels.
    const Tiling tile_ranges = Tiling::MakeEven(
        query_tiles_.count(), CeilDiv(problem_.batch * query_tiles_.count(),
                                      16 * pool_.GetThreadCount(work_)));
    const auto run_tasks = [&](TaskQueue& tasks) {
      Workspace workspace(problem_, simd_);
      for (int64_t n; tasks.TryPop(n);) {
        const Range tiles = tile_ranges.PopTile(n);
        for (int64_t i = tiles.begin; i < tiles.end; ++i) {
          for (int64_t head = 0; head < problem_.heads; ++head) {
            const Pixels first = value.At(n, 0, 0, GetHeadChannels(head).begin);
            for (int64_t k = 0; k < point_tiles_.count(); ++k) {
              const SampleRange range{n, head, query_tiles_[i],
                                      point_tiles_[k]};
              workspace.PlanCorners(range, pass, first);
              body(workspace, range, first.dtype);
            }
          }
        }
      }
    };
    pool_.RunWorkers(problem_.batch * tile_ranges.count(), work_, run_tasks);
  }

  const Deformable& problem_;
  const ThreadPool& pool_;
  const Tiling point_tiles_, query_tiles_;
  const double work_;
  const DeformableSimd<T> simd_ = DeformableSimd<T>::Get();
};

}  // namespace

void Forward(const Deformable& problem, const Tensor& result,
             const ThreadPool& pool) {
  if (problem.points == 0) return Clear(result, pool);
  WithAccumulator(result.dtype, [&](auto zero) {
    DeformableEngine<decltype(zero)>(problem, pool).ComputeOutput(result);
  });
}

void Backward(const Deformable& problem, Gradient gradient,
              const Tensor& result, const ThreadPool& pool) {
  if (problem.points == 0) return Clear(result, pool);
  WithAccumulator(result.dtype, [&](auto zero) {
    const DeformableEngine<decltype(zero)> engine(problem, pool);
    if (gradient.wrt == 0) {
      engine.ComputeValueGradient(gradient.grad, result);
    } else {
      engine.ComputeSampleGradients(
          gradient.grad, result,
          problem.weights ? &gradient.joint_results[0] : nullptr);
    }
  });
}

}  // namespace vision_ops::cpu
