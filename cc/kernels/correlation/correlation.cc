#include "cc/kernels/correlation/correlation.h"

#include <array>

namespace vision_ops {
namespace {

constexpr Bounds kDistanceBounds = {0, 4096};
constexpr Bounds kStepBounds = {1, 4096};
constexpr Bounds kKernelBounds = {1, 255};

Correlation DescribeInputs(const Tensor& a, const Tensor& b, Layout layout) {
  GetImageSize(a, layout);
  Require(AreCompatible(a.shape, b.shape), "`", b.name,
          "` must have the shape of `", a.name, "`, ", a.shape, ", got ",
          b.shape);
  return {a, b, layout,
          GetImageSize({b.name, Merge(a.shape, b.shape)}, layout)};
}

std::array<int64_t, 2> GetKernelSize(const Attrs& attrs) {
  const auto kernel = attrs.GetPair("kernel_size", kKernelBounds);
  for (int64_t extent : kernel) {
    Require(extent % 2 == 1, "`kernel_size` must be odd, got ", extent);
  }
  return kernel;
}

// An axis that keeps its size, with the window centred.
CorrelationAxis MakeSamePaddedAxis(int64_t size, int64_t kernel,
                                   int64_t displacements, int64_t first,
                                   int64_t step) {
  return {size, -(kernel / 2), 1, kernel, displacements, first, step};
}

// Reads the options that `correlation` and `stereo_correlation` share.
void DescribeOutput(const Attrs& attrs, Correlation& problem) {
  problem.multiply = attrs.GetBool("is_multiply");
  problem.normalize = attrs.GetBool("normalize");
  const int64_t displacements =
      problem.y.displacements * problem.x.displacements;
  const auto groups = attrs.GetOptionalInt("groups", {1});
  if (!groups) {
    problem.output_shape = MakeImageShape(
        {problem.size.batch}, {problem.y.outputs, problem.x.outputs},
        displacements, problem.layout);
    return;
  }
  problem.grouped = true;
  problem.groups = *groups;
  Require(problem.size.channels == kUnknown ||
              problem.size.channels % problem.groups == 0,
          "`groups` must divide the ", problem.size.channels, " channels, got ",
          problem.groups);
  problem.output_shape =
      MakeImageShape({problem.size.batch},
                     {displacements, problem.y.outputs, problem.x.outputs},
                     problem.groups, problem.layout);
}

}  // namespace

Volume::Volume(const Correlation& problem, const Tensor& tensor)
    : image({problem.size.batch, problem.y.outputs, problem.x.outputs,
             problem.groups},
            problem.layout, tensor) {
  const int64_t displacements =
      problem.y.displacements * problem.x.displacements;
  const int64_t plane = image.height * image.width;
  image.batch_stride *= displacements;
  if (problem.layout == Layout::kChannelsFirst) {  // [N, G, D, h, w]
    displacement_stride = plane;
    image.first.channel_stride = displacements * plane;
  } else if (problem.grouped) {  // [N, D, h, w, G]
    displacement_stride = plane * problem.groups;
  } else {  // [N, h, w, D]
    displacement_stride = 1;
    image.first.pixel_stride = displacements;
    image.row_stride *= displacements;
  }
}

Correlation DescribeCorrelation(const Call& call) {
  const Attrs& attrs = call.attrs;
  const auto max_displacement =
      attrs.GetPair("max_displacement", kDistanceBounds);
  const auto kernel = GetKernelSize(attrs);
  const auto stride = attrs.GetPair("stride1", kStepBounds);
  const auto step = attrs.GetPair("stride2", kStepBounds);
  const bool same_padding = attrs.GetIntList("padding").empty();
  const bool round_up = same_padding || attrs.GetBool("ceil_mode");
  Correlation problem = DescribeInputs(call["a"], call["b"], GetLayout(attrs));
  const auto make_axis = [&](int i, int64_t size, const char* axis_name) {
    const int64_t border = max_displacement[i] + kernel[i] / 2;
    const int64_t padding =
        same_padding ? border : attrs.GetPair("padding", kDistanceBounds)[i];
    int64_t outputs = kUnknown;
    if (size != kUnknown) {
      const int64_t valid_size = size + 2 * (padding - border);
      outputs = round_up ? CeilDiv(valid_size, stride[i])
                         : FloorDiv(valid_size, stride[i]);
      Require(outputs >= 1, "no output fits a ", axis_name, " of ", size,
              " with `padding` ", padding, ", `max_displacement` ",
              max_displacement[i], ", `kernel_size` ", kernel[i],
              " and `stride1` ", stride[i]);
    }
    const int64_t radius = max_displacement[i] / step[i];
    return CorrelationAxis{outputs,        max_displacement[i] - padding,
                           stride[i],      kernel[i],
                           2 * radius + 1, -radius * step[i],
                           step[i]};
  };
  problem.y = make_axis(0, problem.size.height, "height");
  problem.x = make_axis(1, problem.size.width, "width");
  DescribeOutput(attrs, problem);
  return problem;
}

Correlation DescribeFastXCor(const Call& call) {
  const int64_t delta = call.attrs.GetInt("delta", kDistanceBounds);
  const int64_t step_y = call.attrs.GetInt("stride_h", kStepBounds);
  const int64_t step_x = call.attrs.GetInt("stride_w", kStepBounds);
  const int64_t count = 2 * delta + 1;
  Correlation problem =
      DescribeInputs(call["input"], call["filter"], Layout::kChannelsLast);
  problem.y = MakeSamePaddedAxis(problem.size.height, 1, count, -delta * step_y,
                                 step_y);
  problem.x =
      MakeSamePaddedAxis(problem.size.width, 1, count, -delta * step_x, step_x);
  problem.output_shape = {problem.size.batch, problem.size.height,
                          problem.size.width, count, count};
  return problem;
}

Correlation DescribeStereoCorrelation(const Call& call) {
  const int64_t disparities = call.attrs.GetInt("num_disparities", kStepBounds);
  const auto kernel = GetKernelSize(call.attrs);
  Correlation problem =
      DescribeInputs(call["left"], call["right"], GetLayout(call.attrs));
  problem.y = MakeSamePaddedAxis(problem.size.height, kernel[0], 1, 0, 1);
  problem.x =
      MakeSamePaddedAxis(problem.size.width, kernel[1], disparities, 0, -1);
  DescribeOutput(call.attrs, problem);
  return problem;
}

}  // namespace vision_ops
