#include "cc/kernels/correlation/cpu/interleaved_simd.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/correlation/cpu/interleaved_simd.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"
#include "cc/kernels/correlation/cpu/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// A register tile of X pixels, `step` apart from `x`, and V vectors of channels
// from `c`. The last vector may overlap the previous one. Pixel i reads other
// pixel t at displacement t - i, so each load of the other input serves all X
// pixels, except for the first and last X - 1 loads. `valid` holds the t that
// are inside the image.
template <bool kMultiply, int X, int V, class T>
HWY_NOINLINE void CorrelationGradInterleavedTile(
    const InterleavedGradientParams<T>& params, int64_t x, int64_t c,
    Range valid) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t count = params.displacements,
                other_step = params.other.q_stride,
                weight_step = params.weight.q_stride;
  const int64_t pixel_weight_stride =
      params.step * params.weight.x_stride - weight_step;
  const int64_t last_offset = std::min((V - 1) * L, params.channels - L - c);
  const auto get_offset = [&](int v) {
    return v < V - 1 ? v * L : last_offset;
  };
  hn::Vec<FullTag<T>> sum[X][V], own[X][V];
  VISION_OPS_UNROLL for (int i = 0; i < X; ++i) {
    VISION_OPS_UNROLL for (int v = 0; v < V; ++v) {
      sum[i][v] = hn::Zero(d);
      if (kMultiply) continue;
      own[i][v] = PrepareMinuend(
          d,
          hn::LoadU(d, params.own + (x + i * params.step) * params.own_pitch +
                           c + get_offset(v)));
    }
  }
  const int64_t prefetch_lines = GetPrefetchLineCount(count * X * V);
  const auto accumulate_rows = [&](auto all_valid) HWY_ATTR {
    for (int64_t p = params.p.begin; p < params.p.end; ++p) {
      const T* other =
          params.others + (params.other.first + x * params.other.x_stride +
                           p * params.other.p_stride + c);
      const T* weights =
          params.weights + (params.weight.first + x * params.weight.x_stride +
                            p * params.weight.p_stride);
      params.prefetch->PrefetchNextLines(prefetch_lines);
      const auto accumulate = [&](int64_t t, int first, int last) HWY_ATTR {
        if (all_valid || valid.contains(t)) {
          // The operands along the tile's shorter side stay in registers.
          hn::Vec<FullTag<T>> pixel[V], weight[X];
          const auto add_term = [&](int i, int v) HWY_ATTR {
            if (i < first || i > last) return;
            if (v == 0)
              weight[i] = hn::Set(d, weights[i * pixel_weight_stride]);
            if (i == first)
              pixel[v] = KeepInRegister(hn::LoadU(d, other + get_offset(v)));
            sum[i][v] = kMultiply ? hn::MulAdd(weight[i], pixel[v], sum[i][v])
                                  : AddSignedWeight(d, sum[i][v], own[i][v],
                                                    pixel[v], weight[i]);
          };
          VISION_OPS_UNROLL for (int k = 0; k < X * V; ++k) V > X
              ? add_term(k % X, k / X)
              : add_term(k / V, k % V);
        }
        other = HideFromOptimizer(other + other_step);
        weights = HideFromOptimizer(weights + weight_step);
      };
      VISION_OPS_UNROLL for (int t = 0; t < X - 1; ++t) accumulate(t, 0, t);
      for (int64_t t = X - 1; t < count; ++t) accumulate(t, 0, X - 1);
      VISION_OPS_UNROLL for (int i = 1; i < X; ++i)
          accumulate(count - 1 + i, i, X - 1);
    }
  };
  kMultiply&& valid.begin <= 0 && valid.end >= count + X - 1
      ? accumulate_rows(std::true_type())
      : accumulate_rows(std::false_type());
  const auto scale =
      hn::Set(d, params.scale * (kMultiply ? 1 : kSignedWeightScale<T>));
  const T* const partial_sums = params.partial_sums;
  T* const sums = params.sums;
  const int64_t pitch = params.pitch, step = params.step;
  VISION_OPS_UNROLL for (int i = 0; i < X; ++i) {
    const int64_t pixel = x + i * step;
    VISION_OPS_UNROLL for (int v = 0; v < V; ++v) sum[i][v] =
        hn::Mul(sum[i][v], scale);
    if (partial_sums) {
      VISION_OPS_UNROLL for (int v = 0; v < V; ++v) sum[i][v] = hn::Add(
          sum[i][v], hn::LoadU(d, partial_sums + pixel * params.channels + c +
                                      get_offset(v)));
    }
    VISION_OPS_UNROLL for (int v = 0; v < V; ++v)
        hn::StoreU(sum[i][v], d, sums + pixel * pitch + c + get_offset(v));
  }
}

