// Declares the cost volume operators.
#include "cc/kernels/common/declaration.h"
#include "cc/kernels/correlation/correlation.h"

namespace vision_ops {
namespace {

void AddCostAttrs(OperatorBuilder& builder) {
  builder.PairAttr("kernel_size", 1)
      .BoolAttr("is_multiply", true)
      .OptionalIntAttr("groups")
      .BoolAttr("normalize", true)
      .With(AddDataFormat);
}

Operator DeclareCorrelation() {
  return OperatorBuilder("Correlation", "correlation",
                         BindKernels<DescribeCorrelation>)
      .Input("a", "T", Role::kFeatures)
      .Input("b", "T", Role::kFeatures)
      .Output("T")
      .TypeAttr("T", kFloatTypes)
      .PairAttr("max_displacement")
      .PairAttr("stride1", 1)
      .PairAttr("stride2", 1)
      .OptionalPairAttr("padding")
      .BoolAttr("ceil_mode", false)
      .With(AddCostAttrs)
      .Build();
}

Operator DeclareFastXCor() {
  return OperatorBuilder("FastXCor", "fast_xcor", BindKernels<DescribeFastXCor>)
      .Input("input", "T", Role::kFeatures)
      .Input("filter", "T", Role::kFeatures)
      .Output("T")
      .TypeAttr("T", kFloatTypes)
      .IntAttr("delta")
      .IntAttr("stride_h", 1)
      .IntAttr("stride_w", 1)
      .Build();
}

Operator DeclareStereoCorrelation() {
  return OperatorBuilder("StereoCorrelation", "stereo_correlation",
                         BindKernels<DescribeStereoCorrelation>)
      .Input("left", "T", Role::kFeatures)
      .Input("right", "T", Role::kFeatures)
      .Output("T")
      .TypeAttr("T", kFloatTypes)
      .IntAttr("num_disparities")
      .With(AddCostAttrs)
      .Build();
}

const OperatorRegistration kCorrelation(DeclareCorrelation);
const OperatorRegistration kFastXCor(DeclareFastXCor);
const OperatorRegistration kStereoCorrelation(DeclareStereoCorrelation);

}  // namespace
}  // namespace vision_ops
