#include "cc/kernels/lookup/lookup.h"

namespace vision_ops {

Lookup DescribeCorrelationLookup(const Call& call) {
  const Attrs& attrs = call.attrs;
  Lookup lookup{call["a"],
                call["b"],
                call["coords"],
                GetLayout(attrs),
                attrs.GetInt("radius", {0, 64}),
                attrs.GetInt("levels", {1, kMaxLevels}),
                attrs.GetBool("stereo")};
  lookup.a_size = GetImageSize(lookup.a, lookup.layout);
  lookup.b_size = GetImageSize(lookup.b, lookup.layout);
  Require(AreCompatible(lookup.a_size.batch, lookup.b_size.batch) &&
              AreCompatible(lookup.a_size.channels, lookup.b_size.channels),
          "`b` must have the batch and channels of `a`, ", lookup.a.shape,
          ", got shape ", lookup.b.shape);
  const Shape coords_shape = MakeImageShape(
      {Merge(lookup.a_size.batch, lookup.b_size.batch)},
      {lookup.a_size.height, lookup.a_size.width}, 2, lookup.layout);
  const ImageSize merged = GetImageSize(
      MatchField(lookup.coords, coords_shape, lookup.a), lookup.layout);
  lookup.a_size = {merged.batch, merged.height, merged.width,
                   lookup.a_size.channels};
  const ImageSize last = lookup.GetLevelSize(lookup.levels - 1);
  Require(last.height != 0 && last.width != 0, "`levels` of ", lookup.levels,
          " leaves no pixels in the last level of `b`, of shape ",
          lookup.b.shape);
  lookup.output_shape = MakeImageShape(
      {lookup.a_size.batch}, {lookup.a_size.height, lookup.a_size.width},
      lookup.levels * lookup.GetOutputsPerLevel(), lookup.layout);
  return lookup;
}

}  // namespace vision_ops
