// Typed views of images.
#ifndef CC_KERNELS_COMMON_CUDA_IMAGE_VIEW_CUH_
#define CC_KERNELS_COMMON_CUDA_IMAGE_VIEW_CUH_

#include <cstdint>

#include "cc/core/image.h"
#include "cc/kernels/common/cuda/pack.cuh"

namespace vision_ops::cuda {

// Whether `i` is in [0, size).
constexpr bool IsWithin(int i, int size) {
  return static_cast<unsigned>(i) < static_cast<unsigned>(size);
}

inline bool IsAligned(const Tensor& tensor) {
  return reinterpret_cast<intptr_t>(tensor.data) % 16 == 0;
}

// Whether each run of `channels` is made of whole, aligned packs.
inline bool IsPacked(const Image& image, int64_t channels) {
  const auto address = reinterpret_cast<intptr_t>(image.first.data);
  return image.interleaved() &&
         (address | channels * SizeOf(image.dtype())) % 16 == 0;
}
inline bool IsPacked(const Image& image) {
  return IsPacked(image, image.channels);
}

template <class T>
struct ImageView {
  ImageView() = default;
  explicit ImageView(const Image& image)
      : data(static_cast<T*>(image.first.data)),
        batch_stride(image.batch_stride),
        row_stride(image.row_stride),
        pixel_stride(image.first.pixel_stride),
        channel_stride(image.first.channel_stride),
        height(image.height),
        width(image.width) {}

  __device__ T* At(int64_t n, int y, int x, int64_t channel) const {
    return data + n * batch_stride + y * row_stride + x * pixel_stride +
           channel * channel_stride;
  }
  // Counts the pixels row by row.
  __device__ T* At(int64_t n, int64_t pixel) const {
    return data + n * batch_stride + pixel * pixel_stride;
  }

  T* data;
  int64_t batch_stride, row_stride, pixel_stride, channel_stride;
  int height, width;
};

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_IMAGE_VIEW_CUH_
