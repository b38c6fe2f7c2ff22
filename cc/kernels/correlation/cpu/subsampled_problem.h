// A correlation restricted to the pixels that it reads.
#ifndef CC_KERNELS_CORRELATION_CPU_SUBSAMPLED_PROBLEM_H_
#define CC_KERNELS_CORRELATION_CPU_SUBSAMPLED_PROBLEM_H_

#include <array>
#include <cstdint>

#include "cc/core/image.h"
#include "cc/core/integer.h"
#include "cc/kernels/correlation/correlation.h"

namespace vision_ops::cpu {

// Every `factor`th pixel of `image` from `offset` on. Both are (y, x).
Image GetStridedView(Image image, std::array<int64_t, 2> offset,
                     std::array<int64_t, 2> factor);

// Where `stride1` and `stride2` share a factor and the kernel size is 1, the
// images are subsampled by that factor.
//
// In `channels_last` the groups are also folded into the x axis where possible:
// each group of a pixel counts as a pixel, and distances along x are multiplied
// by the number of groups. That leaves a problem without groups whose volume is
// planar, so it needs no transposition.
class SubsampledProblem {
 public:
  SubsampledProblem(const Correlation& problem, const Tensor& volume);

  // The subsampled view of `input` 0 (`a`) or 1 (`b`), or of its gradient.
  Image GetView(const Tensor& tensor, int input) const;
  bool is_subsampled() const { return rows_.factor > 1 || columns_.factor > 1; }
  // Whether consecutive outputs compare single, consecutive pixels of `a`.
  bool is_pointwise() const {
    return y.kernel == 1 && x.kernel == 1 && y.stride == 1 && x.stride == 1;
  }
  Range GetChannels(int64_t group) const {
    return GetChannels({group, group + 1});
  }
  Range GetChannels(Range groups) const {
    return {groups.begin * group_channels, groups.end * group_channels};
  }
  double EstimateWork() const;

  const Correlation& problem;
  // The number of groups that are folded into x, or 1. It is also the distance
  // between the terms of a window, whose extent is `x.kernel`.
  const int64_t folded_groups;
  const int64_t groups;  // Those that are not folded.
  const int64_t group_channels;
  Volume volume;
  CorrelationAxis y, x;

 private:
  struct Subsampling {
    int64_t factor;
    int64_t offset[2];
  };
  static Subsampling Subsample(CorrelationAxis& axis);
  void FoldGroups(Image& image) const;

  const Subsampling rows_, columns_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_SUBSAMPLED_PROBLEM_H_
