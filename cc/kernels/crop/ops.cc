// Declares `crop`.
#include "cc/kernels/common/declaration.h"
#include "cc/kernels/crop/crop.h"

namespace vision_ops {
namespace {

Offsets GetCropOffsets(const Call& call) { return DescribeCrop(call).offsets; }

// Without `offsets` the window is centred.
Operator DeclareCrop() {
  return OperatorBuilder("Crop", "crop", BindKernels<DescribeCrop>)
      .Input("x", "T", Role::kFeatures)
      .Input("like", "Tlike")
      .Input("shape", "Tshape", Role::kSizes)
      .Input("offsets", "Toffsets", Role::kOffsets)
      .Output("T")
      .TypeAttr("T", "{numbertype, bool}")
      .TypeAttr("Tlike", "list(type) >= 0")
      .TypeAttr("Tshape", "list({int32, int64}) >= 0")
      .TypeAttr("Toffsets", "list({int32, int64}) >= 0")
      .OptionalIntAttr("axis")
      .With(AddDataFormat)
      .SliceOffsets(GetCropOffsets)
      .Build();
}

const OperatorRegistration kCrop(DeclareCrop);

}  // namespace
}  // namespace vision_ops
