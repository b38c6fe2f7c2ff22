// Linear interpolation along one axis. It is free of branches, so that loops
// over it vectorize.
#ifndef CC_KERNELS_COMMON_POINT_TAPS_H_
#define CC_KERNELS_COMMON_POINT_TAPS_H_

#include <cmath>
#include <cstdint>

#include "cc/core/host_device.h"

namespace vision_ops {

template <class T>
struct Position {
  int32_t pixel;
  T fraction;
};

// Splits `origin + offset` without adding them, which would round the fraction
// away in a large image. Huge offsets and NaN fall outside any image.
template <class T>
HOST_DEVICE inline Position<T> SplitPosition(int32_t origin, T offset) {
  constexpr T kMaxOffset = 1 << 30;
  offset = offset > -kMaxOffset ? offset : -kMaxOffset;
  offset = offset < kMaxOffset ? offset : kMaxOffset;
  const T integer_part = std::floor(offset);
  return {origin + static_cast<int32_t>(integer_part), offset - integer_part};
}

// The weights of `kCount` adjacent pixels from `pixel` on, and their
// derivatives by the position.
template <class T, int kCount = 2>
struct PointTaps {
  int32_t pixel;
  T weight[kCount], derivative[kCount];
};

// Linear interpolation. Pixels outside [0, size) get zeros.
template <class T>
HOST_DEVICE inline PointTaps<T> ComputeLinearTaps(Position<T> position,
                                                  int32_t size) {
  const int32_t pixel = position.pixel;
  const bool first = (pixel >= 0) & (pixel < size);
  const bool second = (pixel >= -1) & (pixel < size - 1);
  return {
      pixel,
      {first ? 1 - position.fraction : T{0}, second ? position.fraction : T{0}},
      {first ? T{-1} : T{0}, second ? T{1} : T{0}}};
}

// The same taps as a pair that starts in [0, max(size - 2, 0)], so that both
// pixels can be read unless `size` is 1.
template <class T>
HOST_DEVICE inline PointTaps<T> ShiftInside(const PointTaps<T>& taps,
                                            int32_t size) {
  const int32_t low = taps.pixel < size - 2 ? taps.pixel : size - 2;
  const int32_t pixel = low > 0 ? low : 0;
  // A shifted pair had at most one pixel inside, so its weights swap.
  const bool swap = pixel != taps.pixel;
  const T weight0 = taps.weight[0], weight1 = taps.weight[1];
  const T derivative0 = taps.derivative[0], derivative1 = taps.derivative[1];
  return {pixel,
          {swap ? weight1 : weight0, swap ? weight0 : weight1},
          {swap ? derivative1 : derivative0, swap ? derivative0 : derivative1}};
}

}  // namespace vision_ops

#endif  // CC_KERNELS_COMMON_POINT_TAPS_H_
