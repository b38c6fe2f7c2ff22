// Reports and selects the SIMD target. Python calls these through ctypes.
#include <cstring>

#include "cc/core/export.h"
#include "cc/kernels/common/cpu/targets.h"
// Highway must be included after targets.h.
#include "hwy/targets.h"

// The name of the `rank`-th best target that is usable now, or null.
VISION_OPS_EXPORT const char* vision_ops_simd_target(int rank) {
  const auto targets = hwy::SupportedAndGeneratedTargets();
  return rank < static_cast<int>(targets.size())
             ? hwy::TargetName(targets[rank])
             : nullptr;
}

// Enables only the target called `name`. An unknown name enables all targets.
VISION_OPS_EXPORT void vision_ops_use_simd_target(const char* name) {
  hwy::SetSupportedTargetsForTest(0);
  for (int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (std::strcmp(name, hwy::TargetName(target)) == 0) {
      hwy::SetSupportedTargetsForTest(target);
    }
  }
}
