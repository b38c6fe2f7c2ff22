// Compiles the microkernels of the -inl.h files for each SIMD target. They
// share one translation unit, so that Highway is parsed only once per target.
#include "cc/kernels/sampling/cpu/sampling_simd.h"

#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/sampling/cpu/sampling_simd.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/sampling/cpu/bilinear-inl.h"
#include "cc/kernels/sampling/cpu/dot_products-inl.h"
#include "cc/kernels/sampling/cpu/gather-inl.h"
#include "cc/kernels/sampling/cpu/plan_taps-inl.h"
#include "cc/kernels/sampling/cpu/scatter-inl.h"
#include "cc/kernels/sampling/cpu/shifted_gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

template <class T>
SamplingSimd<T> MakeSamplingSimd() {
  return {SamplePlanTaps<T>,
          SampleCoordinateBounds<T>,
          SampleGather<T>,
          SampleGatherShifted<T>,
          SampleCountShifts<T>,
          SampleDotProducts<T>,
          SampleWeighDotProducts<T>,
          SampleScatter<T>,
          SamplePlanBilinear<T>,
          SampleGatherBilinear<T>,
          SampleDifferentiateBilinear<T>,
          GetSumPitch<T>,
          CanDemote<T>};
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

template <class T>
SamplingSimd<T> SamplingSimd<T>::Get() {
  HWY_EXPORT_T(Table, MakeSamplingSimd<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)();
}
template struct SamplingSimd<float>;
template struct SamplingSimd<double>;

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
