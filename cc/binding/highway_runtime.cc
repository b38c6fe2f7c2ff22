// The part of Highway's runtime that the kernels use. The plugin gets it from
// TensorFlow's libraries.
#include <cstdio>
#include <cstdlib>

#include "cc/kernels/common/cpu/targets.h"
// Highway comes after the choice of targets.
#include "hwy/targets.h"

namespace hwy {

static int64_t selected_targets = 0;

int64_t SupportedTargets() {
  int64_t targets = HWY_STATIC_TARGET;
#if HWY_ARCH_X86
  if (__builtin_cpu_supports("avx2")) targets |= HWY_AVX2;
  if (__builtin_cpu_supports("avx512vl")) targets |= HWY_AVX3;
#endif
  return selected_targets != 0 ? selected_targets : targets;
}

void SetSupportedTargetsForTest(int64_t targets) {
  selected_targets = targets;
  GetChosenTarget().DeInit();
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

void Abort(const char* file, int line, const char* format, ...) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, format);
  std::abort();
}

}  // namespace hwy
