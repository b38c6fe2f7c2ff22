// The passes that read the features box by box: the forward pass and the
// gradient of the boxes.
#include <algorithm>
#include <limits>
#include <vector>

#include "cc/kernels/common/cpu/copy.h"
#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/roi/cpu/box_gradient_sums.h"
#include "cc/kernels/roi/cpu/map_slice.h"
#include "cc/kernels/roi/cpu/resize.h"
#include "cc/kernels/roi/cpu/roi_simd.h"
#include "cc/kernels/roi/cpu/scatter.h"

namespace vision_ops::cpu {
namespace {

// A task is a group of boxes on one map, a range of channels and a range of bin
// rows. Only the grouping of the boxes depends on the thread count, and no sum
// spans two boxes.
struct GatherPlan {
  GatherPlan(const RoiPooling& problem, TapUse use, const ThreadPool& pool)
      : boxes(GetSortedBoxes(problem)),
        work(EstimatePoolingWork(problem, boxes)) {
    const ImageSize& out = problem.output;
    const bool planar = problem.layout == Layout::kChannelsFirst;
    // With up to four planar channels, each is pooled as a one-channel image.
    const bool pool_per_plane =
        planar && out.channels <= 4 && problem.GetChannelSetCount() == 1;
    staged = problem.GetChannelSetCount() > 1 || (planar && !pool_per_plane);
    // The forward pass takes fewer planes, to keep their copy in the L3 cache.
    const int64_t staged_channels = planar && use == TapUse::kValues ? 32 : 64;
    channels = Tiling::MakeEven(out.channels,
                                pool_per_plane ? 1
                                : staged       ? staged_channels
                                               : out.channels,
                                pool_per_plane ? 1 : 16);
    const int64_t band_count = CeilDiv(16, out.batch * channels.count());
    // Position-sensitive tasks stage about a cache line of sets per channel.
    bin_rows =
        Tiling::MakeEven(out.height, problem.GetChannelSetCount() > 1
                                         ? 16 / out.width
                                         : CeilDiv(out.height, band_count));
    // The boxes of a group share the cost of staging, so staged groups are
    // larger.
    const int64_t target_task_count =
        pool.GetThreadCount(work) * (staged ? 2 : 16);
    const int64_t max_group_size =
        CeilDiv(out.batch, CeilDiv(target_task_count, GetPartCount()));
    for (int64_t i = 0; i < out.batch; ++i) {
      if (i == 0 || groups.back().size() == max_group_size ||
          boxes[i].level != boxes[i - 1].level ||
          boxes[i].image != boxes[i - 1].image) {
        groups.push_back({i, i});
      }
      ++groups.back().end;
    }
  }

  int64_t GetPartCount() const { return channels.count() * bin_rows.count(); }
  int64_t GetTaskCount() const { return groups.size() * GetPartCount(); }

  const std::vector<BoxExtent> boxes;
  const double work;
  // Whether the kernels read a rearranged copy of the pixels under the boxes.
  bool staged;
  Tiling channels, bin_rows;
  std::vector<Range> groups;
};

// Identifies a block of one box's bins. `part` indexes the task's channels and
// bin rows.
struct Patch {
  const BoxExtent& box;
  int64_t part;
  Range channels;
};

template <class T>
class PatchReader {
 public:
  PatchReader(const RoiPooling& problem, const GatherPlan& plan, TapUse use)
      : problem_(problem),
        plan_(plan),
        use_(use),
        tap_cache_(problem, use, plan.staged || plan.GetPartCount() > 1) {}

  // Calls `body(patch, params)` on patches small enough for the caches.
  template <class Body>
  void Run(int64_t task, const Body& body) {
    const int64_t part = task % plan_.GetPartCount();
    const Range channels = plan_.channels.PopTile(task);
    const Range bin_rows = plan_.bin_rows.PopTile(task);
    const Range group = plan_.groups[task];
    const BoxExtent& first = plan_.boxes[group.begin];
    const RoiPooling::Level& level = problem_.levels[first.level];
    const Image map(level.size, problem_.layout, *level.features);
    params_.map = map.At(first.image, 0, 0, channels.begin);
    params_.bin_stride = 0;
    params_.bins = problem_.output.width;
    params_.channels = channels.size();
    map_row_stride_ = map.row_stride;
    if (plan_.staged) StageRows(map, group, bin_rows, channels);
    // The element count from this image's first element to the end of the
    // tensor.
    const int64_t remaining_elements =
        (map.batch - first.image) * map.batch_stride -
        channels.begin * map.first.channel_stride;
    const Tiling patches = Tiling::MakeEven(
        bin_rows.size(),
        (plan_.staged ? 16384 : 4096) / (params_.bins * params_.channels));
    for (int64_t b = group.begin; b < group.end; ++b) {
      const auto [y, x] = tap_cache_.GetTaps(plan_.boxes[b]);
      params_.y = y, params_.x = x;
      params_.has_tap_pairs = problem_.rule.GetMaxTaps() == 2 &&
                              x.starts[params_.bins] == 2 * params_.bins;
      params_.can_overread =
          plan_.staged || remaining_elements - y.pixels.end * map.row_stride >=
                              kCacheLineElements<T>;
      const int64_t length = params_.x.pixels.size() * params_.channels;
      params_.row_buffer =
          use_ == TapUse::kValues && ShouldBlendRows()
              ? row_scratch_.Reserve(length + kCacheLineElements<T>)
              : nullptr;
      for (int64_t i = 0; i * patches.size < patches.total; ++i) {
        SelectBinRows(patches[i] + bin_rows.begin);
        body(Patch{plan_.boxes[b], part, channels}, params_);
      }
    }
  }

