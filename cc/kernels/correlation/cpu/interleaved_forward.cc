#include "cc/kernels/correlation/cpu/interleaved_forward.h"

#include <algorithm>
#include <cstdlib>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/correlation/cpu/interleaved_simd.h"
#include "cc/kernels/correlation/cpu/strips.h"
#include "cc/kernels/correlation/cpu/tile_io.h"

namespace vision_ops::cpu {
namespace {

constexpr int64_t kL2BudgetBytes = 256 << 10;

// Outputs that are `step` apart read only pixels that are `step` apart. So each
// phase, a position modulo the step, is a separate problem with a step of 1.
// This is one axis of such a problem.
struct PhaseAxis {
  PhaseAxis(const CorrelationAxis& original, int64_t phase)
      : spacing(std::abs(original.step)),
        starts{original.origin + phase,
               original.origin + phase + original.first, phase},
        origin(FloorDiv(starts[0], spacing)),
        first(FloorDiv(starts[1], spacing)),
        step(original.step / spacing) {}

  // The first pixel of `a` (0), `b` (1) or the volume (2) in this phase.
  int64_t GetOffset(int tensor) const {
    return starts[tensor] - FloorDiv(starts[tensor], spacing) * spacing;
  }

  int64_t spacing, starts[3];
  // Output i at displacement p reads `a` at `origin + i`, and `b` at
  // `first + i + p * step`.
  int64_t origin, first, step;
};

int64_t GetPixelBytes(const SubsampledProblem& subsampled) {
  return RoundUp(subsampled.group_channels *
                     SizeOf(GetAccumulatorType(subsampled.problem.a.dtype)),
                 kInterleavedPaddingBytes);
}

// The rows of `b` that a strip reads stay in the L2 cache, unless the strip
// would then be narrow relative to its halo.
int64_t GetMaxStripWidth(const SubsampledProblem& subsampled) {
  const int64_t bytes_per_column =
      (subsampled.y.displacements + 1) * GetPixelBytes(subsampled) +
      subsampled.y.displacements * subsampled.x.displacements * 4;
  return std::max({kL2BudgetBytes / bytes_per_column,
                   2 * subsampled.x.displacements, int64_t{32}});
}

template <class T>
class InterleavedForwardWorker {
 public:
  explicit InterleavedForwardWorker(const SubsampledProblem& subsampled)
      : subsampled_(subsampled),
        row_count_(subsampled.y.displacements),
        row_displacements_(subsampled.x.displacements),
        pitch_(GetPixelBytes(subsampled) / sizeof(T)) {}

  // `task_image` counts each phase of each image.
  void Run(int64_t task_image, Range rows, Range columns) {
    const auto pop_phase = [&](const CorrelationAxis& axis) {
      const Tiling phases{std::min(std::abs(axis.step), axis.outputs), 1};
      return PhaseAxis(axis, phases.PopTile(task_image).begin);
    };
    const PhaseAxis x = pop_phase(subsampled_.x), y = pop_phase(subsampled_.y);
    const auto get_phase = [&](const Image& image, int tensor) {
      return GetStridedView(image, {y.GetOffset(tensor), x.GetOffset(tensor)},
                            {y.spacing, x.spacing});
    };
    Image volume = get_phase(subsampled_.volume.image, 2);
    volume.channels = row_count_ * row_displacements_;
    volume.first.channel_stride = subsampled_.volume.displacement_stride;
    rows = rows & Range{0, volume.height};
    columns = columns & Range{0, volume.width};
    if (rows.empty() || columns.empty()) return;
    RunPhase(get_phase(subsampled_.GetView(subsampled_.problem.a, 0), 0),
             get_phase(subsampled_.GetView(subsampled_.problem.b, 1), 1),
             volume, y, x, task_image, rows, columns);
  }

