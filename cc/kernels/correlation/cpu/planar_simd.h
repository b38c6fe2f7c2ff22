// The correlation microkernels that vectorize along x over planar data, so any
// number of channels and groups fills the vectors. Widths are multiples of
// kCacheLineElements<T>, and all but the displaced operands are aligned.
#ifndef CC_KERNELS_CORRELATION_CPU_PLANAR_SIMD_H_
#define CC_KERNELS_CORRELATION_CPU_PLANAR_SIMD_H_

#include <cstdint>

#include "cc/kernels/common/cpu/prefetch.h"

namespace vision_ops::cpu {

// One row of the other input, paired with several rows of the own input at
// different vertical displacements. They share its unaligned loads, which makes
// the microkernels compute-bound.
template <class T>
struct PlanarParams {
  // Pixel x of channel c under horizontal displacement q is
  // other[c * other_pitch + x + q * other_step].
  const T* other;
  int64_t other_pitch, other_step;
  // Offsets per own row: `own + own_offsets[r]` is [channels][own_pitch], and
  // `volume + volume_offsets[r]` is [displacements][volume_step].
  const T* own;
  const int64_t* own_offsets;
  int64_t own_pitch;
  T* volume;
  const int64_t* volume_offsets;
  int64_t volume_step;
  int64_t rows, displacements, channels, width;
  bool multiply;
  PrefetchQueue* prefetch;
};

template <class T>
struct PlanarSimd {
  static PlanarSimd Get();

  // Stores the comparisons, summed over the channels, in the volume. If
  // `accumulate`, adds them to it.
  void (*compare)(const PlanarParams<T>& params, bool accumulate);
  // Adds the comparisons' derivatives, weighted by the volume, to `gradient`,
  // which is laid out like `own`.
  void (*accumulate_gradient)(const PlanarParams<T>& params, T* gradient);
  // to[x] = the sum of from[x + i * step] for i < count. This is not a running
  // sum, in which one large value would cancel its neighbors' precision.
  void (*sum_windows)(const T* from, int64_t count, int64_t step, int64_t width,
                      T* to);
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_PLANAR_SIMD_H_
