// The microkernels that read or write the planned corners.
#if defined(CC_KERNELS_DEFORMABLE_CPU_APPLY_CORNERS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_DEFORMABLE_CPU_APPLY_CORNERS_INL_H_
#undef CC_KERNELS_DEFORMABLE_CPU_APPLY_CORNERS_INL_H_
#else
#define CC_KERNELS_DEFORMABLE_CPU_APPLY_CORNERS_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/deformable/cpu/deformable_simd.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

template <class S, class T>
HWY_INLINE S* GetCorner(const DeformableChunk<T>& chunk, int corner,
                        int64_t sample) {
  return reinterpret_cast<S*>(chunk.corner_address[corner][sample]);
}

// Prefetches the first `kBytes` from `channel` on, of a later sample's corners.
// The hardware cannot predict scattered samples.
template <int kBytes, class S, class T>
HWY_INLINE void PrefetchCorners(const DeformableChunk<T>& chunk, int64_t sample,
                                int64_t channel) {
  constexpr int64_t kDistance = 16;
  const int64_t later = HWY_MIN(sample + kDistance, chunk.count - 1);
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
    const S* corner = GetCorner<S>(chunk, k, later);
    VISION_OPS_UNROLL for (int b = 0; b < kBytes; b += kCacheLineBytes) {
      PrefetchElement(corner, channel + b / sizeof(S));
    }
  }
}

// Calls `body(vector_count, first_channel)` for blocks of 4, 2 or 1 vectors
// that cover `channels`. A block shares each corner's address and weight.
template <class T, class Body>
HWY_INLINE void ForEachChannelBlock(int64_t channels, const Body& body) {
  constexpr int64_t L = kLanes<FullTag<T>>;
  int64_t c = 0;
  for (; channels - c > 3 * L; c += 4 * L)
    body(std::integral_constant<int, 4>(), c);
  if (channels - c > L) {
    body(std::integral_constant<int, 2>(), c);
    c += 2 * L;
  }
  if (channels > c) body(std::integral_constant<int, 1>(), c);
}

// Like DispatchStorageType, without the integer types.
template <class T, class Body>
HWY_INLINE void DispatchFloatType(DType dtype, const Body& body) {
  DispatchStorageType<T>(dtype, [&](auto* type) HWY_ATTR {
    if constexpr (!std::is_same_v<decltype(type), uint8_t*>) body(type);
  });
}

template <class S, class T>
HWY_NOINLINE void GatherTyped(const DeformableChunk<T>& chunk, int64_t channels,
                              OutputRows<T> outputs, GatherOptions options) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t count = chunk.count, run = chunk.samples_per_output;
  T* output = outputs.data;
  for (int64_t first = 0; first < count; first += run) {
    if (first > 0) output += outputs.pitch;
    ForEachChannelBlock<T>(channels, [&](auto block, int64_t c) HWY_ATTR {
      constexpr int kVectors = decltype(block)::value;
      // One sum for each row of corners halves the chains of dependencies.
      hn::Vec<FullTag<T>> sums[2][kVectors];
      VISION_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[0][v] = sums[1][v] = hn::Zero(d);
        if (HWY_UNLIKELY(options.accumulate))
          sums[0][v] = hn::LoadU(d, output + c + v * L);
      }
      for (int64_t i = first; i < first + run; ++i) {
        PrefetchCorners<kVectors * L * sizeof(S), S>(chunk, i, c);
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
          const S* corner = HideFromOptimizer(GetCorner<S>(chunk, k, i) + c);
          const auto weight = hn::Set(d, chunk.corner_weight[k][i]);
          VISION_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
            sums[k / 2][v] = hn::MulAdd(weight, LoadVector(d, corner + v * L),
                                        sums[k / 2][v]);
          }
        }
      }
      VISION_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        StoreOrStream(d, hn::Add(sums[0][v], sums[1][v]), output + c + v * L,
                      options.stream);
      }
    });
  }
}

template <class T>
void GatherCorners(const DeformableChunk<T>& chunk, DType dtype,
                   int64_t channels, OutputRows<T> outputs,
                   GatherOptions options) {
  DispatchFloatType<T>(dtype, [&](auto* type) HWY_ATTR {
    GatherTyped<std::remove_pointer_t<decltype(type)>>(chunk, channels, outputs,
                                                       options);
  });
}

