// The gradient of either input, as a gather. A task owns a tile of that input,
// the "own" input, and sums the "other" input's pixels weighted by the volume's
// gradient. For `b` the displacements are negated, and the weights are indexed
// by the other pixel instead of the own pixel.
#include <algorithm>
#include <optional>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/correlation/cpu/grouped.h"
#include "cc/kernels/correlation/cpu/interleaved_backward.h"
#include "cc/kernels/correlation/cpu/planar_simd.h"
#include "cc/kernels/correlation/cpu/row_schedule.h"
#include "cc/kernels/correlation/cpu/tile_io.h"
#include "cc/kernels/correlation/cpu/tile_plan.h"

namespace vision_ops::cpu {
namespace {

template <class T>
class PlanarBackwardWorker {
 public:
  PlanarBackwardWorker(const SubsampledProblem& subsampled,
                       const TilePlan& plan, int wrt, const Image& result)
      : subsampled_(subsampled),
        plan_(plan),
        y_(subsampled.y),
        x_(subsampled.x),
        wrt_a_(wrt == 0),
        own_(subsampled.GetView(
            wrt_a_ ? subsampled.problem.a : subsampled.problem.b, wrt)),
        other_(subsampled.GetView(
            wrt_a_ ? subsampled.problem.b : subsampled.problem.a, 1 - wrt)),
        result_(result) {}

  void Run(const Tile& tile, const std::optional<Tile>& next_tile) {
    EnqueuePrefetches(tile, next_tile);
    ForEachChannelBlock(
        subsampled_, tile.planes.groups, [&](Range channels, Range groups) {
          RunChannelBlock(tile.n, tile.rows, tile.columns, channels, groups);
        });
  }

 private:
  // The gradient of `a` reads all its weights first, and that of `b` row by
  // row.
  void EnqueuePrefetches(const Tile& tile,
                         const std::optional<Tile>& next_tile) {
    prefetch_.Clear();
    const auto& [n, rows, columns, planes] = tile;
    const Range channels = subsampled_.GetChannels(planes.groups);
    const Range other_rows = GetPartnerRange(y_, rows, planes.p) &
                             Range{0, other_.height},
                other_columns = GetPartnerRange(x_, columns, planes.q);
    const bool is_compact =
        y_.step <= 2 && plan_.p.count() * plan_.q.count() == 1;
    for (int64_t y = other_rows.begin + 1; is_compact && y < other_rows.end;
         ++y) {
      EnqueueImagePrefetch(other_, n, {y, y + 1}, other_columns, channels,
                           prefetch_);
      if (wrt_a_) continue;
      // The displacements that map this row into the tile.
      const Range p = GetStepsInside(y + y_.first, y_.step, rows) & planes.p;
      const Range i = y_.GetCoveringOutputs({y, y + 1});
      if (p.size() * 2 < planes.p.size() || i.empty()) continue;
      EnqueueVolumePrefetch(
          subsampled_,
          {n, {i.end - 1, i.end}, x_.GetCoveringOutputs(other_columns), planes},
          prefetch_);
    }
    EnqueueImagePrefetch(result_, n, rows, columns, channels, prefetch_);
    if (!next_tile || !is_compact) return;
    const Tile& next = *next_tile;
    const Range next_y = GetPartnerRange(y_, next.rows, next.planes.p),
                first = {next_y.begin, next_y.begin + 1};
    const Range next_x = GetPartnerRange(x_, next.columns, next.planes.q);
    EnqueueImagePrefetch(other_, next.n, first, next_x, channels, prefetch_);
    if (!wrt_a_ && y_.displacements > 1) return;
    EnqueueVolumePrefetch(
        subsampled_,
        {next.n, y_.GetCoveringOutputs(wrt_a_ ? next.rows : first),
         x_.GetCoveringOutputs(wrt_a_ ? next.columns : next_x), next.planes},
        prefetch_);
  }

