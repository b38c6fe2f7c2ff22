// `crop_and_resize` without lists of taps, which for a small crop cost more to
// build than to apply. Each bin has a pair of taps along each axis, planned
// with vectors along the bins, and the kernels read and write every type
// directly.
#ifndef CC_KERNELS_ROI_CPU_RESIZE_H_
#define CC_KERNELS_ROI_CPU_RESIZE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/roi/cpu/roi_simd.h"
#include "cc/kernels/roi/roi.h"

namespace vision_ops::cpu {

// Whether `problem` is a crop that the rest of this file applies to.
bool CanResize(const RoiPooling& problem);

void ResizeForward(const RoiPooling& problem, const Tensor& result,
                   const ThreadPool& pool);

// Only for bilinear crops.
void ComputeResizeBoxGradient(const RoiPooling& problem, const Image& grad,
                              const Tensor& result, const ThreadPool& pool);

// Computes TapPairs for one thread.
template <class T>
class TapPairPlanner {
 public:
  explicit TapPairPlanner(const RoiPooling& problem)
      : problem_(problem),
        y_(problem.output.height),
        x_(problem.output.width) {}

  // Returns the y taps of `bin_rows` and all x taps, valid until the next call.
  // A box that is not finite lies outside the map.
  std::pair<TapPairs<T>, TapPairs<T>> Plan(const Box& box, Range bin_rows) {
    const ImageSize &map = problem_.levels[0].size, &out = problem_.output;
    constexpr Interval kOutside{-1, -1};
    y_.taps.bins = bin_rows.size();
    simd_.plan_resize(
        problem_.rule,
        {box.finite ? box.y : kOutside, 1, out.height, map.height},
        bin_rows.begin, y_.taps);
    simd_.plan_resize(problem_.rule,
                      {box.finite ? box.x : kOutside, 1, out.width, map.width},
                      0, x_.taps);
    return {y_.taps, x_.taps};
  }

 private:
  struct AxisBuffer {
    explicit AxisBuffer(int64_t bins)
        : pixels(RoundUp(bins, TapPairs<T>::kBlockSize)),
          weights(2 * pixels.size()),
          taps{pixels.data(), weights.data(), weights.data() + pixels.size(),
               bins} {}
    AxisBuffer(const AxisBuffer&) = delete;

    std::vector<int32_t> pixels;
    std::vector<T> weights;
    TapPairs<T> taps;
  };

  const RoiPooling& problem_;
  const RoiSimd<T> simd_ = RoiSimd<T>::Get();
  AxisBuffer y_, x_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_RESIZE_H_