// With tiles of kMinVectors to kMaxVectors vectors, which must be able to add
// up to the channels. The last tile along x may overlap the previous one.
template <bool kMultiply, int X, int kMinVectors, int kMaxVectors, class T>
void CorrelationGradInterleavedTiles(
    const InterleavedGradientParams<T>& params) {
  constexpr int64_t L = kLanes<FullTag<T>>;
  static constexpr std::array kTileBySize = {
      CorrelationGradInterleavedTile<kMultiply, X, kMinVectors, T>,
      CorrelationGradInterleavedTile<kMultiply, X,
                                     std::min(kMinVectors + 1, kMaxVectors), T>,
      CorrelationGradInterleavedTile<kMultiply, X, kMaxVectors, T>};
  const int64_t spacing = std::abs(params.step),
                vectors = CeilDiv(params.channels, L),
                tile_count = CeilDiv(vectors, kMaxVectors),
                min_size = vectors / tile_count,
                larger_count = vectors % tile_count;
  for (int64_t phase = 0; phase < spacing; ++phase) {
    const int64_t pixels = CeilDiv(params.width - phase, spacing);
    for (int64_t next = 0; next < pixels; next += X) {
      const int64_t x =
          phase +
          (std::min(next, pixels - X) + (params.step < 0) * (X - 1)) * spacing;
      const Range valid = GetStepsInside(x, params.step, params.inside);
      for (int64_t i = 0, c = 0; i < tile_count; ++i) {
        const int64_t size = min_size + (i < larger_count);
        kTileBySize[size - kMinVectors](params, x, c, valid);
        c += size * L;
      }
    }
  }
}

template <class T>
void CorrelationGradInterleaved(const InterleavedGradientParams<T>& params) {
  // Sixteen channels are two or more vectors before AVX-512.
  constexpr int64_t L = kLanes<FullTag<T>>;
  constexpr int kMinVectors = L < 16 ? 2 : 1;
  // The absolute difference also holds the own pixels in registers.
  if (params.own)
    return CorrelationGradInterleavedTiles<false, kMinTilePixels, 1, 2>(params);
  // The sums fill three quarters of the registers.
  if constexpr (kRegisterCount > 16) {
    if (params.displacements >= 7 && params.width >= 8 * std::abs(params.step))
      return CorrelationGradInterleavedTiles<true, 8, kMinVectors, 3>(params);
  } else if constexpr (HWY_TARGET == HWY_AVX2) {
    if (CeilDiv(params.channels, L) % 4 == 0)
      return CorrelationGradInterleavedTiles<true, 3, 4, 4>(params);
  }
  CorrelationGradInterleavedTiles<true, kMinTilePixels, kMinVectors, 3>(params);
}

// Stores the sum of the lanes of each of N vectors, times `scale`.
template <int N, class D>
HWY_INLINE void StoreScaledLaneSums(D d, const hn::Vec<D>* vectors,
                                    hn::Vec<D> scale, hn::TFromD<D>* to) {
  constexpr int L = kLanes<D>;
  if constexpr (N == 1) {
    *to = hn::ReduceSum(d, vectors[0]) * hn::GetLane(scale);
  } else {
    hn::Vec<D> padded[L];
    VISION_OPS_UNROLL for (int i = 0; i < L; ++i) padded[i] = vectors[i % N];
    HWY_ALIGN hn::TFromD<D> sums[L];
    StoreLaneSums<L>(d, padded, sums);
    StoreFirstLanes<N>(d, hn::Mul(hn::Load(d, sums), scale), to);
  }
  if constexpr (N > L)
    StoreScaledLaneSums<N - L>(d, vectors + L, scale, to + L);
}

// Compares one pixel with Q others, into the lanes of `sum`.
template <bool kMultiply, int Q, class T>
HWY_INLINE void CorrelatePixel(const T* own, const T* other,
                               const StridedOffsets<Q, T>& displacements,
                               int64_t channels, hn::Vec<FullTag<T>>* sum) {
  const FullTag<T> d;
  const T* const own_end = own + channels;
  const auto compare_vector = [&](bool is_first) HWY_ATTR {
    const auto a = KeepInRegister(hn::LoadU(d, own));
    VISION_OPS_UNROLL for (int i = 0; i < Q; ++i) {
      const auto b = hn::LoadU(d, displacements.GetAddress(other, i));
      if (is_first) {
        sum[i] = kMultiply ? hn::Mul(a, b) : hn::AbsDiff(a, b);
      } else {
        sum[i] = kMultiply ? hn::MulAdd(a, b, sum[i])
                           : hn::Add(sum[i], hn::AbsDiff(a, b));
      }
    }
    own += kLanes<FullTag<T>>;
    other = HideFromOptimizer(other + kLanes<FullTag<T>>);
  };
  compare_vector(true);
  do compare_vector(false);
  while (own != own_end);
}