  void RunChannelBlock(int64_t n, Range rows, Range columns, Range channels,
                       Range groups) {
    n_ = n;
    rows_ = rows;
    channels_ = channels;
    own_x_ = {columns.begin,
              columns.begin + RoundUp(columns.size(), kCacheLineElements<T>)};
    pitch_ = GetOddPitch<T>(own_x_.size());
    const int64_t row_size = channels.size() * pitch_;
    sums_ = sums_scratch_.Reserve(rows.size() * row_size);
    std::fill_n(sums_, rows.size() * row_size, T{0});
    own_pixels_ = sums_;  // Not read if `multiply_`.
    if (!multiply_) {
      own_pixels_ = own_scratch_.Reserve(rows.size() * row_size);
      for (int64_t r = 0; r < rows.size(); ++r) {
        LoadPlanarRow(own_, n, rows.begin + r, own_x_, channels,
                      own_pixels_ + r * row_size, pitch_);
      }
    }
    for (int64_t p = 0; p < plan_.p.count(); ++p) {
      if (!HasContribution(y_, rows, plan_.p[p], other_.height)) continue;
      for (int64_t q = 0; q < plan_.q.count(); ++q) {
        if (!HasContribution(x_, columns, plan_.q[q], other_.width)) continue;
        AccumulatePlanes({plan_.p[p], plan_.q[q], groups});
      }
    }
    for (int64_t r = 0; r < rows.size(); ++r) {
      CopyPixels(ViewPlanar(sums_ + r * row_size, pitch_),
                 result_.At(n, rows.begin + r, columns.begin, channels.begin),
                 columns.size(), channels.size(),
                 {subsampled_.problem.GetScale()});
    }
  }

  // The other input's positions that `own` reads at `displacements`.
  Range GetPartnerRange(const CorrelationAxis& axis, Range own,
                        Range displacements) const {
    return axis.GetPartnerRange(own, displacements, wrt_a_);
  }

  bool HasContribution(const CorrelationAxis& axis, Range own,
                       Range displacements, int64_t other_size) const {
    const Range partners = GetPartnerRange(axis, own, displacements);
    if (multiply_ && (partners & Range{0, other_size}).empty()) return false;
    return !axis.GetCoveringOutputs(wrt_a_ ? own : partners).empty();
  }

  void AccumulatePlanes(const PlaneRange& planes) {
    const Range other_x = GetPartnerRange(x_, own_x_, planes.q);
    const bool shares_columns = !wrt_a_ && subsampled_.folded_groups == 1;
    const Range weights_x = shares_columns ? other_x : own_x_;
    const int64_t other_pitch = GetOddPitch<T>(other_x.size());
    const int64_t pitch = GetOddPitch<T>(weights_x.size() + x_.kernel - 1);
    const int64_t q_stride = planes.groups.size() * pitch;
    const int64_t p_stride = planes.q.size() * q_stride;
    const int64_t row_weights_stride = wrt_a_ ? planes.p.size() * p_stride : 0;
    T* other = other_scratch_.Reserve(channels_.size() * other_pitch);
    T* weights = weights_scratch_.Reserve(
        (rows_.size() - 1) * row_weights_stride + planes.p.size() * p_stride);
    for (int64_t r = 0; r < rows_.size(); ++r) {
      const Range row = {rows_.begin + r, rows_.begin + r + 1};
      bool is_scheduled = false;
      for (int64_t p = planes.p.begin; p < planes.p.end; ++p) {
        if (!HasContribution(y_, row, {p, p + 1}, other_.height)) continue;
        schedule_.Add(
            {GetPartnerRange(y_, row, {p, p + 1}).begin, p,
             r * channels_.size() * pitch_,
             r * row_weights_stride + (p - planes.p.begin) * p_stride});
        is_scheduled = true;
      }
      if (wrt_a_ && is_scheduled) {
        LoadWeights(row.begin, weights_x, planes,
                    weights + r * row_weights_stride, pitch);
      }
    }
    const int64_t step = wrt_a_ ? x_.step : -x_.step;
    const int64_t shift =
        GetPartnerRange(x_, own_x_, {planes.q.begin, planes.q.begin + 1})
            .begin -
        other_x.begin;
    for (const RowSchedule::Batch& batch : schedule_.TakeBatches()) {
      LoadPlanarRow(other_, n_, batch.other_y, other_x, channels_, other,
                    other_pitch);
      if (!wrt_a_) {
        LoadWeights(
            batch.other_y, weights_x, {batch.p, planes.q, planes.groups},
            weights + (batch.p.begin - planes.p.begin) * p_stride, pitch);
      }
      for (int64_t g = planes.groups.begin; g < planes.groups.end; ++g) {
        const Range block_channels =
            (subsampled_.GetChannels(g) & channels_) + -channels_.begin;
        simd_.accumulate_gradient(
            {other + block_channels.begin * other_pitch + shift, other_pitch,
             step, own_pixels_ + block_channels.begin * pitch_,
             batch.own_offsets, pitch_,
             weights + (g - planes.groups.begin) * pitch +
                 (shares_columns ? shift : 0),
             batch.volume_offsets, q_stride + (shares_columns ? step : 0),
             batch.count, planes.q.size(), block_channels.size(), own_x_.size(),
             multiply_, &prefetch_},
            sums_ + block_channels.begin * pitch_);
      }
    }
  }

