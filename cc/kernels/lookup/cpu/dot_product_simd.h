// The microkernels of `correlation_lookup`: small matrix products between lists
// of pixels, vectorized along the channels.
#ifndef CC_KERNELS_LOOKUP_CPU_DOT_PRODUCT_SIMD_H_
#define CC_KERNELS_LOOKUP_CPU_DOT_PRODUCT_SIMD_H_

#include <array>
#include <cstdint>

#include "cc/kernels/common/cpu/prefetch.h"

namespace vision_ops::cpu {

// A register tile has up to this many pixels of a product's first list.
constexpr int kTilePixels = 4;

// Pixels that index one axis of a table: entry (i, k) of the table between two
// lists is at `first.offsets[i] + second.offsets[k]`.
template <class T>
struct PixelList {
  T* const* pixels;
  const int64_t* offsets;
  int64_t size;
};

template <class T>
struct ProductParams {
  PixelList<T> first, second;
  int64_t channels;
  T* table;
  PrefetchQueue* prefetch;
};

// Bilinear interpolation of a rectangle, with the same weights for all outputs.
template <class T>
struct BilinearParams {
  const T* from;
  int64_t from_pitch;
  // The offsets of the second column and the second row of each 2 x 2 block.
  int64_t column_step, row_step;
  std::array<T, 4> weights;
  int64_t rows, columns;
  T* to;
  int64_t to_pitch;
};

template <class T>
struct DotProductSimd {
  static DotProductSimd Get();

  // The pixels of `second` in a register tile of `compute_dot_products`.
  int64_t tile_width;
  // Fills the table with dot products. `second` has 1 to `tile_width` pixels,
  // and the pixels of `first` are zero-padded to whole cache lines.
  void (*compute_dot_products)(const ProductParams<T>& params);
  // Adds to each pixel of `first` those of `second`, weighted by the table.
  void (*accumulate_gradient)(const ProductParams<T>& params);
  void (*interpolate)(const BilinearParams<T>& params);
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_LOOKUP_CPU_DOT_PRODUCT_SIMD_H_
