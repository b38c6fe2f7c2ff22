// Iteration over the bin rows of one box, for the forward pass and the gradient
// of the boxes.
#if defined(CC_KERNELS_ROI_CPU_BIN_ROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_ROI_CPU_BIN_ROW_INL_H_
#undef CC_KERNELS_ROI_CPU_BIN_ROW_INL_H_
#else
#define CC_KERNELS_ROI_CPU_BIN_ROW_INL_H_
#endif

#include <cstdint>

#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/roi/cpu/roi_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// One bin row of RoiGatherParams. `row_offsets` is indexed like `y_taps`.
template <class T>
struct BinRow : RoiGatherParams<T> {
  const Tap<T>* y_taps;
  int64_t y_count;
  bool stream;
};

// Calls `body(row, first_bin)`, where `first_bin` counts the bins before `row`.
template <class T, class Body>
HWY_INLINE void ForEachBinRow(const RoiGatherParams<T>& params, bool stream,
                              const Body& body) {
  BinRow<T> row{params, nullptr, 0, stream};
  const AxisTaps<T> y = params.y;
  for (int64_t i = row.rows.begin; i < row.rows.end; ++i) {
    row.y_taps = y.begin(i);
    row.y_count = y.end(i) - row.y_taps;
    body(row, (i - row.rows.begin) * row.bins);
    row.row_offsets += row.y_count;
  }
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_ROI_CPU_BIN_ROW_INL_H_
