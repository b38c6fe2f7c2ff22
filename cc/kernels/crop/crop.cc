#include "cc/kernels/crop/crop.h"

#include <vector>

#include "cc/core/image.h"
#include "cc/core/integer.h"

namespace vision_ops {
namespace {

constexpr int64_t kMaxRank = 8;
// The entry of `shape` that selects everything from the offset to the axis's
// end.
constexpr int64_t kToEnd = -1;

Range GetCroppedAxes(const Attrs& attrs, const Shape& shape) {
  const int rank = shape.rank();
  Require(1 <= rank && rank <= kMaxRank, "`x` must have rank 1 to ", kMaxRank,
          ", got shape ", shape);
  if (const auto axis = attrs.GetOptionalInt("axis", {-rank, rank - 1})) {
    return {(*axis + rank) % rank, rank};
  }
  Require(rank >= 4, "without `axis`, `x` must have rank 4 or more, got shape ",
          shape);
  return Range{1, rank - 1} + (GetLayout(attrs) == Layout::kChannelsFirst);
}

// For each cropped axis a size, kToEnd or kUnknownValue.
std::vector<int64_t> GetWindowSizes(const Shape& x, Range axes,
                                    const Tensor* like, const Tensor* shape) {
  std::vector<int64_t> sizes(x.rank(), kUnknownValue);
  if (like != nullptr) {
    Require(!like->shape.has_rank() || like->shape.rank() == x.rank(),
            "`like` must have the rank of `x`, ", x.rank(), ", got shape ",
            like->shape);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (like->shape[axis] != kUnknown) sizes[axis] = like->shape[axis];
    }
    return sizes;
  }
  Require(AreCompatible(shape->shape, {axes.size()}) ||
              AreCompatible(shape->shape, {x.rank()}),
          "`shape` must have an entry for each of the ", axes.size(),
          " cropped axes or each of the ", x.rank(),
          " axes of `x`, got a tensor of shape ", shape->shape);
  const int64_t first = shape->shape[0] == axes.size() ? axes.begin : 0;
  for (int64_t i = 0; i < shape->shape[0]; ++i) {
    const int64_t axis = first + i, size = sizes[axis] = shape->GetInt(i);
    if (size == kUnknownValue || size == kToEnd) continue;
    Require(size >= 0, "`shape` must hold sizes, -1 or None, got ", size,
            " for axis ", axis);
    Require(axes.contains(axis) || AreCompatible(size, x[axis]), "axis ", axis,
            " is not cropped, so `shape` must keep its size of ", x[axis],
            ", got ", size);
  }
  return sizes;
}

}  // namespace

Crop DescribeCrop(const Call& call) {
  const Tensor& x = call["x"];
  const Tensor* like = call.GetOptional("like");
  const Tensor* shape = call.GetOptional("shape");
  const Tensor* offsets =
      call.GetOptional("offsets");  // Null centres the window.
  GetLayout(call.attrs);
  Require((like == nullptr) != (shape == nullptr),
          "exactly one of `like` and `shape` must be given");
  if (!x.shape.has_rank()) return {x};

  const Range axes = GetCroppedAxes(call.attrs, x.shape);
  const std::vector<int64_t> sizes = GetWindowSizes(x.shape, axes, like, shape);
  const bool is_scalar_offset =
      offsets != nullptr && AreCompatible(offsets->shape, Shape(Offsets{}));
  if (offsets != nullptr && !is_scalar_offset) {
    Require(AreCompatible(offsets->shape, {axes.size()}),
            "`offsets` must be one integer, one for each of the ", axes.size(),
            " cropped axes, or \"center\", got a tensor of shape ",
            offsets->shape);
  }
  std::vector<int64_t> dims = x.shape.dims();
  Offsets start(dims.size());
  bool is_start_known = x.shape.known();
  for (int64_t axis = axes.begin; axis < axes.end; ++axis) {
    const int64_t input_size = x.shape[axis];
    int64_t size = sizes[axis];
    int64_t offset =
        offsets ? offsets->GetInt(is_scalar_offset ? 0 : axis - axes.begin) : 0;
    const bool has_offset = offset != kUnknownValue;
    if (!has_offset) offset = 0;
    Require(offset >= 0, "`offsets` must be at least 0, got ", offset,
            " for axis ", axis);
    Require(input_size == kUnknown ||
                std::max<int64_t>(size, 0) <= input_size - offset,
            "the window does not fit axis ", axis, " of `x`, of size ",
            input_size, ": its offset is ", offset, " and its size ",
            std::max<int64_t>(size, 0));
    if (size == kToEnd)
      size = has_offset && input_size != kUnknown ? input_size - offset
                                                  : kUnknownValue;
    dims[axis] = size == kUnknownValue ? kUnknown : size;
    is_start_known &= has_offset && dims[axis] != kUnknown;
    start[axis] = offsets ? offset : (input_size - dims[axis]) / 2;
  }
  return {x, is_start_known ? start : Offsets{}, Shape(dims)};
}

}  // namespace vision_ops
