#include "cc/kernels/roi/roi.h"

#include <array>
#include <cmath>

namespace vision_ops {
namespace {

constexpr Bounds kOutputSizeBounds = {1, 65536};
constexpr Bounds kSamplingRatioBounds = {INT64_MIN, 256};
constexpr Bounds kLevelCountBounds = {1, kMaxLevels};

// False if either size is unknown.
constexpr bool IsLarger(int64_t size, int64_t reference) {
  return reference != kUnknown && size > reference;
}

void AddLevel(RoiPooling& problem, const Tensor& features, double scale) {
  ImageSize size = GetImageSize(features, problem.layout);
  if (!problem.levels.empty()) {
    const RoiPooling::Level& previous = problem.levels.back();
    Require(AreCompatible(size.batch, previous.size.batch) &&
                AreCompatible(size.channels, previous.size.channels),
            "`features` must all have the same batch and channels, got shapes ",
            previous.features->shape, " and ", features.shape);
    Require(!IsLarger(size.height, previous.size.height) &&
                !IsLarger(size.width, previous.size.width),
            "`features` must be ordered from the finest level to the coarsest, "
            "got shape ",
            previous.features->shape, " before the larger ", features.shape);
    size.batch = Merge(size.batch, previous.size.batch);
    size.channels = Merge(size.channels, previous.size.channels);
  }
  problem.levels.push_back({&features, size, scale});
}

// The output's leading dimensions, which index the boxes.
std::vector<int64_t> GetBoxDims(const RoiPooling& problem) {
  const Shape& shape = problem.boxes->shape;
  const int64_t batch = problem.levels.back().size.batch;
  if (problem.box_indices != nullptr) {
    Require(AreCompatible(shape, {kUnknown, 4}),
            "`boxes` must have shape [K, 4] when there are `box_indices`, got ",
            shape);
    const Shape& indices = problem.box_indices->shape;
    Require(AreCompatible(indices, {shape[0]}),
            "`box_indices` must have shape ", Shape{shape[0]},
            ", one per box, got ", indices);
    return {Merge(shape[0], indices[0])};
  }
  if (!shape.has_rank()) return {};
  if (AreCompatible(shape, {kUnknown, kUnknown, 4})) {
    Require(AreCompatible(shape[0], batch),
            "`boxes` must have a row for each of the ", batch,
            " images, got shape ", shape);
    return {Merge(shape[0], batch), shape[1]};
  }
  Require(AreCompatible(shape, {kUnknown, 4}) ||
              AreCompatible(shape, {kUnknown, 5}),
          "`boxes` must have shape [K, 4], [K, 5] or [N, R, 4], got ", shape);
  Require(
      shape[1] != 4 || AreCompatible(batch, 1) ||
          (batch == 0 && AreCompatible(shape[0], 0)),
      "`boxes` of shape [K, 4] need `box_indices` unless the batch is 1, got "
      "a batch of ",
      batch);
  return {shape[0]};
}

void InitializeBoxList(RoiPooling& problem) {
  const Shape& shape = problem.boxes->shape;
  BoxList& list = problem.list;
  list.data = problem.boxes->data;
  list.float64 = problem.rule.float64;
  list.width = shape.has_rank() ? shape.dims().back() : kUnknown;
  list.indices = problem.box_indices ? problem.box_indices->data : nullptr;
  list.int64_indices =
      problem.box_indices && problem.box_indices->dtype == DType::kI64;
  list.per_image = shape.rank() == 3 ? shape[1] : problem.output.batch;
  list.batch = problem.levels.back().size.batch;
  list.levels = problem.levels.size();
}

void DescribeBoxesAndOutput(const Call& call, RoiPooling& problem,
                            std::array<int64_t, 2> size) {
  problem.boxes = &call["boxes"];
  problem.box_indices = call.GetOptional("box_indices");
  problem.rule.float64 = problem.boxes->dtype == DType::kF64;
  problem.output = {kUnknown, size[0], size[1],
                    problem.levels.back().size.channels};
  if (problem.output.channels != kUnknown) {
    Require(problem.output.channels % problem.GetChannelSetCount() == 0,
            "`position_sensitive` needs a multiple of ", size[0], " x ",
            size[1], " channels in `features`, got ", problem.output.channels);
    problem.output.channels /= problem.GetChannelSetCount();
  }
  const std::vector<int64_t> axes = GetBoxDims(problem);
  if (axes.empty()) return;
  if (Shape(axes).known()) problem.output.batch = Shape(axes).elements();
  Require(problem.levels.back().size.batch != 0 || problem.output.batch <= 0,
          "got ", problem.output.batch, " `boxes` for a batch of 0 images");
  InitializeBoxList(problem);
  problem.output_shape = MakeImageShape(
      axes, {size[0], size[1]}, problem.output.channels, problem.layout);
}

// Shared by the three pooling operators.
RoiPooling DescribePooling(const Call& call, TapRule rule,
                           const std::vector<double>& scales,
                           bool position_sensitive) {
  RoiPooling problem{rule, GetLayout(call.attrs)};
  problem.position_sensitive = position_sensitive;
  problem.list.format = static_cast<BoxFormat>(call.attrs.GetChoice(
      "box_format", {"xyxy", "yxyx", "xywh", "center_xywh"}));
  const auto maps = call.GetList("features");
  Require(maps.size() == scales.size(), "`spatial_scales` must have one entry ",
          "for each of the ", maps.size(), " maps in `features`, got ",
          scales.size());
  for (size_t i = 0; i < maps.size(); ++i)
    AddLevel(problem, *maps[i], scales[i]);
  DescribeBoxesAndOutput(call, problem,
                         call.attrs.GetPair("output_size", kOutputSizeBounds));
  return problem;
}

TapRule MakeAlignRule(const Attrs& attrs) {
  return {TapRule::Kind::kRoiAlign,
          attrs.GetInt("sampling_ratio", kSamplingRatioBounds),
          attrs.GetBool("aligned")};
}

}  // namespace

Box RoiPooling::ReadBox(int64_t k) const {
  const Box box = list.Read(k);
  if (box.image >= 0) return box;
  if (box_indices != nullptr) {
    Fail("`box_indices` must be in [0, ", list.batch, "), got ",
         box_indices->GetInt(k), " for box ", k);
  }
  Fail("the first column of [K, 5] `boxes` must be an image index in [0, ",
       list.batch, "), got ", list.GetValue(k, -1), " for box ", k);
}

RoiPooling DescribePrRoiPool(const Call& call) {
  return DescribePooling(call, {TapRule::Kind::kPrRoi},
                         {call.attrs.GetPositiveReal("spatial_scale")},
                         call.attrs.GetBool("position_sensitive"));
}

RoiPooling DescribeRoiAlign(const Call& call) {
  return DescribePooling(call, MakeAlignRule(call.attrs),
                         {call.attrs.GetPositiveReal("spatial_scale")},
                         call.attrs.GetBool("position_sensitive"));
}

RoiPooling DescribeMultilevelRoiAlign(const Call& call) {
  const std::vector<double> scales =
      call.attrs.GetPositiveReals("spatial_scales");
  CheckBounds("len(spatial_scales)", scales.size(), kLevelCountBounds);
  for (size_t i = 1; i < scales.size(); ++i) {
    Require(std::abs(2 * scales[i] / scales[i - 1] - 1) < 1e-4,
            "each of `spatial_scales` must be half of the one before, got ",
            scales[i - 1], " and then ", scales[i]);
  }
  RoiPooling problem =
      DescribePooling(call, MakeAlignRule(call.attrs), scales, false);
  problem.list.canonical_size = call.attrs.GetPositiveReal("canonical_size");
  problem.list.canonical_level =
      call.attrs.GetInt("canonical_level", {INT32_MIN, INT32_MAX}) -
      std::lrint(-std::log2(scales[0]));
  return problem;
}

RoiPooling DescribeCropAndResize(const Call& call) {
  const bool nearest = call.attrs.GetChoice("method", {"bilinear", "nearest"});
  RoiPooling problem{
      {nearest ? TapRule::Kind::kNearestCrop : TapRule::Kind::kBilinearCrop},
      GetLayout(call.attrs)};
  problem.list.format = BoxFormat::kYxyx;
  problem.fill = call.attrs.GetReal("extrapolation_value");
  AddLevel(problem, call["image"], 1);
  const Tensor& crop_size = call["crop_size"];
  Require(AreCompatible(crop_size.shape, {2}),
          "`crop_size` must be (height, width), got shape ", crop_size.shape);
  const auto get_size = [&](int i) {
    const int64_t value = crop_size.GetInt(i);
    return value == kUnknownValue
               ? kUnknown
               : CheckBounds("crop_size", value, kOutputSizeBounds);
  };
  DescribeBoxesAndOutput(call, problem, {get_size(0), get_size(1)});
  return problem;
}

}  // namespace vision_ops
