// Stages images as the accumulator type with contiguous channels, for kernels
// that vectorize along the channels. Data already in that form is not copied.
#ifndef CC_KERNELS_COMMON_CPU_STAGING_H_
#define CC_KERNELS_COMMON_CPU_STAGING_H_

#include <cstdint>
#include <utility>

#include "cc/core/image.h"
#include "cc/core/integer.h"
#include "cc/kernels/common/cpu/copy.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/common/cpu/thread_pool.h"

namespace vision_ops::cpu {

template <class T>
bool IsInterleaved(Pixels pixels) {
  return pixels.dtype == kTypeOf<T> && pixels.channel_stride == 1;
}

// Returns the data and the pixel stride. A copy in `scratch` has one vector of
// padding at its end.
template <class T>
std::pair<const T*, int64_t> ReadInterleaved(Pixels from, int64_t pixels,
                                             int64_t channels,
                                             Scratch<T>& scratch,
                                             bool always_copy = false) {
  if (IsInterleaved<T>(from) && !always_copy) {
    return {static_cast<const T*>(from.data), from.pixel_stride};
  }
  T* copy = scratch.Reserve(pixels * channels);
  CopyPixels(from, ViewInterleaved(copy, channels), pixels, channels);
  return {copy, channels};
}

template <class T>
Image AllocateImage(const ImageSize& size, Scratch<T>& scratch) {
  return {
      size, Layout::kChannelsLast, kTypeOf<T>,
      scratch.Reserve(size.batch * size.height * size.width * size.channels)};
}

// Returns `image` if it is interleaved T, and otherwise an uninitialized image
// of the same size in `scratch`.
template <class T>
Image GetOrAllocateInterleaved(const Image& image, Scratch<T>& scratch) {
  return IsInterleaved<T>(image.first) ? image : AllocateImage(image, scratch);
}

// Copies between dense images of the same size, unless they share their data.
inline void CopyImage(const Image& from, const Image& to,
                      const ThreadPool& pool) {
  if (from.first.data == to.first.data) return;
  const Tiling pixels =
      Tiling::MakeEven(from.height * from.width, 32768 / from.channels, 16);
  pool.ParallelFor(from.batch * pixels.count(),
                   1.0 * from.batch * from.batch_stride, [&](int64_t task) {
                     const Range run = pixels.PopTile(task);
                     CopyPixels(from.At(task, 0, run.begin),
                                to.At(task, 0, run.begin), run.size(),
                                from.channels);
                   });
}

template <class T>
Image ReadInterleaved(const Image& image, Scratch<T>& scratch,
                      const ThreadPool& pool) {
  const Image staged = GetOrAllocateInterleaved(image, scratch);
  CopyImage(image, staged, pool);
  return staged;
}

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_STAGING_H_