 private:
  void RunPhase(const Image& a, const Image& b, const Image& volume,
                const PhaseAxis& y, const PhaseAxis& x, int64_t n, Range rows,
                Range columns) {
    const bool multiply = subsampled_.problem.multiply;
    const Range a_columns = columns + x.origin;
    const int64_t first_x = columns.begin + x.first,
                  last_shift = x.step * (row_displacements_ - 1);
    const Range b_columns{
        first_x + std::min<int64_t>(last_shift, 0),
        first_x + columns.size() + std::max<int64_t>(last_shift, 0)};
    const auto get_inside = [&](int64_t b_y) {
      if (!multiply) return b_columns + -first_x;
      return Range{0, b.height}.contains(b_y) ? Range{0, b.width} + -first_x
                                              : Range{};
    };
    const bool volume_in_place = IsInterleaved<T>(volume.first);
    ring_.Reset(rows.begin + y.first, row_count_, b_columns.size() * pitch_);

    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const int64_t a_y = i + y.origin, b_end = i + y.first + row_count_;
      ring_.AdvanceTo(b_end, [&](int64_t b_y, T* row) {
        if (!get_inside(b_y).empty())
          LoadInterleavedRow(b, n, b_y, b_columns, row, pitch_);
      });
      const Pixels own = StageRow(a, n, a_y, a_columns);
      const Pixels to = volume.At(n, i, columns.begin);
      const Pixels sums =
          volume_in_place
              ? to
              : ViewInterleaved(sums_.Reserve(columns.size() * volume.channels),
                                volume.channels);
      prefetch_.Clear();
      EnqueueImagePrefetch(b, n, {b_end, b_end + 1}, b_columns, {0, b.channels},
                           prefetch_);
      EnqueueImagePrefetch(volume, n, {i + 1, i + 2}, columns,
                           {0, volume.channels}, prefetch_);
      EnqueueImagePrefetch(a, n, {a_y + 1, a_y + 2}, a_columns, {0, a.channels},
                           prefetch_);
      blocks_.Reset(row_displacements_, x.step, pitch_);
      for (int64_t p = 0; p < row_count_; ++p) {
        const int64_t b_y = i + y.first + p;
        blocks_.AddRow(ring_.GetRow(b_y) + (first_x - b_columns.begin) * pitch_,
                       get_inside(b_y), /*own_offset=*/0,
                       p * row_displacements_);
      }
      simd_.compare({static_cast<const T*>(own.data), own.pixel_stride,
                     &blocks_, static_cast<T*>(sums.data), sums.pixel_stride,
                     columns.size(), pitch_, multiply,
                     static_cast<T>(subsampled_.problem.GetScale()),
                     &prefetch_});
      if (!volume_in_place)
        CopyPixels(sums, to, columns.size(), volume.channels);
    }
  }

  // Returns the pixels with zero-padded channels, and zeros outside the image.
  Pixels StageRow(const Image& a, int64_t n, int64_t y, Range columns) {
    if (IsInterleaved<T>(a.first) && pitch_ == a.channels &&
        Range{0, a.height}.contains(y) && columns.begin >= 0 &&
        columns.end <= a.width)
      return a.At(n, y, columns.begin);
    T* row = own_.Reserve(columns.size() * pitch_);
    LoadInterleavedRow(a, n, y, columns, row, pitch_);
    return ViewInterleaved(row, pitch_);
  }

  const SubsampledProblem& subsampled_;
  const int64_t row_count_, row_displacements_, pitch_;
  const InterleavedSimd<T> simd_ = InterleavedSimd<T>::Get();
  RowRing<T> ring_;
  DisplacementBlocks<T> blocks_;
  Scratch<T> own_, sums_;
  PrefetchQueue prefetch_;
};

}  // namespace

bool CanUseInterleavedForward(const SubsampledProblem& subsampled) {
  const int64_t pixel_bytes = GetPixelBytes(subsampled),
                rows = subsampled.y.displacements,
                columns = subsampled.x.displacements,
                width = GetMaxStripWidth(subsampled);
  // The planar path is faster for pixels of fewer bytes, and for more bytes if
  // it needs no transposition.
  const int64_t min_pixel_bytes =
      subsampled.problem.layout == Layout::kChannelsLast ? 128 : 256;
  return InterleavedSimd<float>::Get().compare &&
         subsampled.problem.groups == 1 && subsampled.is_pointwise() &&
         pixel_bytes >= min_pixel_bytes &&
         // Only contiguous pixels are transposed with vectors.
         (subsampled.problem.layout == Layout::kChannelsLast ||
          std::abs(subsampled.x.step) == 1) &&
         1.0 * rows * ((width + columns) * pixel_bytes + width * columns * 4) <=
             kMaxStripBytes;
}

void RunInterleavedForward(const SubsampledProblem& subsampled,
                           const ThreadPool& pool) {
  const auto get_phase_count = [](const CorrelationAxis& axis) {
    return std::min(std::abs(axis.step), axis.outputs);
  };
  const CorrelationAxis &y = subsampled.y, &x = subsampled.x;
  const double work = subsampled.EstimateWork();
  const StripPlan plan(
      {subsampled.problem.size.batch * get_phase_count(y) * get_phase_count(x),
       CeilDiv(y.outputs, std::abs(y.step)),
       CeilDiv(x.outputs, std::abs(x.step))},
      {GetMaxStripWidth(subsampled), 1, /*min_height=*/12},
      pool.GetThreadCount(work));
  WithAccumulator(subsampled.problem.a.dtype, [&](auto zero) {
    pool.RunWorkers(plan.GetTaskCount(), work, [&](TaskQueue& tasks) {
      plan.ForEachBand(tasks,
                       InterleavedForwardWorker<decltype(zero)>(subsampled));
    });
  });
}

}  // namespace vision_ops::cpu
