// Image-like tensors in either layout.
#ifndef CC_CORE_IMAGE_H_
#define CC_CORE_IMAGE_H_

#include <cstdint>
#include <vector>

#include "cc/core/attrs.h"
#include "cc/core/tensor.h"

namespace vision_ops {

enum class Layout { kChannelsLast, kChannelsFirst };

Layout GetLayout(const Attrs& attrs);

// Pixel positions fit in 32 bits even after adding a displacement.
constexpr int64_t kMaxSide = (int64_t{1} << 30) - 1;

constexpr int64_t kMaxLevels = 16;  // Of a pyramid.

// A row of pixels, starting anywhere. Strides count elements.
struct Pixels {
  void* data;
  DType dtype;
  int64_t pixel_stride;
  int64_t channel_stride;

  Pixels Advance(int64_t elements) const {
    return {static_cast<char*>(data) + elements * SizeOf(dtype), dtype,
            pixel_stride, channel_stride};
  }
  Pixels At(int64_t pixel, int64_t channel = 0) const {
    return Advance(pixel * pixel_stride + channel * channel_stride);
  }
};

// Views of scratch memory in which a pixel's channels are contiguous, or a
// channel's pixels.
template <class T>
Pixels ViewInterleaved(T* data, int64_t pitch) {
  return {data, kTypeOf<T>, pitch, 1};
}
template <class T>
Pixels ViewPlanar(T* data, int64_t pitch) {
  return {data, kTypeOf<T>, 1, pitch};
}

struct ImageSize {
  int64_t batch, height, width, channels;

  bool known() const { return Shape{batch, height, width, channels}.known(); }
};

// The sizes of a rank-4 input. Its height, width and channels may not be 0.
ImageSize GetImageSize(const Tensor& tensor, Layout layout);

// `leading` axes, then `spatial` axes and `channels` in the layout's order.
Shape MakeImageShape(std::vector<int64_t> leading,
                     const std::vector<int64_t>& spatial, int64_t channels,
                     Layout layout);

// Checks that `field`, which has values for each pixel of `image`, has the
// `expected` shape. Returns its name and the sizes that either shape knows.
Tensor MatchField(const Tensor& field, const Shape& expected,
                  const Tensor& image);

struct Image : ImageSize {
  // Dense memory of a known size.
  Image(const ImageSize& size, Layout layout, DType dtype, void* data);
  Image(const ImageSize& size, Layout layout, const Tensor& tensor)
      : Image(size, layout, tensor.dtype, tensor.data) {}
  Image(const Tensor& tensor, Layout layout)
      : Image(GetImageSize(tensor, layout), layout, tensor) {}

  Pixels At(int64_t n, int64_t y, int64_t x = 0, int64_t channel = 0) const {
    return first.Advance(n * batch_stride + y * row_stride).At(x, channel);
  }
  DType dtype() const { return first.dtype; }
  bool interleaved() const { return first.channel_stride == 1; }

  Pixels first;
  int64_t batch_stride;
  int64_t row_stride;
};

}  // namespace vision_ops

#endif  // CC_CORE_IMAGE_H_
