// Declares `resample`, `warp`, `grid_sample` and `splat`.
#include "cc/kernels/common/declaration.h"
#include "cc/kernels/sampling/sampling.h"

namespace vision_ops {
namespace {

void AddSamplingAttrs(OperatorBuilder& builder) {
  builder.With(AddInterpolationTypes)
      .StringAttr("method", "bilinear")
      .StringAttr("padding", "zeros")
      .With(AddDataFormat);
}

Operator DeclareResample() {
  return OperatorBuilder("Resample", "resample", BindKernels<DescribeResample>)
      .Input("image", "T", Role::kFeatures)
      .Input("coords", "Tpositions", Role::kCoordinates)
      .With(AddSamplingAttrs)
      .Build();
}

Operator DeclareWarp() {
  return OperatorBuilder("Warp", "warp", BindKernels<DescribeWarp>)
      .Input("image", "T", Role::kFeatures)
      .Input("flow", "Tpositions", Role::kCoordinates)
      .With(AddSamplingAttrs)
      .Build();
}

Operator DeclareGridSample() {
  return OperatorBuilder("GridSample", "grid_sample",
                         BindKernels<DescribeGridSample>)
      .Input("image", "T", Role::kFeatures)
      .Input("grid", "Tpositions", Role::kCoordinates)
      .With(AddSamplingAttrs)
      .BoolAttr("align_corners", false)
      .Build();
}

Operator DeclareSplat() {
  return OperatorBuilder("Splat", "splat", BindKernels<DescribeSplat>)
      .Input("image", "T", Role::kFeatures)
      .Input("flow", "Tpositions", Role::kCoordinates)
      .Input("weights", "Tweights", Role::kCoordinates)
      .JointGradient()
      .Output("T")
      .TypeAttr("T", kFloatTypes)
      .TypeAttr("Tpositions", kCoordinateTypes)
      .TypeAttr("Tweights", "list({float, double}) >= 0")
      .BoolAttr("normalize", false)
      .With(AddDataFormat)
      .Build();
}

const OperatorRegistration kResample(DeclareResample);
const OperatorRegistration kWarp(DeclareWarp);
const OperatorRegistration kGridSample(DeclareGridSample);
const OperatorRegistration kSplat(DeclareSplat);

}  // namespace
}  // namespace vision_ops
