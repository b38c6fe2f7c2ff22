// The correlation microkernels that vectorize along contiguous channels.
#ifndef CC_KERNELS_CORRELATION_CPU_INTERLEAVED_SIMD_H_
#define CC_KERNELS_CORRELATION_CPU_INTERLEAVED_SIMD_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/common/cpu/prefetch.h"

namespace vision_ops::cpu {

// The width of the narrowest register tile. A gradient row needs this many
// pixels `step` apart, and at least `kMinTilePixels - 1` horizontal
// displacements.
constexpr int kMinTilePixels = 4;

// One row of a gradient: sums[x] = scale * the sum over the displacements
// (p, q) of weight(x, p, q) * other(x, p, q).
template <class T>
struct InterleavedGradientParams {
  // Element `first + x * x_stride + p * p_stride + q * q_stride`.
  struct Strides {
    int64_t first, x_stride, p_stride, q_stride;
  };

  const T* others;
  Strides other;
  const T* weights;
  Strides weight;
  Range p;
  // The terms whose `x + q * step` is not `inside` are 0, and are not read.
  int64_t displacements, step;
  Range inside;
  // If not null, is added to the result. It is dense, and distinct from `sums`
  // because tiles overlap.
  const T* partial_sums;
  T* sums;
  int64_t pitch, width, channels;
  T scale;
  // If not null, sign(own[x * own_pitch] - other) replaces `other` in each
  // term.
  const T* own;
  int64_t own_pitch;
  PrefetchQueue* prefetch;
};

// The vector size of the target that has `InterleavedSimd::compare`.
constexpr int64_t kInterleavedPaddingBytes = 32;

// The displacements of one or more rows of the other input, divided into equal
// blocks, each of which is a register tile. A row's last block may overlap.
template <class T>
struct DisplacementBlocks {
  static constexpr int kMaxSize = 9;

  struct Block {
    const T* other;  // For own pixel 0, at the block's first displacement.
    int64_t own_offset, volume_offset;
    Range nonzero;  // The other own pixels are compared only with zeros.
  };

  // Each row has `row_size` displacements, `pixel_step` pixels apart.
  void Reset(int64_t row_size, int64_t pixel_step, int64_t pixel_pitch) {
    blocks.clear();
    displacements = row_size;
    step = pixel_step;
    pitch = pixel_pitch;
    // Eight sums fill a vector, but displacement counts are usually odd.
    size = Tiling::MakeEven(row_size, row_size % 8 ? kMaxSize : 8).size;
  }

  // `other` is the partner of own pixel 0 at displacement 0. Comparisons with
  // pixels that are not `inside`, relative to it, are 0.
  void AddRow(const T* other, Range inside, int64_t own_offset,
              int64_t volume_offset) {
    for (int64_t next = 0; next < displacements; next += size) {
      const int64_t q = std::min(next, displacements - size), first = q * step,
                    last = (q + size - 1) * step;
      const Range nonzero{inside.begin - std::max(first, last),
                          inside.end - std::min(first, last)};
      blocks.push_back({other + first * pitch, own_offset, volume_offset + q,
                        inside.empty() ? Range{} : nonzero});
    }
  }

  std::vector<Block> blocks;
  int64_t displacements, size, step, pitch;
};

// Compares each pixel x of `own` with its partners in `others`, into
// `volume + x * volume_pitch`. `channels` is a multiple of
// kInterleavedPaddingBytes, and at least two vectors.
template <class T>
struct InterleavedCompareParams {
  const T* own;
  int64_t own_pitch;
  const DisplacementBlocks<T>* others;
  T* volume;
  int64_t volume_pitch, width, channels;
  bool multiply;
  T scale;
  PrefetchQueue* prefetch;
};

template <class T>
struct InterleavedSimd {
  static InterleavedSimd Get();

  // Null except on AVX2. The other targets use the planar microkernel.
  void (*compare)(const InterleavedCompareParams<T>& params);
  void (*compute_gradient_row)(const InterleavedGradientParams<T>& params);
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_INTERLEAVED_SIMD_H_