 private:
  // Whether applying the y taps to whole rows first is faster.
  bool ShouldBlendRows() const {
    const int64_t channels = params_.channels, width = params_.x.pixels.size();
    if (params_.map.pixel_stride != channels || params_.bin_stride != 0 ||
        width == 0)
      return false;
    const int64_t x_taps = params_.x.starts[params_.bins];
    if (channels < kCacheLineElements<T>)
      return width * channels <= 16 * x_taps;
    // Compares the loads and stores of a bin row. With few channels, the
    // overhead of each tap counts too.
    const double y_taps =
        1.0 * params_.y.starts[problem_.output.height] / problem_.output.height;
    const double tap_cost = channels < 2 * kCacheLineElements<T> ? 1.5 : 1;
    return (y_taps + 1) * width + x_taps * tap_cost <
           y_taps * x_taps * tap_cost * 1.05;
  }

  void SelectBinRows(Range bin_rows) {
    params_.rows = bin_rows;
    const Tap<T>* taps = params_.y.begin(bin_rows.begin);
    const size_t count = params_.y.begin(bin_rows.end) - taps;
    if (row_offsets_.size() < count) row_offsets_.resize(count);
    for (size_t t = 0; t < count; ++t) {
      const int64_t y = taps[t].pixel;
      const int64_t first_set = (taps[t].bin - first_bin_row_) * params_.bins;
      row_offsets_[t] = plan_.staged
                            ? staged_rows_[y - first_staged_row_].offset +
                                  first_set * params_.bin_stride
                            : y * map_row_stride_;
    }
    params_.row_offsets = row_offsets_.data();
  }

  // Copies the span of each map row that the taps read.
  void StageRows(const Image& map, Range group, Range bin_rows,
                 Range channels) {
    Range rows;
    for (int64_t b = group.begin; b < group.end; ++b)
      rows = rows | plan_.boxes[b].rows;
    first_staged_row_ = rows.begin, first_bin_row_ = bin_rows.begin;
    staged_rows_.assign(rows.size(), {});
    for (int64_t b = group.begin; b < group.end; ++b) {
      const auto [y, x] = tap_cache_.GetTaps(plan_.boxes[b]);
      for (auto* tap = y.begin(bin_rows.begin); tap != y.begin(bin_rows.end);
           ++tap) {
        Range& span = staged_rows_[tap->pixel - first_staged_row_].span;
        span = span | x.pixels;
      }
    }
    int64_t pixel_count = 0;
    for (StagedRow& row : staged_rows_) {
      row.offset = (pixel_count - row.span.begin) * channels.size();
      pixel_count += row.span.size();
    }
    const int64_t set_size = GetOddPitch<T>(pixel_count * channels.size());
    const MapSlice slice(problem_, channels, bin_rows, channels.size(),
                         set_size);
    T* staged_data = staging_scratch_.Reserve(slice.sets.size() * set_size);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const auto [span, offset] = staged_rows_[y - first_staged_row_];
      if (span.empty()) continue;
      slice.ForEachRun(map.At(plan_.boxes[group.begin].image, y, span.begin),
                       staged_data + (offset + span.begin * slice.pixel_pitch),
                       span.size(),
                       [](auto... arguments) { CopyPixels(arguments...); });
    }
    params_.map = ViewInterleaved(staged_data, slice.pixel_pitch);
    params_.bin_stride = slice.bin_stride;
  }

  struct StagedRow {
    Range span;
    int64_t offset;  // Of pixel 0, which may lie outside `span`.
  };

  const RoiPooling& problem_;
  const GatherPlan& plan_;
  const TapUse use_;
  TapCache<T> tap_cache_;
  RoiGatherParams<T> params_;
  std::vector<int64_t> row_offsets_;
  int64_t map_row_stride_;
  // The staged rows, from `first_staged_row_` on, with the sets of the bin rows
  // from `first_bin_row_` on.
  std::vector<StagedRow> staged_rows_;
  int64_t first_staged_row_, first_bin_row_;
  Scratch<T> staging_scratch_, row_scratch_;
};

// Converts patches to the result's type and layout. For a large result it does
// so in scratch memory, so that whole cache lines can be streamed.
class PatchWriter {
 public:
  explicit PatchWriter(const Tensor& result)
      : data_(static_cast<char*>(result.data)),
        is_large_(ShouldStream(result, 0)),
        writer_(result) {}

