// The cost volume. Each pair of pixels is compared once, and the kernel windows
// then sum the comparisons.
#include <algorithm>
#include <optional>
#include <vector>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/correlation/cpu/grouped.h"
#include "cc/kernels/correlation/cpu/interleaved_forward.h"
#include "cc/kernels/correlation/cpu/interleaved_simd.h"
#include "cc/kernels/correlation/cpu/planar_simd.h"
#include "cc/kernels/correlation/cpu/row_schedule.h"
#include "cc/kernels/correlation/cpu/tile_io.h"
#include "cc/kernels/correlation/cpu/tile_plan.h"

namespace vision_ops::cpu {
namespace {

template <class T>
class CorrelationForwardWorker {
 public:
  CorrelationForwardWorker(const SubsampledProblem& subsampled, bool stream)
      : subsampled_(subsampled),
        stream_(stream),
        y_(subsampled.y),
        x_(subsampled.x),
        a_(subsampled.GetView(subsampled.problem.a, 0)),
        b_(subsampled.GetView(subsampled.problem.b, 1)) {}

  void Run(const Tile& tile, const std::optional<Tile>& next_tile) {
    const auto& [n, rows, columns, planes] = tile;
    n_ = n;
    planes_ = planes;
    const Range positions = x_.GetPositionRange(columns);
    width_ =
        RoundUp(positions.size(), use_interleaved_ ? 1 : kCacheLineElements<T>);
    pixel_stride_ = use_interleaved_ ? planes.count() : 1;
    a_columns_ = {positions.begin, positions.begin + width_};
    const Range displacements = x_.GetDisplacementRange(planes.q);
    b_columns_ = {a_columns_.begin + displacements.begin,
                  a_columns_.end + displacements.end - 1};
    row_size_ = RoundUp(planes.count() * width_, kCacheLineElements<T>);
    FindActiveRows(rows);
    // The horizontal window reads past the last plane.
    volume_ = volume_scratch_.Reserve(active_rows_.size() * row_size_ +
                                      x_.kernel * pixel_stride_);
    if (!active_rows_.empty()) {
      EnqueuePrefetches(tile, next_tile);
      ClearSkippedPlanes();
      use_interleaved_ ? CompareInterleaved() : ComparePlanar();
    }
    for (int64_t i = rows.begin; i < rows.end; ++i) StoreOutputRow(i, columns);
  }

 private:
  // Whether a comparison can be nonzero, given which operands are inside their
  // images.
  bool CanBeNonzero(bool a_inside, bool b_inside) const {
    return subsampled_.problem.multiply ? a_inside && b_inside
                                        : a_inside || b_inside;
  }
  bool CanBeNonzero(int64_t y, Range displacements) const {
    return CanBeNonzero(Range{0, a_.height}.contains(y) &&
                            !(a_columns_ & Range{0, a_.width}).empty(),
                        !((displacements + y) & Range{0, b_.height}).empty() &&
                            !(b_columns_ & Range{0, b_.width}).empty());
  }

  void FindActiveRows(Range rows) {
    active_rows_.clear();
    const Range displacements = y_.GetDisplacementRange(planes_.p);
    int64_t y = y_.GetPositionRange(rows).begin;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const Range window = y_.GetPositionRange({i, i + 1});
      for (y = std::max(y, window.begin); y < window.end; ++y) {
        if (CanBeNonzero(y, displacements)) active_rows_.push_back(y);
      }
    }
  }

  void EnqueuePrefetches(const Tile& tile,
                         const std::optional<Tile>& next_tile) {
    prefetch_.Clear();
    const Range displacements = y_.GetDisplacementRange(planes_.p);
    if (displacements.size() <= 2 * planes_.p.size()) {
      EnqueueImagePrefetch(b_, n_,
                           {active_rows_[0] + displacements.begin + 1,
                            active_rows_.back() + displacements.end},
                           b_columns_, subsampled_.GetChannels(planes_.groups),
                           prefetch_);
    }
    if (!stream_) EnqueueVolumePrefetch(subsampled_, tile, prefetch_);
    if (!next_tile) return;
    const auto& [n, rows, columns, planes] = *next_tile;
    const Range next_rows = y_.GetPositionRange(rows),
                next_columns = x_.GetPositionRange(columns);
    const Range channels = subsampled_.GetChannels(planes.groups);
    const int64_t first = next_rows.begin + y_.GetDisplacement(planes.p.begin);
    if (y_.stride <= y_.kernel)
      EnqueueImagePrefetch(a_, n, next_rows, next_columns, channels, prefetch_);
    EnqueueImagePrefetch(b_, n, {first, first + 1}, next_columns, channels,
                         prefetch_);
  }

