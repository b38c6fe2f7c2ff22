#include "cc/kernels/correlation/cpu/planar_simd.h"

#include <cstdlib>

#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/correlation/cpu/planar_simd.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/correlation/cpu/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Whether R x N sums, R operands and two temporaries stay in registers.
constexpr bool FitsInRegisters(int r, int n) {
  return r * n + r + 1 <= kRegisterCount;
}

// The bytes that a gradient tile prefetches per iteration.
constexpr int kPrefetchBytes = kRegisterCount == 16 ? 40 : 64;

// R rows from `row` and Q displacements from `q`, one vector of pixels at a
// time.
template <bool kMultiply, int R, int Q, class T>
HWY_NOINLINE void CorrelatePlanarTiles(const PlanarParams<T>& params,
                                       int64_t row, int64_t q,
                                       bool accumulate) {
  const FullTag<T> d;
  const StridedOffsets<Q, T> displacements(params.other_step);
  const int64_t own_pitch = params.own_pitch, other_pitch = params.other_pitch;
  const int64_t prefetch_lines = GetPrefetchLineCount(params.channels * R * Q);
  for (int64_t x = 0; x < params.width; x += kLanes<FullTag<T>>) {
    params.prefetch->PrefetchNextLines(prefetch_lines);
    const T* own[R];
    hn::Vec<FullTag<T>> sum[R][Q];
    VISION_OPS_UNROLL for (int r = 0; r < R; ++r) {
      own[r] = HideFromOptimizer(params.own + params.own_offsets[row + r] + x);
      VISION_OPS_UNROLL for (int i = 0; i < Q; ++i) sum[r][i] = hn::Zero(d);
    }
    const T* other = params.other + q * params.other_step + x;
    const int64_t end = params.channels * own_pitch;
    int64_t c = 0;
    do {
      hn::Vec<FullTag<T>> a[R];
      VISION_OPS_UNROLL for (int r = 0; r < R; ++r) a[r] =
          KeepInRegister(hn::Load(d, own[r] + c));
      VISION_OPS_UNROLL for (int i = 0; i < Q; ++i) {
        auto b = hn::LoadU(d, displacements.GetAddress(other, i));
        if (R > 1) b = KeepInRegister(b);
        VISION_OPS_UNROLL for (int r = 0; r < R; ++r) {
          sum[r][i] = kMultiply ? hn::MulAdd(a[r], b, sum[r][i])
                                : hn::Add(sum[r][i], hn::AbsDiff(a[r], b));
        }
      }
      other = HideFromOptimizer(other + other_pitch);
      c += own_pitch;
    } while (c != end);
    const int64_t volume_step = params.volume_step;
    T* const volume = params.volume + q * volume_step + x;
    VISION_OPS_UNROLL for (int r = 0; r < R; ++r) {
      T* out = volume + params.volume_offsets[row + r];
      if (HWY_UNLIKELY(accumulate)) {
        VISION_OPS_UNROLL for (int i = 0; i < Q; ++i) sum[r][i] =
            hn::Add(sum[r][i], hn::Load(d, out + i * volume_step));
      }
      VISION_OPS_UNROLL for (int i = 0; i < Q; ++i) {
        hn::Store(sum[r][i], d, out);
        out = HideFromOptimizer(out + volume_step);
      }
    }
  }
}

// Covers the displacements from `q` on with the widest tiles that fit.
template <bool kMultiply, int R, int Q, class T>
HWY_INLINE void CorrelatePlanarRows(const PlanarParams<T>& params, int64_t row,
                                    int64_t q, bool accumulate) {
  if constexpr (FitsInRegisters(R, Q)) {
    // Narrow tiles have too few sums to hide the latency of a multiply-add, so
    // a wide tile avoids leaving a remainder that needs them.
    const auto should_use_tile = [&](int64_t remaining) {
      if (Q == 4)
        return remaining >= 12 || (remaining >= 4 && remaining % 3 != 0);
      if (Q == 9 && R == 1 && remaining % 8 == 0) return false;
      if (Q == 5 && R == 2 && remaining % 4 == 0) return false;
      return remaining == Q || remaining >= Q + (Q > 5 ? 5 : Q > 3 ? 3 : 0);
    };
    for (; should_use_tile(params.displacements - q); q += Q)
      CorrelatePlanarTiles<kMultiply, R, Q>(params, row, q, accumulate);
  }
  // Displacement counts are usually odd, but with 16 registers tiles of four
  // are the widest of three rows. Single rows usually have a multiple of eight.
  constexpr bool kUseNextSize =
      R == 1 ? Q > 7 : kRegisterCount == 16 && (Q == 5 || Q == 4);
  constexpr int kNext = kUseNextSize ? Q - 1 : Q - 2;
  if constexpr (Q > 1)
    CorrelatePlanarRows<kMultiply, R, kNext>(params, row, q, accumulate);
}

