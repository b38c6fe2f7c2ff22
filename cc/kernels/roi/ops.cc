// Declares the region operators.
#include "cc/kernels/common/declaration.h"
#include "cc/kernels/roi/roi.h"

namespace vision_ops {
namespace {

void AddBoxes(OperatorBuilder& builder) {
  builder.Input("boxes", "Tpositions", Role::kCoordinates)
      .Input("box_indices", "Tindices")
      .With(AddInterpolationTypes)
      .TypeAttr("Tindices", "list({int32, int64}) >= 0")
      .PairAttr("output_size")
      .StringAttr("box_format", "xyxy")
      .With(AddDataFormat);
}

void AddSingleLevelAttrs(OperatorBuilder& builder) {
  builder.RealAttr("spatial_scale", 1).BoolAttr("position_sensitive", false);
}

void AddAlignmentAttrs(OperatorBuilder& builder) {
  builder.IntAttr("sampling_ratio", 0).BoolAttr("aligned", true);
}

Operator DeclarePrRoiPool() {
  return OperatorBuilder("PrRoiPool", "prroi_pool",
                         BindKernels<DescribePrRoiPool>)
      .Input("features", "T", Role::kFeatures)
      .With(AddBoxes)
      .With(AddSingleLevelAttrs)
      .Build();
}

Operator DeclareRoiAlign() {
  return OperatorBuilder("RoiAlign", "roi_align", BindKernels<DescribeRoiAlign>)
      .Input("features", "T", Role::kFeatures)
      .With(AddBoxes)
      .With(AddSingleLevelAttrs)
      .With(AddAlignmentAttrs)
      .Build();
}

Operator DeclareMultilevelRoiAlign() {
  return OperatorBuilder("MultilevelRoiAlign", "multilevel_roi_align",
                         BindKernels<DescribeMultilevelRoiAlign>)
      .Input("features", "N * T", Role::kFeatures)
      .With(AddBoxes)
      .With(AddAlignmentAttrs)
      .TypeAttr("N", "int >= 1")
      .RealListAttr("spatial_scales")
      .RealAttr("canonical_size", 224)
      .IntAttr("canonical_level", 4)
      .Build();
}

Operator DeclareCropAndResize() {
  return OperatorBuilder("CropAndResize", "crop_and_resize",
                         BindKernels<DescribeCropAndResize>)
      .Input("image", "T", Role::kFeatures)
      .Input("boxes", "Tpositions", Role::kCoordinates)
      .Input("box_indices", "Tindex")
      .Input("crop_size", "Tsize", Role::kSizes)
      .With(AddInterpolationTypes)
      .TypeAttr("Tindex", "{int32, int64}")
      .TypeAttr("Tsize", "{int32, int64}")
      .StringAttr("method", "bilinear")
      .RealAttr("extrapolation_value", 0)
      .With(AddDataFormat)
      .Build();
}

const OperatorRegistration kPrRoiPool(DeclarePrRoiPool);
const OperatorRegistration kRoiAlign(DeclareRoiAlign);
const OperatorRegistration kMultilevelRoiAlign(DeclareMultilevelRoiAlign);
const OperatorRegistration kCropAndResize(DeclareCropAndResize);

}  // namespace
}  // namespace vision_ops
