// Declares `correlation_lookup`.
#include "cc/kernels/common/declaration.h"
#include "cc/kernels/lookup/lookup.h"

namespace vision_ops {
namespace {

Operator DeclareCorrelationLookup() {
  return OperatorBuilder("CorrelationLookup", "correlation_lookup",
                         BindKernels<DescribeCorrelationLookup>)
      .Input("a", "T", Role::kFeatures)
      .Input("b", "T", Role::kFeatures)
      .Input("coords", "Tpositions", Role::kCoordinates)
      .Output("T")
      .TypeAttr("T", kFloatTypes)
      .TypeAttr("Tpositions", kCoordinateTypes)
      .IntAttr("radius", 4)
      .IntAttr("levels", 4)
      .BoolAttr("stereo", false)
      .With(AddDataFormat)
      .Build();
}

const OperatorRegistration kCorrelationLookup(DeclareCorrelationLookup);

}  // namespace
}  // namespace vision_ops