  // Reducing each vector's lanes is worthwhile only for pixels of enough cache
  // lines; fewer suffice without padding or transposition. The upper bounds
  // limit a tile's copy of all channels to a few megabytes.
  bool ShouldUseInterleaved() const {
    const int64_t cache_lines = a_.channels / kCacheLineElements<T>;
    const int64_t min_cache_lines = a_.channels % kCacheLineElements<T> ? 6
                                    : a_.interleaved()                  ? 2
                                                                        : 4;
    return interleaved_simd_.compare && subsampled_.problem.groups == 1 &&
           cache_lines >= min_cache_lines && cache_lines <= 32 &&
           std::max(y_.kernel, x_.kernel) <= 9;
  }

  // Schedules active row `r`, which starts at `own_offset`, at each vertical
  // displacement that can be nonzero.
  void ScheduleRow(int64_t r, int64_t own_offset, int64_t p_stride) {
    for (int64_t p = planes_.p.begin; p < planes_.p.end; ++p) {
      const int64_t offset = r * row_size_ + (p - planes_.p.begin) * p_stride;
      if (IsSkipped(r, p)) continue;
      schedule_.Add(
          {active_rows_[r] + y_.GetDisplacement(p), p, own_offset, offset});
    }
  }

  bool IsSkipped(int64_t r, int64_t p) const {
    return !CanBeNonzero(active_rows_[r], y_.GetDisplacementRange({p, p + 1}));
  }

  // Zeroes the comparisons that ScheduleRow skips.
  void ClearSkippedPlanes() {
    const int64_t p_stride = planes_.q.size() * planes_.groups.size() * width_;
    for (size_t r = 0; r < active_rows_.size(); ++r) {
      T* row = volume_ + r * row_size_;
      for (int64_t p = planes_.p.begin; p < planes_.p.end; ++p) {
        if (!IsSkipped(r, p)) continue;
        if (use_interleaved_) {
          // The planes are not contiguous, so this clears all of them.
          std::fill_n(row, row_size_, T{0});
          break;
        }
        std::fill_n(row + (p - planes_.p.begin) * p_stride, p_stride, T{0});
      }
    }
  }

  void CompareInterleaved() {
    const bool multiply = subsampled_.problem.multiply;
    const int64_t channels = RoundUp(a_.channels, kCacheLineElements<T>);
    const int64_t b_pitch = channels < 8 * kCacheLineElements<T>
                                ? channels
                                : GetOddPitch<T>(channels);
    const int64_t rows = active_rows_.size(), count = planes_.q.size();
    const bool in_place = IsInterleaved<T>(a_.first) &&
                          channels == a_.channels && a_columns_.begin >= 0 &&
                          a_columns_.end <= a_.width && active_rows_[0] >= 0 &&
                          active_rows_.back() < a_.height;
    const int64_t a_pitch = in_place ? a_.first.pixel_stride : channels;
    T* a = in_place ? static_cast<T*>(a_.At(n_, 0, a_columns_.begin).data)
                    : a_scratch_.Reserve(rows * width_ * channels);
    T* b = b_scratch_.Reserve(b_columns_.size() * b_pitch);
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t own_offset =
          in_place ? active_rows_[r] * a_.row_stride : r * width_ * channels;
      if (!in_place)
        LoadInterleavedRow(a_, n_, active_rows_[r], a_columns_, a + own_offset,
                           channels);
      ScheduleRow(r, own_offset, count);
    }
    const int64_t first =
        a_columns_.begin + x_.GetDisplacement(planes_.q.begin);
    const Range inside = (multiply ? Range{0, b_.width} : b_columns_) + -first;
    for (const RowSchedule::Batch& batch : schedule_.TakeBatches()) {
      LoadInterleavedRow(b_, n_, batch.other_y, b_columns_, b, b_pitch);
      blocks_.Reset(count, x_.step, b_pitch);
      for (int64_t i = 0; i < batch.count; ++i) {
        blocks_.AddRow(b + (first - b_columns_.begin) * b_pitch, inside,
                       batch.own_offsets[i], batch.volume_offsets[i]);
      }
      interleaved_simd_.compare({a, a_pitch, &blocks_, volume_, pixel_stride_,
                                 width_, channels, multiply, /*scale=*/1,
                                 &prefetch_});
    }
  }

