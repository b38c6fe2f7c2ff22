// Tensors as the framework-free code sees them.
#ifndef CC_CORE_TENSOR_H_
#define CC_CORE_TENSOR_H_

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <ostream>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace vision_ops {

// `crop` only moves bytes, so a type that no kernel computes with is known by
// its size alone.
enum class DType {
  kU8,  // Also bool.
  kI32,
  kI64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kOther1,
  kOther2,
  kOther4,
  kOther8,
  kOther16,
};

// Inside the function, GCC would copy this table to the stack in every call.
inline constexpr int8_t kTypeSizes[] = {1, 4, 8, 2, 2, 4, 8, 1, 2, 4, 8, 16};

constexpr int64_t SizeOf(DType dtype) {
  return kTypeSizes[static_cast<int>(dtype)];
}

DType GetOpaqueType(int64_t size);

// The type of sums and of coordinates for features of `dtype`.
constexpr DType GetAccumulatorType(DType dtype) {
  return dtype == DType::kF64 ? DType::kF64 : DType::kF32;
}

template <class T>
constexpr DType kTypeOf = std::is_same_v<T, double> ? DType::kF64 : DType::kF32;

// A size that shape inference does not know.
constexpr int64_t kUnknown = -1;
// An element of an integer tensor that shape inference does not know.
constexpr int64_t kUnknownValue = std::numeric_limits<int64_t>::min();

class Shape {
 public:
  Shape() = default;  // Of unknown rank.
  explicit Shape(std::vector<int64_t> dims)
      : has_rank_(true), dims_(std::move(dims)) {}
  Shape(std::initializer_list<int64_t> dims) : has_rank_(true), dims_(dims) {}

  bool has_rank() const { return has_rank_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t operator[](int axis) const {
    return has_rank_ ? dims_[axis] : kUnknown;
  }
  bool known() const;
  // Of a known shape. Throws if the count is too large to address.
  int64_t elements() const;

 private:
  bool has_rank_ = false;
  std::vector<int64_t> dims_;
};

std::ostream& operator<<(std::ostream& stream, const Shape& shape);

// Sizes are compatible unless both are known and differ. `Merge` returns the
// known one.
constexpr bool AreCompatible(int64_t a, int64_t b) {
  return a == kUnknown || b == kUnknown || a == b;
}
constexpr int64_t Merge(int64_t a, int64_t b) { return a == kUnknown ? b : a; }
bool AreCompatible(const Shape& a, const Shape& b);
Shape Merge(const Shape& a, const Shape& b);

// Throws OutOfMemory for a result larger than the device's `memory_bytes`,
// which TensorFlow's allocator would take ten seconds to reject.
void CheckFitsInMemory(const Shape& shape, DType dtype, int64_t memory_bytes);

// A position in a tensor. Axes past the end of the list are at 0.
using Offsets = std::vector<int64_t>;

// Dense and row-major. In shape inference `dtype` and `data` are set only for
// the inputs whose values determine the output's shape, and only if known.
struct Tensor {
  std::string_view name;
  Shape shape;
  DType dtype = DType::kOther1;
  void* data = nullptr;

  int64_t bytes() const { return shape.elements() * SizeOf(dtype); }
  // Element `i` of an int32 or int64 tensor, or kUnknownValue.
  int64_t GetInt(int64_t i) const {
    if (data == nullptr) return kUnknownValue;
    return dtype == DType::kI32 ? static_cast<const int32_t*>(data)[i]
                                : static_cast<const int64_t*>(data)[i];
  }
};

}  // namespace vision_ops

#endif  // CC_CORE_TENSOR_H_
