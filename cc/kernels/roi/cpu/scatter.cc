#include "cc/kernels/roi/cpu/scatter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/kernels/common/cpu/copy.h"
#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/roi/cpu/map_slice.h"
#include "cc/kernels/roi/cpu/resize.h"
#include "cc/kernels/roi/cpu/roi_simd.h"

namespace vision_ops::cpu {
namespace {

constexpr int64_t kBandBytes = 640 << 10;
// Up to this count, the overhead of a tap outweighs its arithmetic.
constexpr int64_t kFewChannels = 24;

// Whether the bins are few compared with the map's pixels.
bool IsSparse(const Image& grad, const Image& map) {
  return 8 * grad.batch * grad.batch_stride < map.batch * map.batch_stride;
}

// Whether to scatter TapPairs, which are cheaper to plan than lists of taps.
// With lists, the bin rows on one map row are merged, which saves more if the
// crops are large or have many channels.
bool ShouldScatterPairs(const RoiPooling& problem) {
  return CanResize(problem) && problem.output.width <= 32 &&
         problem.output.channels <= 16;
}

int64_t GetMeanRowCount(const std::vector<BoxExtent>& boxes) {
  int64_t total = 0;
  for (const BoxExtent& box : boxes) total += box.rows.size();
  return total / std::max<int64_t>(boxes.size(), 1);
}

template <class T>
class RoiScatterWorker {
 public:
  RoiScatterWorker(const RoiPooling& problem,
                   const std::vector<BoxExtent>& boxes, const Image& grad,
                   const Image& result)
      : problem_(problem), boxes_(boxes), grad_(grad), result_(result) {}

  void Run(int64_t n, Range rows, Range channels) {
    const int64_t set_pitch = GetSetPitch(channels.size());
    const MapSlice slice(problem_, channels, {0, grad_.height},
                         problem_.GetChannelSetCount() * set_pitch, set_pitch);
    const bool in_place = IsInterleaved<T>(result_.first) &&
                          slice.set_count == 1 &&
                          slice.pixel_pitch == result_.channels &&
                          channels.size() == result_.channels;
    const int64_t pixels = rows.size() * result_.width;
    const Pixels to = result_.At(n, rows.begin);
    T* sums = in_place ? static_cast<T*>(to.data)
                       : sums_scratch_.Reserve(pixels * slice.pixel_pitch);
    std::fill_n(sums, pixels * slice.pixel_pitch, T{0});
    auto box =
        std::partition_point(boxes_.begin(), boxes_.end(),
                             [&](const BoxExtent& b) { return b.image < n; });
    const BoxExtent* previous = nullptr;
    for (; box != boxes_.end() && box->image == n; ++box) {
      if ((box->rows & rows).empty()) continue;
      if (use_pairs_) {
        ScatterPairs(*box, rows, slice, sums);
        continue;
      }
      EnqueuePrefetch(*box, rows, channels);
      if (previous) ScatterBox(*previous, rows, slice, sums);
      previous = &*box;
    }
    if (previous) ScatterBox(*previous, rows, slice, sums);
    if (in_place) return;
    slice.ForEachRun(to, sums, pixels,
                     [](Pixels map, Pixels scratch, auto... sizes) {
                       CopyPixels(scratch, map, sizes...);
                     });
  }

 private:
  // Padding pixels to whole vectors requires a copy of the band. For an image
  // with few channels and few bins on it, the copy costs more than the vectors
  // save.
  int64_t GetSetPitch(int64_t channels) const {
    return IsSparse(grad_, result_) && channels * sizeof(T) < 16
               ? channels
               : simd_.get_padded_channel_count(channels);
  }

  // Enqueues approximately those bin rows of `box` that fall on `rows` of the
  // map.
  void EnqueuePrefetch(const BoxExtent& box, Range rows, Range channels) {
    prefetch_.Clear();
    if (channels.size() < 2 * kCacheLineElements<T>) return;
    const Range box_rows = (rows & box.rows) + -box.rows.begin;
    const int64_t first = box_rows.begin * grad_.height / box.rows.size();
    const int64_t end = CeilDiv(box_rows.end * grad_.height, box.rows.size());
    prefetch_.Add(grad_.At(box.index, first, 0, channels.begin),
                  (end - first) * grad_.width, channels.size());
  }

  void ScatterBox(const BoxExtent& box, Range rows, const MapSlice& slice,
                  T* sums) {
    const auto [y, x] = tap_cache_.GetTaps(box);
    const auto find_first_tap = [&y = y, this](int64_t row) {
      return std::partition_point(
          y.taps, y.begin(grad_.height),
          [&](const Tap<T>& tap) { return tap.pixel < row; });
    };
    const Tap<T>*first = find_first_tap(rows.begin),
          *last = find_first_tap(rows.end);
    if (first == last || x.pixels.empty()) return;
    Range bins;
    for (auto* tap = first; tap != last; ++tap)
      bins = bins | Range{tap->bin, tap->bin + 1};

    const auto [grad, pitch] = ReadGradient(box, bins, slice);
    const int64_t row_length = x.pixels.size() * slice.pixel_pitch;
    T* row_buffers = ShouldSpreadRows(y, x, slice, row_length)
                         ? row_scratch_.Reserve(bins.size() * row_length)
                         : nullptr;
    simd_.scatter({grad, -bins.begin * grad_.width * pitch, grad_.width * pitch,
                   pitch, first, last, x, grad_.width, sums, rows.begin,
                   result_.width * slice.pixel_pitch, slice.pixel_pitch,
                   slice.bin_stride, slice.set_pitch, &prefetch_, row_buffers,
                   bins});
  }