  // Loads, for each position of row `y`, the sum of the gradients of the
  // windows that contain it.
  void LoadWeights(int64_t y, Range x, const PlaneRange& planes, T* to,
                   int64_t pitch) {
    if (subsampled_.folded_groups == 1)
      return LoadWeightPlanes(y, x, planes, to, pitch);
    // With folded groups the displacements are far apart, so each plane holds
    // only the positions that it pairs with `x`.
    for (int64_t p = planes.p.begin; p < planes.p.end; ++p) {
      for (int64_t q = planes.q.begin; q < planes.q.end; ++q, to += pitch) {
        LoadWeightPlanes(y, wrt_a_ ? x : GetPartnerRange(x_, x, {q, q + 1}),
                         {{p, p + 1}, {q, q + 1}, planes.groups}, to, pitch);
      }
    }
  }

  void LoadWeightPlanes(int64_t y, Range x, const PlaneRange& planes, T* to,
                        int64_t pitch) {
    const int64_t size = planes.count() * pitch;
    const Range i = y_.GetCoveringOutputs({y, y + 1}),
                j = x_.GetCoveringOutputs(x);
    // Each output's gradient goes to the last position of its window.
    T* window_ends =
        x_.kernel > 1 ? window_ends_scratch_.Reserve(size + x_.kernel) : to;
    if (j.size() < x.size() + x_.kernel - 1)
      std::fill_n(window_ends, size, T{0});
    const int64_t first =
        x_.GetPositionRange({j.begin, j.begin + 1}).end - 1 - x.begin;
    ForEachPlaneRun(
        subsampled_, planes, n_, i.begin, j.begin,
        {window_ends + first, kTypeOf<T>, x_.stride, pitch},
        [&](const Pixels& grad, const Pixels& scratch, int64_t count, Range q) {
          const Range outputs =
              (wrt_a_ ? j
                      : x_.GetCoveringOutputs(GetPartnerRange(x_, own_x_, q))) +
              -j.begin;
          if (outputs.empty()) return;
          CopyPixels(grad.At(outputs.begin), scratch.At(outputs.begin),
                     outputs.size(), count,
                     {1, i.size(), subsampled_.volume.image.row_stride});
        });
    if (x_.kernel > 1)
      simd_.sum_windows(window_ends, subsampled_.problem.x.kernel,
                        subsampled_.folded_groups, size, to);
  }

  const SubsampledProblem& subsampled_;
  const TilePlan& plan_;
  const CorrelationAxis &y_, &x_;
  const bool wrt_a_;
  const bool multiply_ = subsampled_.problem.multiply;
  const Image own_, other_, result_;
  const PlanarSimd<T> simd_ = PlanarSimd<T>::Get();
  Scratch<T> sums_scratch_, own_scratch_, other_scratch_, weights_scratch_,
      window_ends_scratch_;
  RowSchedule schedule_;
  PrefetchQueue prefetch_;

  // The current tile. `sums_` and `own_pixels_` are [row][channel][pitch].
  int64_t n_, pitch_;
  Range rows_, own_x_, channels_;
  T *sums_, *own_pixels_;
};

}  // namespace

void Backward(const Correlation& problem, Gradient gradient,
              const Tensor& result, const ThreadPool& pool) {
  const SubsampledProblem subsampled(problem, gradient.grad);
  if (subsampled.is_subsampled()) Clear(result, pool);
  const Image image = subsampled.GetView(result, gradient.wrt);
  if (image.height == 0 || image.width == 0) return;
  if (CanUseGroupedPath(subsampled))
    return RunGroupedBackward(subsampled, gradient.wrt, image, pool);
  if (CanUseInterleavedBackward(subsampled, image))
    return RunInterleavedBackward(subsampled, gradient.wrt, image, pool);
  const TilePlan plan(subsampled, image.height, image.width, true);
  WithAccumulator(result.dtype, [&](auto zero) {
    pool.RunWorkers(plan.GetTaskCount(), subsampled.EstimateWork(),
                    [&](TaskQueue& tasks) {
                      PlanarBackwardWorker<decltype(zero)> worker(
                          subsampled, plan, gradient.wrt, image);
                      plan.ForEachTile(tasks, worker);
                    });
  });
}

}  // namespace vision_ops::cpu
