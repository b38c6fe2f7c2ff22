#ifndef CC_KERNELS_ROI_CPU_BOX_GRADIENT_SUMS_H_
#define CC_KERNELS_ROI_CPU_BOX_GRADIENT_SUMS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "cc/core/tensor.h"
#include "cc/kernels/roi/boxes.h"

namespace vision_ops::cpu {

// The derivatives by y.low, y.high, x.low and x.high of each box, as partial
// sums that different threads add to.
class BoxGradientSums {
 public:
  BoxGradientSums(int64_t box_count, int64_t part_count)
      : box_count_(box_count),
        part_count_(part_count),
        sums_(box_count * part_count) {}

  std::array<double, 4>& At(int64_t box, int64_t part) {
    return sums_[box * part_count_ + part];
  }

  // Adds the parts of each box in order, and stores them in `result`.
  void Write(const BoxList& list, const Tensor& result) {
    for (int64_t k = 0; k < box_count_; ++k) {
      std::array<double, 4> total{};
      for (int64_t part = 0; part < part_count_; ++part) {
        for (int i = 0; i < 4; ++i) total[i] += At(k, part)[i];
      }
      list.WriteGradient(k, total, result.data);
    }
  }

 private:
  const int64_t box_count_, part_count_;
  std::vector<std::array<double, 4>> sums_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_BOX_GRADIENT_SUMS_H_