  void ComparePlanar() {
    const int64_t p_stride = planes_.q.size() * planes_.groups.size() * width_;
    const int64_t a_pitch = GetOddPitch<T>(width_);
    const int64_t b_pitch = GetOddPitch<T>(b_columns_.size());
    const int64_t rows = active_rows_.size();
    ForEachChannelBlock(
        subsampled_, planes_.groups, [&](Range channels, Range groups) {
          const int64_t a_size = channels.size() * a_pitch;
          T* a = a_scratch_.Reserve(rows * a_size);
          T* b = b_scratch_.Reserve(channels.size() * b_pitch);
          for (int64_t r = 0; r < rows; ++r) {
            LoadPlanarRow(a_, n_, active_rows_[r], a_columns_, channels,
                          a + r * a_size, a_pitch);
            ScheduleRow(r, r * a_size, p_stride);
          }
          const int64_t shift = a_columns_.begin +
                                x_.GetDisplacement(planes_.q.begin) -
                                b_columns_.begin;
          for (const RowSchedule::Batch& batch : schedule_.TakeBatches()) {
            LoadPlanarRow(b_, n_, batch.other_y, b_columns_, channels, b,
                          b_pitch);
            for (int64_t g = groups.begin; g < groups.end; ++g) {
              const Range group = subsampled_.GetChannels(g);
              const Range block_channels = (group & channels) + -channels.begin;
              planar_simd_.compare(
                  {b + block_channels.begin * b_pitch + shift, b_pitch, x_.step,
                   a + block_channels.begin * a_pitch, batch.own_offsets,
                   a_pitch, volume_ + (g - planes_.groups.begin) * width_,
                   batch.volume_offsets, planes_.groups.size() * width_,
                   batch.count, planes_.q.size(), block_channels.size(), width_,
                   subsampled_.problem.multiply, &prefetch_},
                  /*accumulate=*/group.begin < channels.begin);
            }
          }
        });
  }

  // Sums the kernel windows of output row `i` and writes them to the result.
  void StoreOutputRow(int64_t i, Range columns) {
    const Range window = y_.GetPositionRange({i, i + 1});
    const auto first = std::lower_bound(active_rows_.begin(),
                                        active_rows_.end(), window.begin);
    const int64_t count =
        std::lower_bound(first, active_rows_.end(), window.end) - first;
    T* row = volume_ + (first - active_rows_.begin()) * row_size_;
    if (count != 1) {
      T* sums = column_sums_.Reserve(row_size_ + x_.kernel * pixel_stride_);
      planar_simd_.sum_windows(row, count, row_size_, row_size_, sums);
      row = sums;
    }
    if (count > 0 && x_.kernel > 1) {
      T* sums = window_sums_.Reserve(row_size_);
      planar_simd_.sum_windows(row, subsampled_.problem.x.kernel,
                               subsampled_.folded_groups * pixel_stride_,
                               row_size_, sums);
      row = sums;
    }
    ForEachPlaneRun(subsampled_, planes_, n_, i, columns.begin,
                    {row, kTypeOf<T>, x_.stride * pixel_stride_,
                     use_interleaved_ ? 1 : width_},
                    [&](const Pixels& output, const Pixels& scratch,
                        int64_t planes, Range) {
                      CopyPixels(scratch, output, columns.size(), planes,
                                 {scale_, 1, 0, stream_});
                    });
  }

  const SubsampledProblem& subsampled_;
  const bool stream_;
  const CorrelationAxis &y_, &x_;
  const Image a_, b_;
  const double scale_ = subsampled_.problem.GetScale();
  const PlanarSimd<T> planar_simd_ = PlanarSimd<T>::Get();
  const InterleavedSimd<T> interleaved_simd_ = InterleavedSimd<T>::Get();
  const bool use_interleaved_ = ShouldUseInterleaved();
  Scratch<T> volume_scratch_, a_scratch_, b_scratch_, column_sums_,
      window_sums_;
  RowSchedule schedule_;
  DisplacementBlocks<T> blocks_;
  PrefetchQueue prefetch_;

  // The current tile. `volume_` is [active row][plane][width] or, if
  // `use_interleaved_`, [active row][width][plane]. `pixel_stride_` is its
  // stride along the width.
  int64_t n_, width_, pixel_stride_, row_size_;
  PlaneRange planes_;
  Range a_columns_, b_columns_;
  std::vector<int64_t> active_rows_;
  T* volume_;
};

}  // namespace

void Forward(const Correlation& problem, const Tensor& result,
             const ThreadPool& pool) {
  const SubsampledProblem subsampled(problem, result);
  // Folded groups and up to 8 others are written as contiguous vectors. More
  // are transposed in tiles, whose stores are not contiguous.
  const bool stream = problem.groups > 1 && subsampled.groups <= 8 &&
                      ShouldStream(result, subsampled.volume.image.row_stride);
  if (CanUseGroupedPath(subsampled))
    return RunGroupedForward(subsampled, stream, pool);
  if (CanUseInterleavedForward(subsampled))
    return RunInterleavedForward(subsampled, pool);
  const TilePlan plan(subsampled, subsampled.y.outputs, subsampled.x.outputs,
                      false);
  WithAccumulator(result.dtype, [&](auto zero) {
    pool.RunWorkers(
        plan.GetTaskCount(), subsampled.EstimateWork(), [&](TaskQueue& tasks) {
          CorrelationForwardWorker<decltype(zero)> worker(subsampled, stream);
          plan.ForEachTile(tasks, worker);
        });
  });
}

}  // namespace vision_ops::cpu