// R rows from `row` and C channels from `c`, one vector of pixels at a time.
template <bool kMultiply, int R, int C, class T>
HWY_NOINLINE void CorrelationGradPlanarTiles(const PlanarParams<T>& params,
                                             int64_t row, int64_t c,
                                             T* gradient) {
  const FullTag<T> d;
  const StridedOffsets<C, T> channels(params.other_pitch);
  const int64_t other_step = params.other_step,
                volume_step = params.volume_step;
  for (int64_t x = 0; x < params.width; x += kLanes<FullTag<T>>) {
    const T* weights[R];
    hn::Vec<FullTag<T>> sum[R][C], own[R][C];
    VISION_OPS_UNROLL for (int r = 0; r < R; ++r) {
      weights[r] =
          HideFromOptimizer(params.volume + params.volume_offsets[row + r] + x);
      VISION_OPS_UNROLL for (int i = 0; i < C; ++i) {
        sum[r][i] = hn::Zero(d);
        if (kMultiply) continue;
        own[r][i] = PrepareMinuend(
            d, hn::Load(d, params.own + params.own_offsets[row + r] +
                               (c + i) * params.own_pitch + x));
      }
    }
    const T* other = params.other + c * params.other_pitch + x;
    const char* prefetch_cursor = params.prefetch->PopLines(
        CeilDiv(params.displacements * kPrefetchBytes, kCacheLineBytes));
    int64_t offset = 0, remaining = params.displacements;
    do {
      PrefetchElement(prefetch_cursor, 0);
      prefetch_cursor += kPrefetchBytes;
      hn::Vec<FullTag<T>> w[R];
      VISION_OPS_UNROLL for (int r = 0; r < R; ++r) w[r] =
          KeepInRegister(hn::LoadU(d, weights[r] + offset));
      VISION_OPS_UNROLL for (int i = 0; i < C; ++i) {
        auto b = hn::LoadU(d, channels.GetAddress(other, i));
        if (R > 1) b = KeepInRegister(b);
        VISION_OPS_UNROLL for (int r = 0; r < R; ++r) {
          sum[r][i] = kMultiply
                          ? hn::MulAdd(w[r], b, sum[r][i])
                          : AddSignedWeight(d, sum[r][i], own[r][i], b, w[r]);
        }
      }
      other = HideFromOptimizer(other + other_step);
      offset += volume_step;
    } while (--remaining != 0);
    const int64_t pitch = params.own_pitch;
    VISION_OPS_UNROLL for (int r = 0; r < R; ++r) {
      T* out = gradient + params.own_offsets[row + r] + c * pitch + x;
      VISION_OPS_UNROLL for (int i = 0; i < C; ++i) {
        const auto previous = hn::Load(d, out);
        hn::Store(kMultiply
                      ? hn::Add(sum[r][i], previous)
                      : hn::MulAdd(sum[r][i], hn::Set(d, kSignedWeightScale<T>),
                                   previous),
                  d, out);
        out = HideFromOptimizer(out + pitch);
      }
    }
  }
}

template <bool kMultiply, int R, int C, class T>
HWY_INLINE void CorrelationGradPlanarRows(const PlanarParams<T>& params,
                                          int64_t row, int64_t c, T* gradient) {
  // The absolute difference also holds the own pixels in registers.
  if constexpr (FitsInRegisters(R, kMultiply ? C : 2 * C)) {
    for (; c + C <= params.channels; c += C)
      CorrelationGradPlanarTiles<kMultiply, R, C>(params, row, c, gradient);
  }
  if constexpr (C > 1)
    CorrelationGradPlanarRows<kMultiply, R, C / 2>(params, row, c, gradient);
}

// Calls `body(multiply, count, row)` on blocks of three rows, or two where that
// avoids a remainder of one. The first two arguments are compile-time
// constants.
template <class T, class Body>
HWY_INLINE void ForEachRowBlock(const PlanarParams<T>& params,
                                const Body& body) {
  const auto run_blocks = [&](auto multiply) HWY_ATTR {
    for (int64_t row = 0; row < params.rows;) {
      const int64_t remaining = params.rows - row;
      if (remaining == 1)
        return body(multiply, std::integral_constant<int, 1>(), row);
      if (remaining == 2 || remaining == 4) {
        body(multiply, std::integral_constant<int, 2>(), row);
        row += 2;
      } else {
        body(multiply, std::integral_constant<int, 3>(), row);
        row += 3;
      }
    }
  };
  params.multiply ? run_blocks(std::true_type())
                  : run_blocks(std::false_type());
}

