#include "cc/kernels/sampling/sampling.h"

#include <string_view>
#include <vector>

namespace vision_ops {
namespace {

// Merges the sizes in `shape`, an image or a volume, into those of `problem`.
void MergeSizes(const Shape& shape, Sampling& problem) {
  const int last =
      shape.rank() - (problem.layout == Layout::kChannelsLast ? 2 : 1);
  ImageSize& size = problem.size;
  size.batch = Merge(size.batch, shape[0]);
  size.width = Merge(size.width, shape[last]);
  size.height = Merge(size.height, shape[last - 1]);
  problem.depth = shape.rank() == 5 ? Merge(problem.depth, shape[last - 2]) : 1;
}

// The spatial sizes in the order of a tensor's axes.
std::vector<int64_t> GetSpatialSizes(const Sampling& problem) {
  if (problem.axis_count == 2) return {problem.size.height, problem.size.width};
  return {problem.depth, problem.size.height, problem.size.width};
}

// Checks `tensor`, whose rank is known, as an image or a volume.
void CheckImageShape(const Tensor& tensor, Layout layout) {
  const Shape& shape = tensor.shape;
  if (shape.rank() == 4) return void(GetImageSize(tensor, layout));
  const bool channels_last = layout == Layout::kChannelsLast;
  Require(shape.rank() == 5, "`", tensor.name, "` must have rank 4, ",
          channels_last ? "[N, H, W, C], or rank 5, [N, D, H, W, C]"
                        : "[N, C, H, W], or rank 5, [N, C, D, H, W]",
          ", got shape ", shape);
  for (int axis = 1; axis < 5; ++axis) {
    Require(shape[axis] != 0, "`", tensor.name,
            "` must have a depth, height, width and channels above 0, ",
            "got shape ", shape);
    Require(axis == (channels_last ? 4 : 1) || shape[axis] <= kMaxSide, "`",
            tensor.name, "` must have a depth, height and width of at most ",
            kMaxSide, ", got shape ", shape);
  }
}

Sampling DescribeImage(const Call& call, std::string_view positions,
                       bool is_flow) {
  Sampling problem{call["image"], call[positions], is_flow,
                   GetLayout(call.attrs)};
  problem.size = {kUnknown, kUnknown, kUnknown, kUnknown};
  problem.depth = kUnknown;
  const Shape& shape = problem.image.shape;
  if (!shape.has_rank()) return problem;
  CheckImageShape(problem.image, problem.layout);
  problem.axis_count = shape.rank() - 2;
  problem.size.channels =
      shape[problem.layout == Layout::kChannelsLast ? shape.rank() - 1 : 1];
  MergeSizes(shape, problem);
  return problem;
}

void DescribeInterpolation(const Attrs& attrs, Sampling& problem) {
  problem.method = static_cast<Interpolation>(
      attrs.GetChoice("method", {"bilinear", "nearest", "bicubic"}));
  problem.padding = static_cast<Padding>(
      attrs.GetChoice("padding", {"zeros", "border", "reflection"}));
}

void DescribeOutput(Sampling& problem, const std::vector<int64_t>& axes) {
  if (Shape(axes).known()) problem.points = Shape(axes).elements();
  problem.output_shape = MakeImageShape({problem.size.batch}, axes,
                                        problem.size.channels, problem.layout);
}

// For absolute positions in the input `name`.
Sampling DescribePoints(const Call& call, std::string_view name) {
  Sampling problem = DescribeImage(call, name, false);
  DescribeInterpolation(call.attrs, problem);
  const Shape& shape = problem.positions.shape;
  if (!shape.has_rank()) return problem;
  const bool may_be_image = problem.axis_count != 3,
             may_be_volume = problem.axis_count != 2;
  Require(shape.rank() >= 2 && AreCompatible(shape[0], problem.size.batch) &&
              ((may_be_image && AreCompatible(shape.dims().back(), 2)) ||
               (may_be_volume && AreCompatible(shape.dims().back(), 3))),
          "`", name, "` must have shape [N, ..., ",
          may_be_image ? (may_be_volume ? "2 or 3" : "2") : "3",
          "] with the N of `image`, ", problem.image.shape, ", got ", shape);
  problem.size.batch = Merge(problem.size.batch, shape[0]);
  DescribeOutput(problem, {shape.dims().begin() + 1, shape.dims().end() - 1});
  return problem;
}

// Checks that `field` has `channels` values for each pixel of the image, and
// takes the image's unknown sizes from it.
void MatchPixels(const Tensor& field, int64_t channels, Sampling& problem) {
  const Shape expected = MakeImageShape(
      {problem.size.batch}, GetSpatialSizes(problem), channels, problem.layout);
  const Tensor merged = MatchField(field, expected, problem.image);
  CheckImageShape(merged, problem.layout);
  MergeSizes(merged.shape, problem);
}

}  // namespace

Sampling DescribeResample(const Call& call) {
  return DescribePoints(call, "coords");
}

Sampling DescribeGridSample(const Call& call) {
  Sampling problem = DescribePoints(call, "grid");
  problem.units = call.attrs.GetBool("align_corners") ? Units::kGridCenters
                                                      : Units::kGridEdges;
  return problem;
}

Sampling DescribeWarp(const Call& call) {
  Sampling problem = DescribeImage(call, "flow", true);
  DescribeInterpolation(call.attrs, problem);
  const Tensor& flow = problem.positions;
  if (problem.axis_count == 0) {
    if (!flow.shape.has_rank()) return problem;
    CheckImageShape(flow, problem.layout);
    problem.axis_count = flow.shape.rank() - 2;
  }
  MatchPixels(flow, problem.axis_count, problem);
  DescribeOutput(problem, GetSpatialSizes(problem));
  return problem;
}

Splat DescribeSplat(const Call& call) {
  GetImageSize(call["image"], GetLayout(call.attrs));  // Rejects a volume.
  Sampling warp = DescribeImage(call, "flow", true);
  warp.axis_count = 2;
  MatchPixels(warp.positions, 2, warp);
  const Tensor* weights = call.GetOptional("weights");
  if (weights != nullptr) MatchPixels(*weights, 1, warp);
  DescribeOutput(warp, GetSpatialSizes(warp));
  return {warp, weights, call.attrs.GetBool("normalize"), warp.output_shape};
}

}  // namespace vision_ops
