#include "cc/kernels/correlation/cpu/interleaved_backward.h"

#include <algorithm>
#include <cstdlib>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/correlation/cpu/interleaved_simd.h"
#include "cc/kernels/correlation/cpu/tile_io.h"

namespace vision_ops::cpu {
namespace {

// Bounds on the data that one row of a tile reads: the target, which fits the
// L2 cache, and the hard limit.
constexpr int64_t kL2BudgetBytes = 300 << 10;
constexpr int64_t kMaxScratchBytes = 8 << 20;

int64_t GetBytesPerColumn(const SubsampledProblem& subsampled) {
  const int64_t rows = subsampled.y.displacements;
  return subsampled.y.GetDisplacementRange({0, rows}).size() *
         (subsampled.group_channels + rows * subsampled.x.displacements) *
         SizeOf(GetAccumulatorType(subsampled.problem.a.dtype));
}

// Half of this width still holds several register tiles.
int64_t GetMinStripWidth(const SubsampledProblem& subsampled) {
  return 32 * std::abs(subsampled.x.step);
}

// A rectangle of an image in the accumulator type, with zeros outside the
// image.
template <class T>
struct StagedRegion {
  void Load(const Image& image, int64_t n, Range y, Range x) {
    const bool in_place = IsInterleaved<T>(image.first) && y.begin >= 0 &&
                          y.end <= image.height && x.begin >= 0 &&
                          x.end <= image.width;
    pixel_stride = in_place ? image.first.pixel_stride : image.channels;
    row_stride = in_place ? image.row_stride : x.size() * pixel_stride;
    origin = -y.begin * row_stride - x.begin * pixel_stride;
    data = in_place ? static_cast<T*>(image.At(n, y.begin, x.begin).data)
                    : scratch.Reserve(y.size() * row_stride);
    for (int64_t i = 0; !in_place && !x.empty() && i < y.size(); ++i)
      LoadInterleavedRow(image, n, y.begin + i, x, data + i * row_stride,
                         pixel_stride);
  }

  // Pixel (y, x) of the image starts at
  // `data[origin + y * row_stride + x * pixel_stride]`.
  T* data = nullptr;
  int64_t origin = 0, row_stride = 0, pixel_stride = 0;
  Scratch<T> scratch;
};

template <class T>
class InterleavedBackwardWorker {
 public:
  InterleavedBackwardWorker(const SubsampledProblem& subsampled, int wrt,
                            const Image& result)
      : subsampled_(subsampled),
        y_(subsampled.y),
        x_(subsampled.x),
        wrt_a_(wrt == 0),
        sign_(wrt_a_ ? 1 : -1),
        own_(subsampled.GetView(
            wrt_a_ ? subsampled.problem.a : subsampled.problem.b, wrt)),
        other_(subsampled.GetView(
            wrt_a_ ? subsampled.problem.b : subsampled.problem.a, 1 - wrt)),
        grad_(subsampled.volume.image),
        result_(result) {
    grad_.channels = y_.displacements * x_.displacements;
    grad_.first.channel_stride = 1;
  }

  void Run(int64_t n, Range rows, Range columns) {
    Range other_rows = y_.GetPartnerRange(rows, {0, y_.displacements}, wrt_a_),
          other_columns =
              x_.GetPartnerRange(columns, {0, x_.displacements}, wrt_a_);
    // Only an absolute difference with the outside of `b` has a gradient.
    if (multiply_ || !wrt_a_) {
      other_rows = other_rows & Range{0, other_.height};
      other_columns = other_columns & Range{0, other_.width};
    }
    const Range weights_x = wrt_a_ ? columns : other_columns;
    others_.Load(other_, n, other_rows, other_columns);
    weights_.Load(grad_, n, wrt_a_ ? rows : other_rows, weights_x);
    const int64_t step_y = sign_ * y_.step, step_x = sign_ * x_.step;
    const int64_t first_x = columns.begin + sign_ * x_.first;
    const bool in_place = IsInterleaved<T>(result_.first);

    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t first_y = y + sign_ * y_.first;
      prefetch_.Clear();
      if (in_place) {
        const int64_t next_other_y =
            first_y + std::max<int64_t>(step_y * (y_.displacements - 1), 0) + 1;
        const int64_t weights_y = wrt_a_ ? y + 1 : next_other_y;
        EnqueueImagePrefetch(grad_, n, {weights_y, weights_y + 1}, weights_x,
                             {0, grad_.channels}, prefetch_);
        EnqueueImagePrefetch(other_, n, {next_other_y, next_other_y + 1},
                             other_columns, {0, other_.channels}, prefetch_);
        EnqueueImagePrefetch(result_, n, {y + 1, y + 2}, columns,
                             {0, other_.channels}, prefetch_);
      }
      const Pixels to = result_.At(n, y, columns.begin);
      const Pixels sums =
          in_place
              ? to
              : ViewInterleaved(sums_.Reserve(columns.size() * other_.channels),
                                other_.channels);
      if (!multiply_) own_row_.Load(own_, n, {y, y + 1}, columns);
      // For `b` the weights are indexed by the other pixel, so they shift with
      // the displacement.
      const int64_t weights_shift = !wrt_a_;
      ComputeRow(
          {others_.data,
           {others_.origin + first_y * others_.row_stride +
                first_x * others_.pixel_stride,
            others_.pixel_stride, step_y * others_.row_stride,
            step_x * others_.pixel_stride},
           weights_.data,
           {weights_.origin + (wrt_a_ ? y : first_y) * weights_.row_stride +
                (wrt_a_ ? columns.begin : first_x) * weights_.pixel_stride,
            weights_.pixel_stride,
            x_.displacements + weights_shift * step_y * weights_.row_stride,
            1 + weights_shift * step_x * weights_.pixel_stride},
           GetStepsInside(first_y, step_y, other_rows) &
               Range{0, y_.displacements},
           x_.displacements,
           step_x,
           other_columns + -first_x,
           /*partial_sums=*/nullptr,
           static_cast<T*>(sums.data),
           sums.pixel_stride,
           columns.size(),
           other_.channels,
           static_cast<T>(subsampled_.problem.GetScale()),
           multiply_ ? nullptr : own_row_.data,
           own_row_.pixel_stride,
           &prefetch_});
      if (!in_place) CopyPixels(sums, to, columns.size(), other_.channels);
    }
  }

