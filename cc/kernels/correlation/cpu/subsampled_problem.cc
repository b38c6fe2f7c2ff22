#include "cc/kernels/correlation/cpu/subsampled_problem.h"

#include <algorithm>
#include <numeric>

namespace vision_ops::cpu {
namespace {

// Folding multiplies the windows' halo, which bounds a tile's scratch memory.
bool CanFoldGroups(const Correlation& problem) {
  return problem.layout == Layout::kChannelsLast && problem.x.stride == 1 &&
         (std::max(problem.y.kernel, problem.x.kernel) - 1) * problem.groups <=
             512;
}

}  // namespace

Image GetStridedView(Image image, std::array<int64_t, 2> offset,
                     std::array<int64_t, 2> factor) {
  const int64_t top = std::min(offset[0], image.height);
  const int64_t left = std::min(offset[1], image.width);
  image.first = image.At(0, top, left);
  image.height = CeilDiv(image.height - top, factor[0]);
  image.width = CeilDiv(image.width - left, factor[1]);
  image.row_stride *= factor[0];
  image.first.pixel_stride *= factor[1];
  return image;
}

SubsampledProblem::SubsampledProblem(const Correlation& problem,
                                     const Tensor& volume_tensor)
    : problem(problem),
      folded_groups(CanFoldGroups(problem) ? problem.groups : 1),
      groups(problem.groups / folded_groups),
      group_channels(problem.size.channels / problem.groups),
      volume(problem, volume_tensor),
      y(problem.y),
      x(problem.x),
      rows_(Subsample(y)),
      columns_(Subsample(x)) {
  FoldGroups(volume.image);
  x.kernel = (x.kernel - 1) * folded_groups + 1;
  for (int64_t* distance : {&x.outputs, &x.origin, &x.first, &x.step})
    *distance *= folded_groups;
}

void SubsampledProblem::FoldGroups(Image& image) const {
  image.width *= folded_groups;
  image.channels /= folded_groups;
  image.first.pixel_stride /= folded_groups;
}

SubsampledProblem::Subsampling SubsampledProblem::Subsample(
    CorrelationAxis& axis) {
  if (axis.displacements == 1) axis.step = axis.stride;
  const int64_t factor =
      axis.kernel == 1 ? std::gcd(axis.stride, axis.step) : 1;
  const int64_t a_start = axis.origin, b_start = axis.origin + axis.first;
  axis.origin = FloorDiv(a_start, factor);
  axis.first = FloorDiv(b_start, factor) - axis.origin;
  axis.stride /= factor;
  axis.step /= factor;
  return {factor,
          {a_start - axis.origin * factor,
           b_start - FloorDiv(b_start, factor) * factor}};
}

Image SubsampledProblem::GetView(const Tensor& tensor, int input) const {
  Image image = GetStridedView(Image(problem.size, problem.layout, tensor),
                               {rows_.offset[input], columns_.offset[input]},
                               {rows_.factor, columns_.factor});
  FoldGroups(image);
  return image;
}

double SubsampledProblem::EstimateWork() const {
  // Sixteen comparisons take about as long as moving one value.
  const double displacements = y.displacements * x.displacements;
  return (problem.size.channels * (2 + displacements / 16) +
          displacements * problem.groups) *
         problem.size.batch * y.outputs * problem.x.outputs;
}

}  // namespace vision_ops::cpu
