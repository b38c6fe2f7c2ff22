#include "cc/core/image.h"

#include <utility>

#include "cc/core/error.h"

namespace vision_ops {

Layout GetLayout(const Attrs& attrs) {
  return static_cast<Layout>(
      attrs.GetChoice("data_format", {"channels_last", "channels_first"}));
}

ImageSize GetImageSize(const Tensor& tensor, Layout layout) {
  const Shape& shape = tensor.shape;
  const bool channels_last = layout == Layout::kChannelsLast;
  Require(!shape.has_rank() || shape.rank() == 4, "`", tensor.name,
          "` must have rank 4, ",
          channels_last ? "[N, H, W, C]" : "[N, C, H, W]", ", got shape ",
          shape);
  const ImageSize size =
      channels_last ? ImageSize{shape[0], shape[1], shape[2], shape[3]}
                    : ImageSize{shape[0], shape[2], shape[3], shape[1]};
  Require(size.height != 0 && size.width != 0 && size.channels != 0, "`",
          tensor.name, "` must have a height, width and channels above 0, ",
          "got shape ", shape);
  Require(size.height <= kMaxSide && size.width <= kMaxSide, "`", tensor.name,
          "` must have a height and width of at most ", kMaxSide,
          ", got shape ", shape);
  return size;
}

Shape MakeImageShape(std::vector<int64_t> leading,
                     const std::vector<int64_t>& spatial, int64_t channels,
                     Layout layout) {
  if (layout == Layout::kChannelsFirst) leading.push_back(channels);
  leading.insert(leading.end(), spatial.begin(), spatial.end());
  if (layout == Layout::kChannelsLast) leading.push_back(channels);
  return Shape(std::move(leading));
}

Tensor MatchField(const Tensor& field, const Shape& expected,
                  const Tensor& image) {
  Require(AreCompatible(field.shape, expected), "`", field.name,
          "` must have shape ", expected, " to match `", image.name, "`, got ",
          field.shape);
  return {field.name, Merge(expected, field.shape)};
}

Image::Image(const ImageSize& size, Layout layout, DType dtype, void* data)
    : ImageSize(size) {
  // With one channel the layouts coincide, and both strides are 1.
  const bool channels_last = layout == Layout::kChannelsLast || channels == 1;
  first = {data, dtype, channels_last ? channels : 1,
           channels_last ? 1 : height * width};
  row_stride = width * first.pixel_stride;
  batch_stride = height * width * channels;
}

}  // namespace vision_ops