 private:
  // Adjacent tiles read the same pixels. With many displacements and channels,
  // those stay in the L2 cache only if a pass covers few vertical
  // displacements.
  void ComputeRow(const InterleavedGradientParams<T>& params) {
    const int64_t bytes_per_row = params.displacements * std::abs(params.step) *
                                  params.channels * sizeof(T);
    const Tiling passes = Tiling::MakeEven(
        params.p.size(),
        std::max<int64_t>(kL2BudgetBytes / 2 / bytes_per_row, 1));
    InterleavedGradientParams<T> pass = params;
    for (int64_t i = 0; i + 1 < passes.count(); ++i) {
      pass.p = passes[i] + params.p.begin;
      pass.sums = partial_sums_[i % 2].Reserve(params.width * params.channels);
      pass.pitch = params.channels;
      simd_.compute_gradient_row(pass);
      pass.partial_sums = pass.sums;
      pass.p = {pass.p.end, params.p.end};
    }
    pass.sums = params.sums;
    pass.pitch = params.pitch;
    simd_.compute_gradient_row(pass);
  }

  const SubsampledProblem& subsampled_;
  const CorrelationAxis &y_, &x_;
  const bool wrt_a_;
  const int64_t sign_;
  const bool multiply_ = subsampled_.problem.multiply;
  const Image own_, other_;
  Image grad_;  // With the displacements as its channels.
  const Image& result_;
  const InterleavedSimd<T> simd_ = InterleavedSimd<T>::Get();
  StagedRegion<T> own_row_, others_, weights_;
  Scratch<T> sums_, partial_sums_[2];
  PrefetchQueue prefetch_;
};

}  // namespace

bool CanUseInterleavedBackward(const SubsampledProblem& subsampled,
                               const Image& result) {
  const Correlation& problem = subsampled.problem;
  const Image a = subsampled.GetView(problem.a, 0);
  const auto is_pointwise = [](const CorrelationAxis& axis, int64_t size) {
    return axis.kernel == 1 && axis.stride == 1 && axis.origin == 0 &&
           axis.outputs == size;
  };
  return problem.layout == Layout::kChannelsLast && !problem.grouped &&
         is_pointwise(subsampled.y, a.height) &&
         is_pointwise(subsampled.x, a.width) && a.channels >= 16 &&
         subsampled.x.displacements >= kMinTilePixels - 1 &&
         result.width >= kMinTilePixels * std::abs(subsampled.x.step) &&
         GetBytesPerColumn(subsampled) <=
             kMaxScratchBytes /
                 std::max(
                     GetMinStripWidth(subsampled),
                     subsampled.x
                         .GetDisplacementRange({0, subsampled.x.displacements})
                         .size());
}

void RunInterleavedBackward(const SubsampledProblem& subsampled, int wrt,
                            const Image& result, const ThreadPool& pool) {
  const int64_t max_strip_width =
      std::max(kL2BudgetBytes / GetBytesPerColumn(subsampled),
               GetMinStripWidth(subsampled));
  const int64_t strip_count = CeilDiv(result.width, max_strip_width);
  // No sum depends on the tiling, so the tiling may depend on the thread count.
  const int64_t band_count =
      CeilDiv(4 * pool.GetThreadCount(subsampled.EstimateWork()),
              result.batch * strip_count);
  const Tiling rows = Tiling::MakeEven(
      result.height, std::min<int64_t>(CeilDiv(result.height, band_count), 24));
  WithAccumulator(result.dtype(), [&](auto zero) {
    pool.RunWorkers(result.batch * strip_count * rows.count(),
                    subsampled.EstimateWork(), [&](TaskQueue& tasks) {
                      InterleavedBackwardWorker<decltype(zero)> worker(
                          subsampled, wrt, result);
                      for (int64_t task; tasks.TryPop(task);) {
                        const Range band = rows.PopTile(task);
                        const int64_t strip = task % strip_count;
                        worker.Run(task / strip_count, band,
                                   {result.width * strip / strip_count,
                                    result.width * (strip + 1) / strip_count});
                      }
                    });
  });
}

}  // namespace vision_ops::cpu