  void Write(Pixels from, Pixels to, int64_t bins, int64_t channels) {
    const bool is_contiguous = to.channel_stride == 1
                                   ? to.pixel_stride == channels
                                   : to.channel_stride == bins;
    const int64_t bytes = bins * channels * SizeOf(to.dtype);
    if (!is_contiguous || !is_large_)
      return CopyPixels(from, to, bins, channels);
    const int64_t offset = static_cast<char*>(to.data) - data_;
    char* converted = scratch_.Reserve(bytes);
    to.data = converted;
    CopyPixels(from, to, bins, channels);
    writer_.Write(offset, bytes, converted);
  }

 private:
  const char* const data_;
  const bool is_large_;
  const ResultWriter writer_;
  Scratch<char> scratch_;
};

template <class T>
void RoiPoolForward(const RoiPooling& problem, const Tensor& result,
                    const ThreadPool& pool) {
  const Image output(problem.output, problem.layout, result);
  const bool stream = ShouldStream(result, output.channels);
  const GatherPlan plan(problem, TapUse::kValues, pool);
  const auto simd = RoiSimd<T>::Get();
  pool.RunWorkers(plan.GetTaskCount(), plan.work, [&](TaskQueue& tasks) {
    PatchReader<T> reader(problem, plan, TapUse::kValues);
    Scratch<T> scratch;
    PatchWriter writer(result);
    for (int64_t task; tasks.TryPop(task);) {
      reader.Run(task, [&](const Patch& patch,
                           const RoiGatherParams<T>& params) {
        const int64_t channels = patch.channels.size();
        const int64_t bins = params.rows.size() * output.width;
        const Pixels to = output.At(patch.box.index, params.rows.begin, 0,
                                    patch.channels.begin);
        const bool in_place =
            to.dtype == kTypeOf<T> &&
            (channels == 1 || to.channel_stride == 1) &&
            (channels >= kCacheLineElements<T> || channels == to.pixel_stride);
        const int64_t pitch = in_place ? to.pixel_stride : channels;
        T* out =
            in_place ? static_cast<T*>(to.data) : scratch.Reserve(bins * pitch);
        const T fill = patch.box.finite ? problem.fill
                                        : std::numeric_limits<T>::quiet_NaN();
        simd.pool(params, fill, out, pitch, in_place && stream);
        if (!in_place)
          writer.Write(ViewInterleaved(out, pitch), to, bins, channels);
      });
    }
  });
}

template <class T>
void ComputeBoxGradient(const RoiPooling& problem, const Image& grad,
                        const Tensor& result, const ThreadPool& pool) {
  const GatherPlan plan(problem, TapUse::kDerivatives, pool);
  const auto simd = RoiSimd<T>::Get();
  BoxGradientSums sums(grad.batch, plan.GetPartCount());
  pool.RunWorkers(plan.GetTaskCount(), plan.work, [&](TaskQueue& tasks) {
    PatchReader<T> reader(problem, plan, TapUse::kDerivatives);
    Scratch<T> scratch;
    for (int64_t task; tasks.TryPop(task);) {
      reader.Run(task, [&](const Patch& patch,
                           const RoiGatherParams<T>& params) {
        const auto [grad_data, pitch] = ReadInterleaved(
            grad.At(patch.box.index, params.rows.begin, 0,
                    patch.channels.begin),
            params.rows.size() * grad.width, patch.channels.size(), scratch);
        simd.add_box_gradient(params, grad_data, pitch,
                              sums.At(patch.box.index, patch.part));
      });
    }
  });
  sums.Write(problem.list, result);
}

}  // namespace

void Forward(const RoiPooling& problem, const Tensor& result,
             const ThreadPool& pool) {
  const ScopedKeepDenormals exact_copies;
  if (CanResize(problem)) return ResizeForward(problem, result, pool);
  WithAccumulator(result.dtype, [&](auto zero) {
    RoiPoolForward<decltype(zero)>(problem, result, pool);
  });
}

void Backward(const RoiPooling& problem, Gradient gradient,
              const Tensor& result, const ThreadPool& pool) {
  const Image grad(problem.output, problem.layout, gradient.grad);
  if (gradient.wrt < static_cast<int>(problem.levels.size())) {
    return ScatterRoiGradient(problem, gradient.wrt, grad, result, pool);
  }
  if (CanResize(problem) && problem.rule.kind == TapRule::Kind::kBilinearCrop)
    return ComputeResizeBoxGradient(problem, grad, result, pool);
  WithAccumulator(result.dtype, [&](auto zero) {
    ComputeBoxGradient<decltype(zero)>(problem, grad, result, pool);
  });
}

}  // namespace vision_ops::cpu