// Compares the own pixels `x` at one block of Q displacements.
template <bool kMultiply, int Q, class T>
HWY_NOINLINE HWY_FLATTEN void CorrelateInterleavedBlock(
    const InterleavedCompareParams<T>& params,
    const typename DisplacementBlocks<T>::Block& block, Range x) {
  const FullTag<T> d;
  const int64_t own_pitch = params.own_pitch,
                other_pitch = params.others->pitch,
                volume_pitch = params.volume_pitch, channels = params.channels;
  const StridedOffsets<Q, T> displacements(params.others->step * other_pitch);
  const auto scale = hn::Set(d, params.scale);
  const T* own = params.own + block.own_offset + x.begin * own_pitch;
  const T* other = block.other + x.begin * other_pitch;
  T* volume = params.volume + block.volume_offset + x.begin * volume_pitch;
  // A burst of prefetches would stall the loop, so each pixel issues its share:
  // two bytes for each product of vectors, in at most two cache lines.
  const int64_t prefetch_step = std::min<int64_t>(
      2 * Q * channels / kLanes<FullTag<T>>, 2 * kCacheLineBytes);
  const char* prefetch_cursor =
      params.prefetch->PopLines(x.size() * prefetch_step / kCacheLineBytes);
  for (int64_t remaining = x.size(); remaining > 0; --remaining) {
    PrefetchElement(prefetch_cursor, 0);
    PrefetchElement(prefetch_cursor, kCacheLineBytes);
    prefetch_cursor += prefetch_step;
    hn::Vec<FullTag<T>> sum[Q];
    CorrelatePixel<kMultiply>(own, other, displacements, channels, sum);
    StoreScaledLaneSums<Q>(d, sum, scale, volume);
    own += own_pitch;
    other += other_pitch;
    volume += volume_pitch;
  }
}

template <bool kMultiply, class T, int... kIndex>
auto GetBlockKernel(int64_t size, std::integer_sequence<int, kIndex...>) {
  static constexpr std::array kKernelBySize = {
      CorrelateInterleavedBlock<kMultiply, kIndex + 1, T>...};
  return kKernelBySize[size - 1];
}

// All blocks cover a run of own pixels before the next, which keeps the run in
// the L1 cache.
template <class T>
void CorrelateInterleaved(const InterleavedCompareParams<T>& params) {
  constexpr std::make_integer_sequence<int, DisplacementBlocks<T>::kMaxSize>
      kSizes;
  constexpr int64_t kRunBytes = 16 << 10;
  const int64_t size = params.others->size;
  const auto kernel = params.multiply ? GetBlockKernel<true, T>(size, kSizes)
                                      : GetBlockKernel<false, T>(size, kSizes);
  const int64_t run_width =
      std::max<int64_t>(kRunBytes / (params.channels * sizeof(T)), 4);
  for (int64_t start = 0; start < params.width; start += run_width) {
    const Range run{start, std::min(start + run_width, params.width)};
    for (const auto& block : params.others->blocks) {
      const Range nonzero = run & block.nonzero;
      for (int64_t x = run.begin; nonzero.size() < run.size() && x < run.end;
           ++x) {
        if (nonzero.contains(x)) continue;
        std::fill_n(
            params.volume + block.volume_offset + x * params.volume_pitch, size,
            T{0});
      }
      if (nonzero.empty()) continue;
      kernel(params, block, nonzero);
    }
  }
}

}  // namespace

template <class T>
InterleavedSimd<T> MakeInterleavedSimd() {
  // With 32 registers the planar microkernel shares each load among enough
  // sums. SSE2 is only a fallback, and not worth the compile time.
  if constexpr (HWY_TARGET != HWY_AVX2) {
    return {nullptr, CorrelationGradInterleaved<T>};
  } else {
    return {CorrelateInterleaved<T>, CorrelationGradInterleaved<T>};
  }
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

template <class T>
InterleavedSimd<T> InterleavedSimd<T>::Get() {
  HWY_EXPORT_T(Table, MakeInterleavedSimd<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)();
}
template struct InterleavedSimd<float>;
template struct InterleavedSimd<double>;

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