// A single row, as in stereo, can still share loads: own pixels that are
// kSegment apart read the same other pixel, at displacements that are kSegment
// apart. This splits the displacements into segments of that size, treats the
// segments as rows, and calls `body` on the resulting parameters.
template <class T, class Body>
HWY_INLINE void FoldSingleRow(const PlanarParams<T>& params, const Body& body) {
  constexpr int64_t kSegment = kCacheLineElements<T>;
  const int64_t step = params.other_step,
                segment_count = params.displacements / kSegment;
  if (params.rows > 1 || std::abs(step) != 1 || segment_count < 2)
    return body(params);
  const auto slice = [&](int64_t q, int64_t x) {
    PlanarParams<T> folded = params;
    folded.other += q * step + x;
    folded.volume += q * params.volume_step;
    folded.displacements -= q;
    return folded;
  };
  const Tiling segment_blocks = Tiling::MakeEven(segment_count, 3);
  for (int64_t t = 0; t < segment_blocks.count(); ++t) {
    const Range segments = segment_blocks[t];
    const int64_t halo = (segments.size() - 1) * kSegment;
    for (int64_t x = step > 0 ? 0 : -halo;
         x < params.width + (step > 0 ? halo : 0); x += kSegment) {
      int64_t own[3], volume[3];
      PlanarParams<T> folded = slice(segments.begin * kSegment, x);
      folded.own_offsets = own;
      folded.volume_offsets = volume;
      folded.rows = 0;
      folded.displacements = folded.width = kSegment;
      for (int64_t f = 0; f < segments.size(); ++f) {
        const int64_t own_x = x - f * kSegment * step;
        if (own_x < 0 || own_x >= params.width) continue;
        own[folded.rows] = params.own_offsets[0] + own_x;
        volume[folded.rows++] = params.volume_offsets[0] +
                                f * kSegment * params.volume_step + own_x;
      }
      body(folded);
    }
  }
  if (segment_count * kSegment < params.displacements)
    body(slice(segment_count * kSegment, 0));
}

template <class T>
void CorrelatePlanar(const PlanarParams<T>& params, bool accumulate) {
  FoldSingleRow(params, [&](const PlanarParams<T>& folded) HWY_ATTR {
    ForEachRowBlock(folded, [&](auto multiply, auto rows,
                                int64_t row) HWY_ATTR {
      CorrelatePlanarRows<multiply(), rows(), 9>(folded, row, 0, accumulate);
    });
  });
}

template <class T>
void CorrelationGradPlanar(const PlanarParams<T>& params, T* gradient) {
  FoldSingleRow(params, [&](const PlanarParams<T>& folded) HWY_ATTR {
    ForEachRowBlock(folded,
                    [&](auto multiply, auto rows, int64_t row) HWY_ATTR {
                      CorrelationGradPlanarRows<multiply(), rows(), 8>(
                          folded, row, 0, gradient);
                    });
  });
}

template <int N, class T>
HWY_INLINE void SumWindowVectors(const T* from, int64_t count, int64_t step,
                                 int64_t width, T* to, int64_t& x) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  for (; x + N * L <= width; x += N * L) {
    hn::Vec<FullTag<T>> sum[N];
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) sum[v] = hn::Zero(d);
    for (int64_t i = 0; i < count; ++i) {
      VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
        sum[v] = hn::Add(sum[v], hn::LoadU(d, from + i * step + x + v * L));
      }
    }
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
      hn::Store(sum[v], d, to + x + v * L);
    }
  }
}

template <class T>
void SumWindows(const T* from, int64_t count, int64_t step, int64_t width,
                T* to) {
  int64_t x = 0;
  SumWindowVectors<8>(from, count, step, width, to, x);
  SumWindowVectors<1>(from, count, step, width, to, x);
}

}  // namespace

template <class T>
PlanarSimd<T> MakePlanarSimd() {
  return {CorrelatePlanar<T>, CorrelationGradPlanar<T>, SumWindows<T>};
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

template <class T>
PlanarSimd<T> PlanarSimd<T>::Get() {
  HWY_EXPORT_T(Table, MakePlanarSimd<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)();
}
template struct PlanarSimd<float>;
template struct PlanarSimd<double>;

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
