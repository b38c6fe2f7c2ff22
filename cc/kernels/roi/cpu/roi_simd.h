// The microkernels of the ROI operators, vectorized along the channels.
#ifndef CC_KERNELS_ROI_CPU_ROI_SIMD_H_
#define CC_KERNELS_ROI_CPU_ROI_SIMD_H_

#include <array>
#include <cstdint>

#include "cc/core/image.h"
#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/roi/cpu/tap_cache.h"

namespace vision_ops::cpu {

// A range of a box's bin rows, over a map with contiguous channels.
template <class T>
struct RoiGatherParams {
  // Pixel x under y tap t starts at element `row_offsets[t] + x * pixel_stride`
  // of the map, and bin j reads it `j * bin_stride` elements further on. The
  // taps count from the first of `rows`.
  Pixels map;
  const int64_t* row_offsets;
  int64_t bin_stride;
  AxisTaps<T> y, x;
  Range rows;
  int64_t bins, channels;
  bool has_tap_pairs;  // Whether each bin has two x taps, on adjacent pixels.
  bool can_overread;   // Whether a whole vector can be loaded at any tap.
  // Scratch memory for one row of the box's pixels, to apply the y taps before
  // the x taps. Null unless the pixels are dense and that is faster.
  T* row_buffer;
};

// One box's contribution to a band of rows of the features' gradient.
template <class T>
struct RoiScatterParams {
  // Bin (i, j) starts at element
  // `grad_offset + i * grad_row_pitch + j * grad_pitch`.
  const T* grad;
  int64_t grad_offset, grad_row_pitch, grad_pitch;
  const Tap<T>*y, *y_end;  // The band's taps, sorted by row.
  AxisTaps<T> x;
  int64_t bins;
  // Bin (i, j) adds to pixel (y, x) at
  // `sums + (y - top) * row_pitch + x * pitch + (i * bins + j) * bin_stride`.
  T* sums;
  int64_t top, row_pitch, pitch, bin_stride;
  // A result of `get_padded_channel_count`, or less than the narrowest vector.
  // The padding is read from `grad` and added to `sums`.
  int64_t channels;
  PrefetchQueue* prefetch;
  // Scratch memory for the box's pixels on each of `bin_rows`, those of the y
  // taps, to apply the x taps before them. Null unless that is faster.
  T* row_buffers;
  Range bin_rows;
};

// Consecutive bins of a crop along one axis. Bin i reads `pixels[i]` and the
// next pixel. Zero weights are -0, and a bin outside the map has two of them.
template <class T>
struct TapPairs {
  // The arrays are padded to a multiple of this with the last pixel and zero
  // weights.
  static constexpr int kBlockSize = 8;

  int32_t* pixels;
  T *first_weights, *second_weights;
  int64_t bins;
};

// Bin rows of one crop, over a dense image with contiguous channels.
template <class T>
struct ResizeParams {
  TapPairs<T> y, x;
  const void* map;
  DType dtype;
  int64_t row_stride, channels;
  int64_t map_capacity;  // The element count from `map` to the tensor's end.
  // The bins of the output or of its gradient, in the output's type. Vectors
  // may extend past the last bin, up to `bins_capacity` elements from the
  // first.
  void* bins;
  int64_t bins_capacity;
  // For the forward pass, scratch memory for `blended_pixels` of one row, to
  // apply the y taps before the x taps. Null unless that is faster.
  T* row_buffer;
  Range blended_pixels;
  bool has_zero_weights;  // Along x. Only valid with `row_buffer`.
};

// For each bin, the derivatives of its position by the two ends of the box.
template <class T>
struct BinDerivatives {
  const T *low, *high;
};

// One crop's contribution to a band of rows of the image's gradient.
template <class T>
struct ResizeScatterParams {
  TapPairs<T> y, x;
  const T* grad;  // Row-major bins, `grad_pitch` apart.
  int64_t grad_pitch;
  T* sums;  // The dense pixels of `rows`.
  Range rows;
  int64_t row_pitch;
  int64_t channels;  // As in RoiScatterParams.
  T* discarded_row;  // Receives the taps outside `rows` and those of weight 0.
};

template <class T>
struct RoiSimd {
  static RoiSimd Get();

  // In the next two functions the bins are `pitch` apart, in row-major order.

  // A bin without taps gets `fill`. If the channels do not fill a cache line,
  // `pitch` must equal their count. `stream` selects non-temporal stores.
  void (*pool)(const RoiGatherParams<T>& params, T fill, T* out, int64_t pitch,
               bool stream);
  // Adds the derivatives with respect to y.low, y.high, x.low and x.high.
  void (*add_box_gradient)(const RoiGatherParams<T>& params, const T* grad,
                           int64_t pitch, std::array<double, 4>& sums);
  void (*scatter)(const RoiScatterParams<T>& params);
  // Rounds `channels` up to whole vectors.
  int64_t (*get_padded_channel_count)(int64_t channels);

  // Fills `taps`, from `first_bin` on. The map's size must be at least 2.
  void (*plan_resize)(const TapRule& rule, const BoxAxis& axis,
                      int32_t first_bin, const TapPairs<T>& taps);
  // The counterparts of `pool`, `add_box_gradient` and `scatter` for TapPairs.
  void (*resize)(const ResizeParams<T>& params, T fill, bool stream);
  void (*add_resize_box_gradient)(const ResizeParams<T>& params,
                                  BinDerivatives<T> y, BinDerivatives<T> x,
                                  std::array<double, 4>& sums);
  void (*scatter_resize)(const ResizeScatterParams<T>& params);
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_ROI_SIMD_H_
