// Division by multiplication, since GPUs have no divider.
#ifndef CC_KERNELS_COMMON_CUDA_DIVISOR_CUH_
#define CC_KERNELS_COMMON_CUDA_DIVISOR_CUH_

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

namespace vision_ops::cuda {

// Divides numbers that are not negative.
template <class Int>
class FastDivisor {
 public:
  FastDivisor() = default;
  explicit FastDivisor(Int value) : value_(value) {
    using Wide = unsigned __int128;
    while ((Wide{1} << shift_) < Wide(value)) ++shift_;
    magic_ = (((Wide{1} << shift_) - value) << 8 * sizeof(Int)) / value + 1;
  }
  constexpr Int value() const { return value_; }
  // Replaces `index` by the quotient, and returns the remainder.
  __device__ Int DivMod(Int& index) const {
    Unsigned high;
    if constexpr (sizeof(Int) == 4) {
      high = __umulhi(index, magic_);
    } else {
      high = __umul64hi(index, magic_);
    }
    const Int quotient = (high + index) >> shift_,
              remainder = index - quotient * value_;
    index = quotient;
    return remainder;
  }

 private:
  using Unsigned = std::make_unsigned_t<Int>;

  Int value_ = 1;
  int shift_ = 0;
  Unsigned magic_ = 1;
};

using Divisor = FastDivisor<int>;
using Divisor64 = FastDivisor<int64_t>;

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_DIVISOR_CUH_
