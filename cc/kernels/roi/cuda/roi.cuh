// Shared by the RoI kernels. A first kernel computes the taps of each box,
// with a thread for each bin of each axis, and the others read them.
#ifndef CC_KERNELS_ROI_CUDA_ROI_CUH_
#define CC_KERNELS_ROI_CUDA_ROI_CUH_

#include "cc/kernels/common/cuda/channel_vector.cuh"
#include "cc/kernels/roi/roi.h"

namespace vision_ops::cuda {

// Boxes are processed in batches whose taps fit this size, or else singly.
constexpr int64_t kMaxTapBytes = 64 << 20;

inline Tiling SplitIntoBatches(const RoiPooling& problem,
                               int64_t bytes_per_box) {
  return Tiling::MakeEven(problem.output.batch, kMaxTapBytes / bytes_per_box);
}

// One bin of one axis, which is 0 for y and 1 for x.
struct PlannedBin {
  int64_t index;  // Of the box, within its batch.
  Box box;        // One without an image counts as not finite.
  int axis, bin;
  BoxAxis along[2];
};

struct TapPlanner {
  explicit TapPlanner(const RoiPooling& problem)
      : list(problem.list),
        rule(problem.rule),
        bins{int(problem.output.height), int(problem.output.width)},
        per_box(bins[0] + bins[1]) {
    for (size_t i = 0; i < problem.levels.size(); ++i) {
      const RoiPooling::Level& level = problem.levels[i];
      levels[i] = {level.scale, int(level.size.height), int(level.size.width)};
    }
  }

  constexpr int64_t items() const { return boxes.size() * per_box.value(); }

  __device__ PlannedBin GetBin(int64_t index) const {
    const int item = per_box.DivMod(index), axis = item >= bins[0];
    Box box = list.Read(boxes.begin + index);
    box.finite &= box.image >= 0;
    const auto [scale, height, width] = levels[box.level];
    return {index,
            box,
            axis,
            item - axis * bins[0],
            {{box.y, scale, bins[0], height}, {box.x, scale, bins[1], width}}};
  }

  template <class S, class Emit>
  __device__ void ForEachTap(const PlannedBin& at, bool derivatives,
                             const Emit& emit) const {
    rule.ForEachTap<S>(at.axis ? at.along[1] : at.along[0],
                       {at.bin, at.bin + 1}, derivatives, emit);
  }

  BoxList list;
  TapRule rule;
  int bins[2];
  Divisor64 per_box;
  struct {
    double scale;
    int height, width;
  } levels[kMaxLevels];
  Range boxes;  // The current batch.
};

// Whether a map and the output, or their gradients, can be read in packs.
inline bool IsPacked(const RoiPooling& problem, const Tensor& map,
                     const Tensor& bins) {
  return problem.GetChannelSetCount() == 1 &&
         IsPacked(Image(map, problem.layout)) &&
         IsPacked(Image(problem.output, problem.layout, bins));
}

// Computes the output and returns true, if each bin is one sample of a few
// channels.
bool TryCropNarrowImage(const RoiPooling& problem, const Tensor& result,
                        const Device& device);

// The gradient of one level's features.
void ScatterRoiGradient(const RoiPooling& problem, int level,
                        const Tensor& grad, const Tensor& result,
                        const Device& device);

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_ROI_CUDA_ROI_CUH_
