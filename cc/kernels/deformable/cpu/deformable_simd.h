// The microkernels of the deformable operators. The corners of a chunk of
// samples are planned with vectors along the samples, then read or written with
// vectors along the channels of one head.
#ifndef CC_KERNELS_DEFORMABLE_CPU_DEFORMABLE_SIMD_H_
#define CC_KERNELS_DEFORMABLE_CPU_DEFORMABLE_SIMD_H_

#include <cstdint>

#include "cc/kernels/deformable/deformable.h"

namespace vision_ops::cpu {

constexpr int kChunkSamples = 256;

template <class T>
struct alignas(64) DeformableAxis {
  int32_t origin[kChunkSamples], size[kChunkSamples];  // The caller sets these.
  // The two taps. They are 0 if either coordinate is not finite.
  int32_t pixel[kChunkSamples];
  T weight[2][kChunkSamples], derivative[2][kChunkSamples];
};

template <class T>
struct alignas(64) DeformableChunk {
  // The samples, which the caller sets.
  T position[2 * kChunkSamples];  // Pairs, in the operator's order.
  T weight[kChunkSamples];
  int64_t first_pixel[kChunkSamples];

  DeformableAxis<T> x, y;

  uintptr_t corner_address[4][kChunkSamples];
  T corner_weight[4][kChunkSamples];
  T corner_dot_product[4 * kChunkSamples];  // Four for each sample.

  int count;
  // This many consecutive samples share an output.
  int samples_per_output;
};

// The memory of one head's channels, for all pixels of an image.
struct HeadPixels {
  const void* data;
  int64_t pixel_bytes;
  // Replaces the corners that must be ignored, so that the loops over channels
  // need no branches: zeros to read, or a pixel whose sums are discarded.
  const void* substitute;
};

enum class DeformablePass {
  kMarkedValues,  // A sample that is not finite gets a weight of NaN.
  kValues,
  kDerivatives,
};

// The outputs of a chunk, or their gradients.
template <class T>
struct OutputRows {
  T* data;
  int64_t pitch;
};

struct GatherOptions {
  bool accumulate;  // Adds to the outputs.
  bool stream;
};

// The kernels access whole vectors, so pixels and rows must be readable, or
// writable, up to a multiple of `lanes` channels.
template <class T>
struct DeformableSimd {
  static DeformableSimd Get();

  void (*plan_corners)(const DeformableGeometry& geometry, DeformablePass pass,
                       const HeadPixels& pixels, DeformableChunk<T>& chunk);
  // `dtype` is that of the pixels.
  void (*gather)(const DeformableChunk<T>& chunk, DType dtype, int64_t channels,
                 OutputRows<T> outputs, GatherOptions options);
  void (*scatter)(const DeformableChunk<T>& chunk, int64_t channels,
                  OutputRows<const T> grad);
  // Replaces the chunk's positions and weights by their gradients.
  void (*compute_sample_gradients)(const DeformableGeometry& geometry,
                                   DType dtype, OutputRows<const T> grad,
                                   DeformableChunk<T>& chunk);
  int64_t lanes;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_DEFORMABLE_CPU_DEFORMABLE_SIMD_H_