  // Whether applying the x taps to each bin row first is faster. That changes
  // the rounding, so it may not depend on the band.
  bool ShouldSpreadRows(const AxisTaps<T>& y, const AxisTaps<T>& x,
                        const MapSlice& slice, int64_t row_length) const {
    if (slice.set_count > 1 || slice.pixel_pitch > kFewChannels) return false;
    const bool has_tall_bins = y.starts[grad_.height] >= 2.5 * grad_.height;
    // A spread row also has the pixels between the x taps.
    const bool has_dense_taps =
        row_length <= 2 * x.starts[grad_.width] * RoundUp(slice.pixel_pitch, 8);
    return has_tall_bins && has_dense_taps &&
           row_length * int64_t{sizeof(T)} <= kBandBytes / grad_.height;
  }

  void ScatterPairs(const BoxExtent& box, Range rows, const MapSlice& slice,
                    T* sums) {
    const auto [y, x] = pair_planner_.Plan(box, {0, grad_.height});
    const auto [grad, pitch] = ReadGradient(box, {0, grad_.height}, slice);
    const int64_t row_pitch = result_.width * slice.pixel_pitch;
    discarded_row_.resize(row_pitch);
    simd_.scatter_resize({y, x, grad, pitch, sums, rows, row_pitch,
                          slice.set_pitch, discarded_row_.data()});
  }

  // Returns the gradient of `bin_rows` as interleaved T, and its pitch.
  std::pair<const T*, int64_t> ReadGradient(const BoxExtent& box,
                                            Range bin_rows,
                                            const MapSlice& slice) {
    // The kernels read whole vectors, which must not run past the tensor.
    const bool near_end = slice.set_pitch > slice.channels.size() &&
                          (grad_.batch - 1 - box.index) * grad_.batch_stride <
                              kCacheLineElements<T>;
    return ReadInterleaved(
        grad_.At(box.index, bin_rows.begin, 0, slice.channels.begin),
        bin_rows.size() * grad_.width, slice.channels.size(), grad_scratch_,
        near_end);
  }

  const RoiPooling& problem_;
  const std::vector<BoxExtent>& boxes_;
  const Image &grad_, &result_;
  const RoiSimd<T> simd_ = RoiSimd<T>::Get();
  const bool use_pairs_ = ShouldScatterPairs(problem_);
  TapPairPlanner<T> pair_planner_{problem_};
  std::vector<T> discarded_row_;
  TapCache<T> tap_cache_{problem_, TapUse::kScatter, !use_pairs_};
  PrefetchQueue prefetch_;
  Scratch<T> sums_scratch_, grad_scratch_, row_scratch_;
};

}  // namespace

void ScatterRoiGradient(const RoiPooling& problem, int level, const Image& grad,
                        const Tensor& result, const ThreadPool& pool) {
  const Image map(problem.levels[level].size, problem.layout, result);
  const std::vector<BoxExtent> boxes =
      GetSortedBoxes(problem, level, !ShouldScatterPairs(problem));
  const double work =
      EstimatePoolingWork(problem, boxes) + result.shape.elements();
  // Planar gradients are transposed for each band, so their bands are taller.
  const Tiling channels =
      Tiling::MakeEven(grad.channels, grad.interleaved() ? 256 : 64, 16);
  WithAccumulator(result.dtype, [&](auto zero) {
    using T = decltype(zero);
    const int64_t row_bytes =
        map.width * problem.GetChannelSetCount() * sizeof(T) *
        RoiSimd<T>::Get().get_padded_channel_count(channels.size);
    const auto get_band_height = [&](int64_t tasks_per_thread) {
      return CeilDiv(map.height,
                     CeilDiv(tasks_per_thread * pool.GetThreadCount(work),
                             map.batch * channels.count()));
    };
    // Each band may plan its boxes again. With few channels that costs more
    // than short bands save by balancing the threads.
    const int64_t preferred_height =
        channels.size <= kFewChannels ? 2 * GetMeanRowCount(boxes) : 0;
    const int64_t band_height =
        std::clamp(preferred_height, get_band_height(4), get_band_height(1));
    // Pairs are planned again for each band, so sparse ones get taller bands.
    const int64_t band_bytes =
        kBandBytes *
        (ShouldScatterPairs(problem) && IsSparse(grad, map) ? 5 : 1);
    const Tiling rows = Tiling::MakeEven(
        map.height, std::min(band_bytes / row_bytes, band_height));
    pool.RunWorkers(map.batch * channels.count() * rows.count(), work,
                    [&](TaskQueue& tasks) {
                      RoiScatterWorker<T> worker(problem, boxes, grad, map);
                      for (int64_t task; tasks.TryPop(task);) {
                        const Range band = rows.PopTile(task),
                                    channel_block = channels.PopTile(task);
                        worker.Run(task, band, channel_block);
                      }
                    });
  });
}

}  // namespace vision_ops::cpu
