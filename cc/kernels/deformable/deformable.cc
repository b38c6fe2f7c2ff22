#include "cc/kernels/deformable/deformable.h"

#include <algorithm>
#include <vector>

#include "cc/core/integer.h"

namespace vision_ops {
namespace {

constexpr int64_t kMaxKernelSize = 255;
constexpr int64_t kMaxStep = 4096;  // Of padding, strides and dilation.

// Throws if the product overflows.
int64_t MultiplySizes(const Shape& sizes) {
  return sizes.known() ? sizes.elements() : kUnknown;
}

// Returns the shape of `tensor`, with the unknown sizes taken from `expected`.
Shape MatchShape(const Tensor& tensor, const Shape& expected,
                 const char* axis_names) {
  Require(AreCompatible(tensor.shape, expected), "`", tensor.name,
          "` must have shape ", axis_names, " = ", expected, ", got ",
          tensor.shape);
  return Merge(expected, tensor.shape);
}

// Sets the levels' sizes, if they are known. Returns the number of levels.
int64_t ReadLevelSizes(const Tensor& spatial_shapes, Deformable& problem) {
  const int64_t level_count =
      MatchShape(spatial_shapes, {kUnknown, 2}, "[L, 2]")[0];
  if (level_count == kUnknown) return kUnknown;
  Require(1 <= level_count && level_count <= kMaxLevels,
          "`spatial_shapes` must have 1 to ", kMaxLevels, " levels, got ",
          level_count);
  if (spatial_shapes.data == nullptr) return level_count;
  uint64_t pixel_count = 0;
  for (int64_t i = 0; i < level_count; ++i) {
    const auto read_side = [&](int64_t axis) {
      return static_cast<int32_t>(
          CheckBounds(spatial_shapes.name, spatial_shapes.GetInt(2 * i + axis),
                      {1, kMaxSide}));
    };
    DeformableLevel& level = problem.levels[i];
    level = {static_cast<int64_t>(pixel_count), 0, read_side(0), read_side(1)};
    pixel_count += int64_t{level.height} * level.width;
  }
  Require(problem.pixels == kUnknown ||
              static_cast<uint64_t>(problem.pixels) == pixel_count,
          "the sizes in `spatial_shapes` must add up to the ", problem.pixels,
          " pixels of `value`, got ", pixel_count);
  return level_count;
}

// Sets the levels' points, and returns their total.
int64_t ReadPointsPerLevel(const IntList& counts, int64_t level_count,
                           Deformable& problem) {
  const int64_t size = counts.size();
  Require(size <= kMaxLevels && AreCompatible(size, level_count),
          "`points_per_level` must have a count for each level of "
          "`spatial_shapes`, got ",
          size, " counts");
  int64_t total = 0;
  for (int64_t i = 0; i < size; ++i) {
    total += CheckBounds("points_per_level", counts[i], {0, kMaxSide});
    problem.levels[i].end_point = total;
  }
  return total;
}

// Returns the kernel's shape, [kh, kw, C / groups, filters].
Shape ReadKernelShape(const Tensor& kernel) {
  const Shape shape =
      MatchShape(kernel, {kUnknown, kUnknown, kUnknown, kUnknown},
                 "[kh, kw, C / groups, filters]");
  Require(std::count(shape.dims().begin(), shape.dims().end(), 0) == 0,
          "`kernel` must have sizes above 0, got shape ", shape);
  Require(std::max(shape[0], shape[1]) <= kMaxKernelSize,
          "`kernel` must have a height and width of at most ", kMaxKernelSize,
          ", got shape ", shape);
  return shape;
}

int64_t CountGroups(int64_t channels, const Shape& kernel) {
  if (channels == kUnknown || kernel[2] == kUnknown) return kUnknown;
  Require(channels % kernel[2] == 0,
          "`kernel` must have shape [kh, kw, C / groups, filters] for the ",
          channels, " channels of `image`, got ", kernel);
  const int64_t groups = channels / kernel[2];
  Require(kernel[3] == kUnknown || kernel[3] % groups == 0,
          "`kernel` must have a multiple of its ", groups,
          " groups as filters, got shape ", kernel);
  return groups;
}

// `axis` is 0 for y and 1 for x.
WindowAxis ReadWindowAxis(const Attrs& attrs, int axis, int64_t image_size,
                          int64_t kernel_size) {
  WindowAxis window{kUnknown, kernel_size,
                    attrs.GetPair("strides", {1, kMaxStep})[axis],
                    attrs.GetPair("padding", {0, kMaxStep})[axis],
                    attrs.GetPair("dilation_rate", {1, kMaxStep})[axis]};
  const bool is_same = attrs.GetBool("same_padding");
  if (image_size == kUnknown) return window;
  if (is_same) window.output_size = CeilDiv(image_size, window.stride);
  if (kernel_size == kUnknown) return window;
  const int64_t extent = (kernel_size - 1) * window.dilation + 1;
  int64_t padded_size = image_size + 2 * window.padding;
  if (is_same) {
    padded_size =
        std::max(image_size, (window.output_size - 1) * window.stride + extent);
    window.padding = (padded_size - image_size) / 2;
  }
  Require(extent <= padded_size && padded_size <= kMaxSide,
          "`image` must have a padded ", axis == 0 ? "height" : "width", " of ",
          extent, ", the extent of `kernel`, to ", kMaxSide, ", got ",
          padded_size);
  window.output_size = (padded_size - extent) / window.stride + 1;
  return window;
}

// Checks `offsets` and `mask`, and fills in the sizes that they determine.
void MatchOffsets(Deformable& problem, int64_t channels) {
  const auto match = [&](const Tensor& tensor, int64_t expected_channels,
                         const char* channels_name) {
    const bool is_last = problem.layout == Layout::kChannelsLast;
    const Shape shape = MatchShape(
        tensor,
        MakeImageShape({problem.batch},
                       {problem.y.output_size, problem.x.output_size},
                       expected_channels, problem.layout),
        StrCat("[N, ", is_last ? "h, w, " : "", channels_name,
               is_last ? "]" : ", h, w]")
            .c_str());
    const ImageSize size = GetImageSize({tensor.name, shape}, problem.layout);
    problem.batch = size.batch;
    problem.y.output_size = size.height;
    problem.x.output_size = size.width;
    return size.channels;
  };
  const int64_t offset_channels = match(problem.positions, kUnknown, "2*G*K");
  if (offset_channels != kUnknown && problem.points != kUnknown) {
    Require(offset_channels % (2 * problem.points) == 0,
            "`offsets` must have a multiple of ", 2 * problem.points,
            " channels, two for each tap of `kernel`, got shape ",
            problem.positions.shape);
    problem.heads = offset_channels / (2 * problem.points);
    Require(channels == kUnknown || channels % problem.heads == 0,
            "`offsets` must have a number of offset groups that divides the ",
            channels, " channels of `image`, got ", problem.heads);
    if (channels != kUnknown) problem.head_channels = channels / problem.heads;
  }
  if (problem.weights != nullptr) {
    match(*problem.weights, MultiplySizes({problem.heads, problem.points}),
          "G*K");
  }
}

}  // namespace

Deformable DescribeDeformableAttention(const Call& call) {
  Deformable problem{{},
                     call["value"],
                     call["locations"],
                     &call["weights"],
                     Layout::kChannelsLast,
                     /*marks_non_finite=*/true};
  problem.sums_points = true;
  problem.groups = 1;
  problem.rule = {
      true, call.attrs.GetChoice("method", {"bilinear", "discrete"}) == 1};
  const Shape value = MatchShape(
      problem.value, {kUnknown, kUnknown, kUnknown, kUnknown}, "[N, S, M, D]");
  Require(value[1] != 0 && value[2] != 0 && value[3] != 0,
          "`value` must have pixels, heads and channels above 0, got shape ",
          value);
  problem.pixels = value[1];
  problem.head_channels = value[3];
  const int64_t level_count = ReadLevelSizes(call["spatial_shapes"], problem);

  const IntList& point_counts = call.attrs.GetIntList("points_per_level");
  const bool is_joined = !point_counts.empty();
  std::vector<int64_t> dims = {value[0], kUnknown, value[2]};
  if (is_joined) {
    dims.push_back(ReadPointsPerLevel(point_counts, level_count, problem));
  } else {
    dims.insert(dims.end(), {level_count, kUnknown});
  }
  dims.push_back(2);
  dims = MatchShape(problem.positions, Shape(dims),
                    is_joined ? "[N, Q, M, sum(points_per_level), 2]"
                              : "[N, Q, M, L, P, 2]")
             .dims();
  dims.pop_back();
  dims = MatchShape(
             *problem.weights, Shape(dims),
             is_joined ? "[N, Q, M, sum(points_per_level)]" : "[N, Q, M, L, P]")
             .dims();
  problem.batch = dims[0];
  problem.queries = dims[1];
  problem.heads = dims[2];
  problem.points = is_joined ? dims[3] : MultiplySizes({dims[3], dims[4]});
  if (!is_joined && problem.points != kUnknown) {
    for (int64_t i = 0; i < level_count; ++i)
      problem.levels[i].end_point = (i + 1) * dims[4];
  }
  problem.output_shape = {
      problem.batch, problem.queries,
      MultiplySizes({problem.heads, problem.head_channels})};
  return problem;
}

Deformable DescribeDeformColumns(const Call& call) {
  Deformable problem{{},
                     call["image"],
                     call["offsets"],
                     call.GetOptional("mask"),
                     GetLayout(call.attrs),
                     call.attrs.GetBool("marks_non_finite")};
  const ImageSize image = GetImageSize(problem.value, problem.layout);
  const Shape kernel = ReadKernelShape(call["kernel"]);
  problem.batch = image.batch;
  problem.pixels = MultiplySizes({image.height, image.width});
  problem.points = MultiplySizes({kernel[0], kernel[1]});
  problem.heads = problem.head_channels = kUnknown;
  problem.groups = CountGroups(image.channels, kernel);
  problem.y = ReadWindowAxis(call.attrs, 0, image.height, kernel[0]);
  problem.x = ReadWindowAxis(call.attrs, 1, image.width, kernel[1]);
  problem.levels[0] = {0, problem.points, static_cast<int32_t>(image.height),
                       static_cast<int32_t>(image.width)};
  MatchOffsets(problem, image.channels);
  problem.queries =
      MultiplySizes({problem.y.output_size, problem.x.output_size});
  problem.output_shape = {problem.groups, problem.batch, problem.y.output_size,
                          problem.x.output_size,
                          MultiplySizes({problem.points, kernel[2]})};
  return problem;
}

}  // namespace vision_ops
