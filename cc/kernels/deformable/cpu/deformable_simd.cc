// Compiles the microkernels of the -inl.h files for each SIMD target.
#include "cc/kernels/deformable/cpu/deformable_simd.h"

#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/deformable/cpu/deformable_simd.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/deformable/cpu/apply_corners-inl.h"
#include "cc/kernels/deformable/cpu/plan_corners-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

template <class T>
DeformableSimd<T> MakeDeformableSimd() {
  return {PlanCorners<T>, GatherCorners<T>, ScatterCorners<T>,
          ComputeSampleGradients<T>, kLanes<FullTag<T>>};
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

template <class T>
DeformableSimd<T> DeformableSimd<T>::Get() {
  HWY_EXPORT_T(Table, MakeDeformableSimd<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)();
}
template struct DeformableSimd<float>;
template struct DeformableSimd<double>;

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
