// The microkernels of the sampling operators. The taps of a chunk of points are
// planned with vectors along the points. They are then applied four at a time,
// so the loops over pixels are the same for every method, padding and rank.
#ifndef CC_KERNELS_SAMPLING_CPU_SAMPLING_SIMD_H_
#define CC_KERNELS_SAMPLING_CPU_SAMPLING_SIMD_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cc/core/integer.h"
#include "cc/kernels/sampling/sampling.h"

namespace vision_ops::cpu {

constexpr int64_t kChunkSize = 512;
// The arrays of a chunk are filled up to a multiple of this many points.
constexpr int kPointBlock = 16;
// A bit for each such block of a chunk.
using BlockSet = uint64_t;
static_assert(kChunkSize / kPointBlock < 64);

inline bool ContainsPoint(BlockSet blocks, int64_t point) {
  return blocks >> point / kPointBlock & 1;
}

// The next point for which ContainsPoint differs, or else `count`.
inline int64_t FindRunEnd(BlockSet blocks, int64_t point, int64_t count) {
  const int64_t block = point / kPointBlock;
  const BlockSet others = ContainsPoint(blocks, point) ? ~blocks : blocks;
  const int run_length = __builtin_ctzll(others >> block | BlockSet{1} << 63);
  return std::min((block + run_length) * kPointBlock, count);
}

// A vector holds several points if the image is planar, or has at most this
// many channels. Otherwise vectors run along the channels of one point.
template <class T>
constexpr int kMaxNarrowChannels = 16 / sizeof(T);

// AxisRule's taps for each point of a chunk.
template <class T>
struct alignas(64) ChunkAxisTaps {
  int32_t pixel[kChunkSize];
  T weight[4][kChunkSize], derivative[4][kChunkSize];
};

template <class T>
struct alignas(64) ChunkTaps {
  ChunkAxisTaps<T> axes[kMaxSamplingAxes];
  // The first pixel of each point's window, counted from the start of the
  // image.
  int64_t index[kChunkSize];
  int64_t count;
  BlockSet nonzero_blocks;  // Whole blocks in which no weight is 0.
};

// The bilinear taps of those points of a chunk that need no padding or masks.
template <class T>
struct alignas(64) BilinearTaps {
  uint32_t index[kChunkSize];  // As in ChunkTaps.
  T fraction[2][kChunkSize];
};

// What a pass needs of the taps.
struct TapOptions {
  // The coordinate along the outermost axis of the pixels that keep their
  // weights. Empty for all.
  Range band = {};
  bool needs_derivatives = false;
  // Whether a point that is not finite gets weights of NaN, instead of 0.
  bool marks_non_finite = false;
};

// Four taps of each point's window: 2 x 2 pixels, or a row of a cubic window.
// Tap k has the weight x[k] * y[k / 2] * z. Taps of weight 0 are ignored, even
// if they hold NaN.
template <class T>
struct TapGroup {
  // Whether taps 0 and 1 are adjacent in memory, as are taps 2 and 3. Only an
  // image that is narrower than the window repeats a column.
  bool has_pairs() const { return step[1] != step[0] && step[3] != step[2]; }

  const int64_t* index;
  int64_t count;
  int64_t step[4];  // In pixels, from `index` to each tap.
  const T *x[4], *y[2];
  const T* z;  // Null stands for ones.
  BlockSet nonzero_blocks;
};

// One image of a batch.
struct SampledImage {
  Pixels pixels;
  int64_t width, pixel_count, channels;

  // In pixels, from a tap to a pixel that later points are likely to read. The
  // hardware prefetcher does not follow a flow that crosses rows.
  int64_t prefetch_distance() const { return 2 * width; }
  bool is_planar() const { return channels == 1 || pixels.channel_stride != 1; }
  template <class T>
  bool is_narrow() const {
    return is_planar() || channels <= kMaxNarrowChannels<T>;
  }
};

template <class T>
struct SamplingSimd {
  static SamplingSimd Get();

  // Fills `taps` for `points` of the image whose positions start at
  // `positions`.
  void (*plan_taps)(const Sampling& problem, Pixels positions, Range points,
                    const TapOptions& options, ChunkTaps<T>& taps);
  // Returns the least and greatest coordinate along the outermost axis of the
  // `count` points at `positions`.
  std::pair<T, T> (*get_coordinate_bounds)(const Sampling& problem,
                                           Pixels positions, int64_t count);

  // Below, the values per point are planar if `image` is, and
  // otherwise interleaved and dense.

  // Writes the weighted sums of the taps, plus `addend` unless it is null. That
  // is dense, and padded to whole blocks of points and by one more vector.
  // `out` has type T, or if `can_demote` returns true the image's type.
  void (*gather)(const TapGroup<T>& group, const SampledImage& image,
                 const T* addend, Pixels out);
  // The same for a planar image of 6 or more channels, whose planes have at
  // least 16 and fewer than 2^30 pixels. `out` has type T.
  void (*gather_shifted)(const TapGroup<T>& group, const SampledImage& image,
                         Pixels out);
  // Returns the number of vectors per point and plane that it would load.
  double (*count_shifts)(const TapGroup<T>& group);
  // Writes the dot product of each tap's pixel with the point's `values`. A
  // value of 0 masks a NaN pixel.
  void (*compute_dot_products)(const TapGroup<T>& group,
                               const SampledImage& image, Pixels values,
                               T (*dots)[kChunkSize]);
  // Writes the weighted sums of `dots` to `sums`, or adds them.
  void (*weigh_dot_products)(const TapGroup<T>& group,
                             const T (*dots)[kChunkSize], bool accumulate,
                             T* sums);
  // Adds the points' weighted `values`, which are interleaved and dense, to
  // `sums`, which holds `pixels`. It has
  // `get_sum_pitch(channels)` values per pixel, and that many are read for each
  // point.
  void (*scatter)(const TapGroup<T>& group, const T* values, int64_t channels,
                  Range pixels, T* sums);

  // The same steps for bilinear interpolation of a narrow image of fewer than
  // 2^32 pixels. The first returns the blocks that it could plan, and the
  // others take a run of those blocks.
  BlockSet (*plan_bilinear)(const Sampling& problem, Pixels positions,
                            Range points, BilinearTaps<T>& taps);
  void (*gather_bilinear)(const BilinearTaps<T>& taps, Range run,
                          const SampledImage& image, Pixels out);
  // Writes the gradient of each axis' coordinate.
  void (*differentiate_bilinear)(const Sampling& problem,
                                 const BilinearTaps<T>& taps, Range run,
                                 const SampledImage& image, Pixels values,
                                 T (*sums)[kChunkSize]);

  int64_t (*get_sum_pitch)(int64_t channels);
  bool (*can_demote)(const SampledImage& image);
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_SAMPLING_CPU_SAMPLING_SIMD_H_