template <class T>
void ScatterCorners(const DeformableChunk<T>& chunk, int64_t channels,
                    OutputRows<const T> grad) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t count = chunk.count, run = chunk.samples_per_output;
  const T* row = grad.data;
  for (int64_t first = 0; first < count; first += run) {
    if (first > 0) row += grad.pitch;
    ForEachChannelBlock<T>(channels, [&](auto block, int64_t c) HWY_ATTR {
      constexpr int kVectors = decltype(block)::value;
      hn::Vec<FullTag<T>> values[kVectors];
      VISION_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        values[v] = hn::LoadU(d, row + c + v * L);
      }
      for (int64_t i = first; i < first + run; ++i) {
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
          T* sums = HideFromOptimizer(GetCorner<T>(chunk, k, i) + c);
          const auto weight = hn::Set(d, chunk.corner_weight[k][i]);
          VISION_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
            hn::StoreU(
                hn::MulAdd(weight, values[v], hn::LoadU(d, sums + v * L)), d,
                sums + v * L);
          }
        }
      }
    });
  }
}

// The dot product of each corner with the gradient of its sample's output.
template <class S, class T>
HWY_NOINLINE void ComputeDotProducts(int64_t channels, OutputRows<const T> grad,
                                     DeformableChunk<T>& chunk) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t count = chunk.count, run = chunk.samples_per_output;
  const int64_t whole_channels = channels / L * L;
  const auto is_in_tail = hn::FirstN(d, channels - whole_channels);
  const T* row = grad.data;
  for (int64_t first = 0; first < count; first += run) {
    if (first > 0) row += grad.pitch;
    for (int64_t i = first; i < first + run; ++i) {
      PrefetchCorners<32 * sizeof(S), S>(chunk, i, 0);
      const S* corners[4];
      hn::Vec<FullTag<T>> sums[4];
      VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
        corners[k] = GetCorner<S>(chunk, k, i);
        sums[k] = hn::Zero(d);
      }
      for (int64_t c = 0; c < whole_channels; c += L) {
        const auto values = KeepInRegister(hn::LoadU(d, row + c));
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
          sums[k] = hn::MulAdd(values, LoadVector(d, corners[k] + c), sums[k]);
        }
      }
      if (whole_channels < channels) {
        const auto values = hn::LoadU(d, row + whole_channels);
        VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) {
          const auto pixel = LoadVector(d, corners[k] + whole_channels);
          sums[k] = hn::IfThenElse(is_in_tail,
                                   hn::MulAdd(values, pixel, sums[k]), sums[k]);
        }
      }
      StoreLaneSums<4>(d, sums, chunk.corner_dot_product + 4 * i);
    }
  }
}

template <class T>
HWY_NOINLINE void CombineDotProducts(int x_index, DeformableChunk<T>& chunk) {
  const FullTag<T> d;
  using V = hn::Vec<FullTag<T>>;
  // A factor of 0 gives 0, even if the value is NaN.
  const auto multiply = [&](V factor, V value) HWY_ATTR {
    return hn::IfThenZeroElse(hn::Eq(factor, hn::Zero(d)),
                              hn::Mul(factor, value));
  };
  for (int64_t i = 0; i < chunk.count; i += kLanes<FullTag<T>>) {
    const auto apply_taps = [&](const auto& taps, V first, V second) HWY_ATTR {
      return hn::Add(multiply(hn::Load(d, taps[0] + i), first),
                     multiply(hn::Load(d, taps[1] + i), second));
    };
    V dots[4];
    hn::LoadInterleaved4(d, chunk.corner_dot_product + 4 * i, dots[0], dots[1],
                         dots[2], dots[3]);
    const V top = apply_taps(chunk.x.weight, dots[0], dots[1]);
    const V bottom = apply_taps(chunk.x.weight, dots[2], dots[3]);
    const V weight = hn::Load(d, chunk.weight + i);
    const V dx = multiply(
        weight, apply_taps(chunk.y.weight,
                           apply_taps(chunk.x.derivative, dots[0], dots[1]),
                           apply_taps(chunk.x.derivative, dots[2], dots[3])));
    const V dy = multiply(weight, apply_taps(chunk.y.derivative, top, bottom));
    hn::StoreInterleaved2(x_index == 0 ? dx : dy, x_index == 0 ? dy : dx, d,
                          chunk.position + 2 * i);
    hn::Store(apply_taps(chunk.y.weight, top, bottom), d, chunk.weight + i);
  }
}

template <class T>
void ComputeSampleGradients(const DeformableGeometry& geometry, DType dtype,
                            OutputRows<const T> grad,
                            DeformableChunk<T>& chunk) {
  DispatchFloatType<T>(dtype, [&](auto* type) HWY_ATTR {
    ComputeDotProducts<std::remove_pointer_t<decltype(type)>>(
        geometry.head_channels, grad, chunk);
  });
  CombineDotProducts(geometry.rule.GetXIndex(), chunk);
}

}  // namespace
}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_DEFORMABLE_CPU_APPLY_CORNERS_INL_H_
