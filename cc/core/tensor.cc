#include "cc/core/tensor.h"

#include <algorithm>

#include "cc/core/error.h"

namespace vision_ops {

DType GetOpaqueType(int64_t size) {
  for (DType dtype : {DType::kOther1, DType::kOther2, DType::kOther4,
                      DType::kOther8, DType::kOther16}) {
    if (SizeOf(dtype) == size) return dtype;
  }
  Fail("tensors must be numeric or bool");
}

bool Shape::known() const {
  return has_rank_ && std::count(dims_.begin(), dims_.end(), kUnknown) == 0;
}

int64_t Shape::elements() const {
  // Low enough to multiply by any element size. Empty axes count as 1 so that
  // the strides of an empty tensor cannot overflow either.
  constexpr int64_t kMax = int64_t{1} << 58;
  int64_t product = 1;
  for (int64_t size : dims_) {
    Require(size <= kMax / product, "a tensor of shape ", *this,
            " is too large");
    product *= std::max<int64_t>(size, 1);
  }
  return std::count(dims_.begin(), dims_.end(), 0) ? 0 : product;
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  if (!shape.has_rank()) return stream << "<unknown>";
  stream << '[';
  for (int axis = 0; axis < shape.rank(); ++axis) {
    stream << (axis ? ", " : "")
           << (shape[axis] == kUnknown ? "?" : StrCat(shape[axis]));
  }
  return stream << ']';
}

void CheckFitsInMemory(const Shape& shape, DType dtype, int64_t memory_bytes) {
  if (shape.elements() * SizeOf(dtype) > memory_bytes) {
    throw OutOfMemory(
        StrCat("a result of shape ", shape, " does not fit in memory"));
  }
}

bool AreCompatible(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return true;
  return std::equal(a.dims().begin(), a.dims().end(), b.dims().begin(),
                    b.dims().end(),
                    [](int64_t x, int64_t y) { return AreCompatible(x, y); });
}

Shape Merge(const Shape& a, const Shape& b) {
  if (!a.has_rank()) return b;
  std::vector<int64_t> dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) {
    dims[axis] = Merge(a[axis], b[axis]);
  }
  return Shape(std::move(dims));
}

}  // namespace vision_ops
