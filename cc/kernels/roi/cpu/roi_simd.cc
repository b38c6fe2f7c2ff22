// Compiles the microkernels of the -inl.h files for each SIMD target. They
// share one translation unit, so that Highway is parsed only once per target.
#include "cc/kernels/roi/cpu/roi_simd.h"

#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/roi/cpu/roi_simd.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/cpu/box_gradient-inl.h"
#include "cc/kernels/roi/cpu/pool-inl.h"
#include "cc/kernels/roi/cpu/resize-inl.h"
#include "cc/kernels/roi/cpu/scatter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

template <class T>
RoiSimd<T> MakeRoiSimd() {
  return {
      RoiPool<T>,    RoiBoxGrad<T>, RoiScatter<T>,    GetPaddedChannelCount<T>,
      PlanResize<T>, Resize<T>,     ResizeBoxGrad<T>, ResizeScatter<T>};
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

template <class T>
RoiSimd<T> RoiSimd<T>::Get() {
  HWY_EXPORT_T(Table, MakeRoiSimd<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)();
}
template struct RoiSimd<float>;
template struct RoiSimd<double>;

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
