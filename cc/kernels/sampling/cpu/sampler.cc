#include "cc/kernels/sampling/cpu/sampler.h"

#include <algorithm>
#include <utility>

#include "cc/kernels/common/cpu/staging.h"

namespace vision_ops::cpu {
namespace {

constexpr int64_t kBandBytes = 1 << 20;
// The number of values per chunk up to which they stay in the L1 cache.
constexpr int64_t kChunkValues = 8192;

}  // namespace

// A thread's memory for one chunk.
template <class T>
struct Sampler<T>::Workspace {
  ChunkTaps<T> taps;
  BilinearTaps<T> bilinear_taps;
  Range bilinear_run;  // Empty if the current points are in `taps` instead.
  alignas(64) T point_weights[kChunkSize];
  Scratch<T> scratch;
};

template <class T>
Sampler<T>::Sampler(const Sampling& problem, const ThreadPool& pool,
                    const Tensor* point_weights)
    : problem_(problem),
      pool_(pool),
      point_weights_(point_weights ? static_cast<const T*>(point_weights->data)
                                   : nullptr),
      positions_(problem.ViewPositions(problem.positions)),
      chunks_{problem.points,
              std::clamp<int64_t>(kChunkValues / problem.size.channels /
                                      kPointBlock * kPointBlock,
                                  kPointBlock, kChunkSize)},
      row_pixels_(problem.size.width *
                  (problem.axis_count == 3 ? problem.size.height : 1)),
      tap_count_(problem.GetRule(0).tap_count()),
      group_count_(tap_count_ * tap_count_ *
                   (problem.axis_count == 3 ? tap_count_ : 1) / 4),
      work_(4.0 * group_count_ * problem.size.batch * problem.points *
            (problem.size.channels + 4)) {}

template <class T>
void Sampler<T>::PlanChunk(int64_t n, Range points, const TapOptions& options,
                           Workspace& workspace) const {
  simd_.plan_taps(problem_, positions_.At(n, 0), points, options,
                  workspace.taps);
  if (point_weights_ == nullptr) return;
  std::copy_n(point_weights_ + n * problem_.points + points.begin,
              points.size(), workspace.point_weights);
}

// Along `derivative_axis` the weights are replaced by their derivatives. Axis 2
// of an image stands for the point weights.
template <class T>
TapGroup<T> Sampler<T>::GetTapGroup(const Workspace& workspace, int group,
                                    int derivative_axis) const {
  const ChunkTaps<T>& taps = workspace.taps;
  const auto get_factor = [&](int axis, int64_t tap) {
    return (axis == derivative_axis ? taps.axes[axis].derivative
                                    : taps.axes[axis].weight)[tap];
  };
  const int64_t width = problem_.size.width, height = problem_.size.height;
  const int bits = tap_count_ / 2, mask = tap_count_ - 1;
  const int64_t z = 4 * group >> 2 * bits;
  TapGroup<T> result{taps.index, taps.count,         {}, {}, {},
                     nullptr,    taps.nonzero_blocks};
  for (int k = 0; k < 4; ++k) {
    const int64_t x = k & mask, y = (4 * group + k) >> bits & mask;
    result.x[k] = get_factor(0, x), result.y[k / 2] = get_factor(1, y);
    // Taps past the end of a short axis have weight 0, and repeat its last
    // pixel.
    result.step[k] =
        (std::min(z, problem_.depth - 1) * height + std::min(y, height - 1)) *
            width +
        std::min(x, width - 1);
  }
  if (problem_.axis_count == 3) {
    result.z = get_factor(2, z);
  } else if (point_weights_ != nullptr && derivative_axis != 2) {
    result.z = workspace.point_weights;
    result.nonzero_blocks = 0;
  }
  return result;
}

// Returns values of type T that are planar, or interleaved and dense.
template <class T>
Pixels Sampler<T>::ReadValues(const PointValues& values, int64_t n,
                              Range points, bool planar, bool always_copy,
                              Scratch<T>& scratch) const {
  const Pixels from = values.samples.At(n, 0, points.begin);
  if (from.dtype == kTypeOf<T> &&
      (planar ? from.pixel_stride : from.channel_stride) == 1 &&
      !values.appends_one && !always_copy) {
    return from;
  }
  const int64_t count = points.size(), channels = values.channels();
  T* data = scratch.Reserve(count * channels);
  const Pixels copy =
      planar ? ViewPlanar(data, count) : ViewInterleaved(data, channels);
  if (values.samples.channels > 0)
    CopyPixels(from, copy, count, values.samples.channels);
  for (int64_t i = 0; values.appends_one && i < count; ++i)
    data[i * copy.pixel_stride + (channels - 1) * copy.channel_stride] = 1;
  return copy;
}

// Calls `body(n, chunks)` in parallel.
template <class T>
template <class Body>
void Sampler<T>::ForEachChunkRange(const Body& body) const {
  // Long ranges, since adjacent rows of points read the same pixels.
  const int64_t batch = problem_.size.batch;
  const Tiling chunk_ranges = Tiling::MakeEven(
      chunks_.count(),
      CeilDiv(batch * chunks_.count(), 8 * pool_.GetThreadCount(work_)));
  pool_.ParallelFor(batch * chunk_ranges.count(), work_, [&](int64_t n) {
    const Range chunks = chunk_ranges.PopTile(n);
    body(n, chunks);
  });
}

// The mean of `measure(n, points)` over a few chunks, which stand for all.
template <class T>
template <class Measure>
double Sampler<T>::ProbeChunks(const Measure& measure) const {
  constexpr int64_t kProbeCount = 5;
  double total = 0;
  for (int64_t i = 0; i < kProbeCount; ++i) {
    total +=
        measure(i * problem_.size.batch / kProbeCount,
                chunks_[(2 * i + 1) * chunks_.count() / (2 * kProbeCount)]);
  }
  return total / kProbeCount;
}

// Whether the points are regular enough to read many planes without a
// transpose.
template <class T>
bool Sampler<T>::CanGatherShifted(const Image& image) const {
  constexpr double kMaxShiftsPerPoint = 1.75;
  const int64_t pixel_count = image.height * image.width;
  if (image.interleaved() || image.channels < 8 || group_count_ > 1 ||
      pixel_count < kPointBlock || pixel_count > kMaxSide) {
    return false;
  }
  Workspace workspace;
  return ProbeChunks([&](int64_t n, Range points) {
           PlanChunk(n, points, {}, workspace);
           return simd_.count_shifts(GetTapGroup(workspace, 0));
         }) <= kMaxShiftsPerPoint;
}

// Whether enough points can use BilinearTaps to repay splitting the chunks.
template <class T>
bool Sampler<T>::ShouldPlanBilinear(const Image& image) const {
  constexpr double kMinShare = 0.8;
  if (problem_.axis_count != 2 || problem_.method != Interpolation::kLinear ||
      point_weights_ != nullptr || image.channels > kMaxNarrowChannels<T> ||
      image.height * image.width > UINT32_MAX) {
    return false;
  }
  BilinearTaps<T> taps;
  return ProbeChunks([&](int64_t n, Range points) {
           const BlockSet blocks =
               simd_.plan_bilinear(problem_, positions_.At(n, 0), points, taps);
           return 1.0 * __builtin_popcountll(blocks) * kPointBlock /
                  points.size();
         }) >= kMinShare;
}

// Planes are read a pair of values at a time, which is fast only for few
// channels or points. Returns `image`, or else an interleaved copy.
template <class T>
Image Sampler<T>::StageImage(const Image& image, Scratch<T>& scratch) const {
  constexpr int64_t kMaxPlaneCount = 4;
  const bool is_dense =
      16 * group_count_ * problem_.points > image.height * image.width;
  return !image.interleaved() && image.channels > kMaxPlaneCount && is_dense
             ? ReadInterleaved(image, scratch, pool_)
             : image;
}

// Calls `body(sampled_image, n, points, workspace)` with the taps planned.
template <class T>
template <class Body>
void Sampler<T>::ForEachChunk(const Image& image, const TapOptions& options,
                              const Body& body) const {
  const int64_t pixel_count = image.height * image.width;
  const bool plans_bilinear = ShouldPlanBilinear(image);
  ForEachChunkRange([&](int64_t n, Range chunks) {
    const SampledImage sampled{image.At(n, 0), image.width, pixel_count,
                               image.channels};
    Workspace workspace;
    for (int64_t i = chunks.begin; i < chunks.end; ++i) {
      const Range chunk = chunks_[i];
      const BlockSet blocks =
          plans_bilinear ? simd_.plan_bilinear(problem_, positions_.At(n, 0),
                                               chunk, workspace.bilinear_taps)
                         : 0;
      for (int64_t begin = 0; begin < chunk.size();) {
        const Range run{begin, FindRunEnd(blocks, begin, chunk.size())};
        workspace.bilinear_run = ContainsPoint(blocks, begin) ? run : Range();
        if (workspace.bilinear_run.empty())
          PlanChunk(n, run + chunk.begin, options, workspace);
        body(sampled, n, run + chunk.begin, workspace);
        begin = run.end;
      }
    }
  });
}

template <class T>
void Sampler<T>::Gather(const Image& image, const Image& samples,
                        bool marks_non_finite) const {
  const int64_t channels = samples.channels;
  const bool is_shifted = CanGatherShifted(image);
  Scratch<T> image_scratch;
  ForEachChunk(
      is_shifted ? image : StageImage(image, image_scratch),
      {{}, false, marks_non_finite},
      [&](const SampledImage& sampled, int64_t n, Range points,
          Workspace& workspace) {
        const int64_t count = points.size();
        const Pixels to = samples.At(n, 0, points.begin);
        const bool has_layout =
            (sampled.is_planar() ? to.pixel_stride : to.channel_stride) == 1;
        const bool is_direct =
            has_layout &&
            (to.dtype == kTypeOf<T> ||
             (to.dtype == sampled.pixels.dtype && simd_.can_demote(sampled)));
        // The partial sums alternate between two buffers, because the vectors
        // of adjacent points overlap.
        const int64_t buffer_size = RoundUp(count, kPointBlock) * channels;
        T* buffers = workspace.scratch.Reserve(2 * buffer_size);
        Pixels sums{};
        for (int group = 0; group < group_count_; ++group) {
          const T* addend = static_cast<const T*>(sums.data);
          T* buffer = buffers + group % 2 * buffer_size;
          sums = sampled.is_planar() ? ViewPlanar(buffer, count)
                                     : ViewInterleaved(buffer, channels);
          if (is_direct && group == group_count_ - 1) sums = to;
          if (!workspace.bilinear_run.empty()) {
            simd_.gather_bilinear(workspace.bilinear_taps,
                                  workspace.bilinear_run, sampled, sums);
          } else if (is_shifted) {
            simd_.gather_shifted(GetTapGroup(workspace, group), sampled, sums);
          } else {
            simd_.gather(GetTapGroup(workspace, group), sampled, addend, sums);
          }
        }
        if (!is_direct) CopyPixels(sums, to, count, channels);
      });
}

template <class T>
void Sampler<T>::ComputePositionGradient(const Image& image,
                                         const PointValues& values,
                                         const Tensor& result,
                                         const Tensor* weights_result) const {
  const Image gradient = problem_.ViewPositions(result);
  const int component_count = problem_.axis_count + (weights_result != nullptr);
  Scratch<T> image_scratch;
  ForEachChunk(
      StageImage(image, image_scratch), {{}, true, false},
      [&](const SampledImage& sampled, int64_t n, Range points,
          Workspace& workspace) {
        const Pixels point_values = ReadValues(
            values, n, points, sampled.is_planar(), false, workspace.scratch);

        alignas(64) T dots[4][kChunkSize], sums[kMaxSamplingAxes][kChunkSize];
        if (!workspace.bilinear_run.empty()) {
          simd_.differentiate_bilinear(problem_, workspace.bilinear_taps,
                                       workspace.bilinear_run, sampled,
                                       point_values, sums);
        } else {
          for (int group = 0; group < group_count_; ++group) {
            simd_.compute_dot_products(GetTapGroup(workspace, group), sampled,
                                       point_values, dots);
            for (int axis = 0; axis < component_count; ++axis)
              simd_.weigh_dot_products(GetTapGroup(workspace, group, axis),
                                       dots, group > 0, sums[axis]);
          }
        }
        CopyPixels(ViewPlanar(sums[0], kChunkSize),
                   gradient.At(n, 0, points.begin), points.size(),
                   problem_.axis_count);
        if (weights_result == nullptr) return;
        std::copy_n(sums[2], points.size(),
                    static_cast<T*>(weights_result->data) +
                        n * problem_.points + points.begin);
      });
}

template <class T>
void Sampler<T>::Scatter(const PointValues& values, const Image& result) const {
  const int64_t channels = result.channels;
  if (IsInterleaved<T>(result.first) &&
      simd_.get_sum_pitch(channels) == channels)
    return ScatterBands(values, static_cast<T*>(result.first.data), nullptr);
  Scatter(values, [&](int64_t n, Range pixels, T* sums, int64_t pitch) {
    CopyPixels(ViewInterleaved(sums, pitch), result.At(n, 0, pixels.begin),
               pixels.size(), channels);
  });
}

template <class T>
void Sampler<T>::Scatter(const PointValues& values,
                         const SumConsumer& consume) const {
  ScatterBands(values, nullptr, consume);
}

// Each task owns a band of rows, or of a volume's slices, and adds the points
// to it in a fixed order, so the sums do not depend on the bands. They
// accumulate in `result`, or if that is null go to `consume`.
template <class T>
void Sampler<T>::ScatterBands(const PointValues& values, T* result,
                              const SumConsumer& consume) const {
  const ImageSize& size = problem_.size;
  const int64_t chunk_count = chunks_.count();
  std::vector<Range> windows(size.batch * chunk_count);
  ForEachChunkRange([&](int64_t n, Range chunks) {
    for (int64_t i = chunks.begin; i < chunks.end; ++i)
      windows[n * chunk_count + i] = GetWindowRange(n, chunks_[i]);
  });
  const int64_t channels = values.channels(),
                pitch = simd_.get_sum_pitch(channels);
  const int64_t pixel_count = problem_.depth * size.height * size.width;
  const Tiling bands = PlanBands(windows, row_pixels_ * pitch * sizeof(T));
  pool_.RunWorkers(
      size.batch * bands.count(), work_ + pixel_count * pitch,
      [&](TaskQueue& tasks) {
        Workspace workspace;
        Scratch<T> band_scratch;
        for (int64_t n; tasks.TryPop(n);) {
          const Range band = bands.PopTile(n);
          const Range pixels{band.begin * row_pixels_, band.end * row_pixels_};
          T* sums = result ? result + (n * pixel_count + pixels.begin) * pitch
                           : band_scratch.Reserve(pixels.size() * pitch);
          // Rows are cleared just before their first use, to keep them in the
          // cache.
          T* cleared_end = sums;
          const auto clear_up_to = [&](int64_t row) {
            T* end = sums + (row - band.begin) * row_pixels_ * pitch;
            if (end > cleared_end)
              std::fill(std::exchange(cleared_end, end), end, T{0});
          };
          for (int64_t i = 0; i < chunk_count; ++i) {
            const Range window = windows[n * chunk_count + i],
                        rows = window & band;
            if (rows.empty()) continue;
            clear_up_to(rows.end);
            const Range points = chunks_[i];
            PlanChunk(n, points, {rows.size() < window.size() ? band : Range()},
                      workspace);
            // The kernel reads whole vectors, which must not run past the
            // tensor.
            const bool near_end =
                pitch > channels &&
                problem_.points - points.end < kCacheLineElements<T>;
            const Pixels point_values = ReadValues(values, n, points, false,
                                                   near_end, workspace.scratch);
            for (int group = 0; group < group_count_; ++group) {
              simd_.scatter(GetTapGroup(workspace, group),
                            static_cast<const T*>(point_values.data), channels,
                            pixels, sums);
            }
          }
          clear_up_to(band.end);
          if (result == nullptr) consume(n, pixels, sums, pitch);
        }
      });
}

// Returns rows, or slices, that contain the windows of all of `points`.
template <class T>
Range Sampler<T>::GetWindowRange(int64_t n, Range points) const {
  const AxisRule rule = problem_.GetRule(problem_.axis_count - 1);
  const auto locate = [&](int64_t point, T coordinate) -> int64_t {
    if (rule.is_grid())
      coordinate = rule.ConvertToPixels<T>({0, coordinate, 1}).offset;
    return SplitPosition(problem_.is_flow ? point / row_pixels_ : 0, coordinate)
        .pixel;
  };
  const auto [least, greatest] = simd_.get_coordinate_bounds(
      problem_, positions_.At(n, 0, points.begin), points.size());
  // Rounding, to the nearest pixel or of a mirrored fraction, may add 1.
  Range pixels{locate(points.begin, least),
               locate(points.end - 1, greatest) + 2};
  if (rule.padding == Padding::kReflection) {
    pixels = {std::min(pixels.begin, 2 * int64_t{rule.size} - 1 - pixels.end),
              std::max(pixels.end, 2 - pixels.begin)};
  }
  const auto get_start = [&](int64_t pixel) {
    return rule.GetWindowStart(std::clamp<int64_t>(pixel, 0, rule.size));
  };
  return {get_start(pixels.begin), get_start(pixels.end - 1) + tap_count_};
}

// Bands fit the cache, unless the points are so scattered that every band would
// process most of them.
template <class T>
Tiling Sampler<T>::PlanBands(const std::vector<Range>& windows,
                             int64_t row_bytes) const {
  double total_rows = 0;
  for (Range rows : windows) total_rows += rows.size();
  const int64_t row_count = problem_.GetRule(problem_.axis_count - 1).size;
  const int64_t rows_per_thread = CeilDiv(
      row_count, CeilDiv(pool_.GetThreadCount(work_), problem_.size.batch));
  const int64_t band_height = std::max<int64_t>(
      kBandBytes / row_bytes, 4 * total_rows / windows.size());
  return Tiling::MakeEven(row_count, std::min(band_height, rows_per_thread));
}

template class Sampler<float>;
template class Sampler<double>;

}  // namespace vision_ops::cpu
