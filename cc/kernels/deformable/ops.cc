// Declares `deformable_attention`, and the columns of `deform_conv2d`.
#include "cc/kernels/common/declaration.h"
#include "cc/kernels/deformable/deformable.h"

namespace vision_ops {
namespace {

void AddDeformableTypes(OperatorBuilder& builder) {
  builder.Output("T")
      .TypeAttr("T", kFloatTypes)
      .TypeAttr("Tpositions", kCoordinateTypes)
      .JointGradient();
}

Operator DeclareDeformableAttention() {
  return OperatorBuilder("DeformableAttention", "deformable_attention",
                         BindKernels<DescribeDeformableAttention>)
      .Input("value", "T", Role::kFeatures)
      .Input("locations", "Tpositions", Role::kCoordinates)
      .Input("weights", "Tpositions", Role::kCoordinates)
      .Input("spatial_shapes", "Tsize", Role::kSizes)
      .With(AddDeformableTypes)
      .TypeAttr("Tsize", "{int32, int64}")
      .OptionalIntAttr("points_per_level")
      .StringAttr("method", "bilinear")
      .Build();
}

// The output is [groups, N, h, w, kh * kw * C / groups], which Python
// multiplies by `kernel`. The op reads only the shape of `kernel`, and nothing
// of `after`, which delays it until those tensors exist. Unlike a control
// dependency, that also holds under XLA.
Operator DeclareDeformColumns() {
  return OperatorBuilder("DeformColumns", "deform_conv2d",
                         BindKernels<DescribeDeformColumns>)
      .Input("image", "T", Role::kFeatures)
      .Input("offsets", "Tpositions", Role::kCoordinates)
      .Input("mask", "Tmask", Role::kCoordinates)
      .Input("kernel", "T")
      .Input("after", "Tafter")
      .With(AddDeformableTypes)
      .TypeAttr("Tmask", "list({float, double}) >= 0")
      .TypeAttr("Tafter", "list(type) >= 0")
      .PairAttr("strides", 1)
      .PairAttr("padding", 0)
      .BoolAttr("same_padding", false)
      .PairAttr("dilation_rate", 1)
      .BoolAttr("marks_non_finite", true)
      .With(AddDataFormat)
      .Build();
}

const OperatorRegistration kDeformableAttention(DeclareDeformableAttention);
const OperatorRegistration kDeformColumns(DeclareDeformColumns);

}  // namespace
}  // namespace vision_ops
