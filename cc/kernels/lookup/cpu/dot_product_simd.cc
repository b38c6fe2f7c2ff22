#include "cc/kernels/lookup/cpu/dot_product_simd.h"

#include <algorithm>

#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/lookup/cpu/dot_product_simd.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// A register tile is kTilePixels x kTileWidth sums, which leaves registers for
// the operands.
constexpr int kTileWidth = kRegisterCount == 16 ? 3 : 4;

// The cache lines that each tile prefetches for the next group.
constexpr int kPrefetchLines = 4;

// Calls `body(count, i)` on blocks of `size` pixels, where `count` is a
// compile-time constant. A single pixel has too few sums to hide
// the latency of a multiply-add, so blocks of three avoid that remainder.
template <class Body>
HWY_INLINE void ForEachPixelBlock(int64_t size, const Body& body) {
  static_assert(kTilePixels == 4);
  int64_t i = 0;
  for (; size - i >= 10 || size - i == 8 || size - i == 7 || size - i == 4;
       i += 4)
    body(std::integral_constant<int, 4>(), i);
  for (; size - i >= 3; i += 3) body(std::integral_constant<int, 3>(), i);
  for (; i < size; ++i) body(std::integral_constant<int, 1>(), i);
}

// Dot products of `A` pixels of `first` from `i` with kTileWidth pixels, whose
// columns of the table start at `columns`.
template <int A, class T>
HWY_INLINE void LookupDotProductTile(const ProductParams<T>& params, int64_t i,
                                     const T* const* b_pixels,
                                     T* const* columns) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t channels = params.channels;
  const T* a_pixels[A];
  hn::Vec<FullTag<T>> sum[A * kTileWidth];
  VISION_OPS_UNROLL for (int r = 0; r < A; ++r) a_pixels[r] =
      params.first.pixels[i + r];
  VISION_OPS_UNROLL for (int n = 0; n < A * kTileWidth; ++n) sum[n] =
      hn::Zero(d);
  params.prefetch->PrefetchNextLines(kPrefetchLines);
  const auto accumulate = [&](int64_t c, const auto& load_b) HWY_ATTR {
    hn::Vec<FullTag<T>> y[kTileWidth];
    VISION_OPS_UNROLL for (int s = 0; s < kTileWidth; ++s) y[s] = load_b(s);
    VISION_OPS_UNROLL for (int r = 0; r < A; ++r) {
      const auto x = KeepInRegister(LoadVector(d, a_pixels[r] + c));
      VISION_OPS_UNROLL for (int s = 0; s < kTileWidth; ++s) {
        sum[r * kTileWidth + s] = hn::MulAdd(x, y[s], sum[r * kTileWidth + s]);
      }
    }
  };
  int64_t c = 0;
  for (; c + L <= channels; c += L) {
    accumulate(c, [&](int s) HWY_ATTR {
      return KeepInRegister(LoadVector(d, b_pixels[s] + c));
    });
  }
  if (c < channels) {
    accumulate(c, [&](int s) HWY_ATTR {
      return LoadVector(d, b_pixels[kTileWidth] + s * L);
    });
  }
  T dot_products[A * kTileWidth];
  StoreLaneSums<A * kTileWidth>(d, sum, dot_products);
  // Copying through memory uses the integer units, where extracting lanes would
  // delay the next tile's arithmetic.
  const T* from = HideFromOptimizer(dot_products);
  VISION_OPS_UNROLL for (int r = 0; r < A; ++r) {
    const int64_t offset = params.first.offsets[i + r];
    VISION_OPS_UNROLL for (int s = 0; s < kTileWidth; ++s)
        hwy::CopySameSize(from + r * kTileWidth + s, columns[s] + offset);
  }
}

template <class T>
HWY_FLATTEN void LookupDotProducts(const ProductParams<T>& params) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const int64_t remainder = params.channels % L;
  // Each pixel's last, partial vector, zero-padded.
  HWY_ALIGN T last_vectors[kTileWidth * L];
  const T* b_pixels[kTileWidth + 1];
  b_pixels[kTileWidth] = last_vectors;
  T* columns[kTileWidth];
  VISION_OPS_UNROLL for (int s = 0; s < kTileWidth; ++s) {
    const int64_t k = std::min<int64_t>(s, params.second.size - 1);
    b_pixels[s] = params.second.pixels[k];
    columns[s] = params.table + params.second.offsets[k];
    if (remainder == 0) continue;
    hn::Store(
        LoadVector(d, b_pixels[s] + params.channels - remainder, remainder), d,
        last_vectors + s * L);
  }
  ForEachPixelBlock(params.first.size, [&](auto count, int64_t i) HWY_ATTR {
    LookupDotProductTile<count()>(params, i, b_pixels, columns);
  });
}

// A register tile of `A` pixels of `first` from `i`, and N vectors of channels
// from `c`.
template <int A, int N, bool kPartial, class T>
HWY_INLINE void LookupGradTile(const ProductParams<T>& params, int64_t i,
                               int64_t c) {
  const FullTag<T> d;
  constexpr int64_t L = kLanes<FullTag<T>>;
  const PixelList<T> to = params.first, from = params.second;
  const int64_t remaining = params.channels - c;
  const auto load = [&](const T* pixel) HWY_ATTR {
    return kPartial ? LoadVector(d, pixel, remaining) : LoadVector(d, pixel);
  };
  const T* weights[A];
  hn::Vec<FullTag<T>> sum[A][N];
  VISION_OPS_UNROLL for (int r = 0; r < A; ++r) {
    weights[r] = HideFromOptimizer(params.table + to.offsets[i + r]);
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) sum[r][v] = hn::Zero(d);
  }
  params.prefetch->PrefetchNextLines(kPrefetchLines);
  for (int64_t k = 0; k < from.size; ++k) {
    hn::Vec<FullTag<T>> x[N];
    const T* pixel = from.pixels[k] + c;
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) x[v] = load(pixel + v * L);
    VISION_OPS_UNROLL for (int r = 0; r < A; ++r) {
      const auto weight = hn::Set(d, weights[r][from.offsets[k]]);
      VISION_OPS_UNROLL for (int v = 0; v < N; ++v) sum[r][v] =
          hn::MulAdd(weight, x[v], sum[r][v]);
    }
  }
  // Loading the old values last keeps their cache misses off the critical path.
  VISION_OPS_UNROLL for (int r = 0; r < A; ++r) {
    T* out = to.pixels[i + r] + c;
    VISION_OPS_UNROLL for (int v = 0; v < N; ++v) {
      const auto total = hn::Add(sum[r][v], load(out + v * L));
      kPartial ? StoreVector(d, total, out, remaining)
               : StoreVector(d, total, out + v * L);
    }
  }
}

template <class T>
HWY_FLATTEN void LookupFeatureGrad(const ProductParams<T>& shared_params) {
  constexpr int64_t L = kLanes<FullTag<T>>;
  const ProductParams<T> params = shared_params;
  ForEachPixelBlock(params.first.size, [&](auto count, int64_t i) HWY_ATTR {
    int64_t c = 0;
    for (; c + kTileWidth * L <= params.channels; c += kTileWidth * L)
      LookupGradTile<count(), kTileWidth, false>(params, i, c);
    if (c + 2 * L <= params.channels) {
      LookupGradTile<count(), 2, false>(params, i, c);
      c += 2 * L;
    }
    for (; c < params.channels; c += L)
      LookupGradTile<count(), 1, true>(params, i, c);
  });
}

// The last vector of a row overlaps the previous one.
template <class T, class D = FullTag<T>>
void LookupInterpolate(const BilinearParams<T>& shared_params) {
  const D d;
  constexpr int64_t L = kLanes<D>;
  if constexpr (L > 1) {
    if (shared_params.columns < L)
      return LookupInterpolate<T, hn::Half<D>>(shared_params);
  }
  const BilinearParams<T> params = shared_params;
  hn::Vec<D> weights[4];
  VISION_OPS_UNROLL for (int k = 0; k < 4; ++k) weights[k] =
      hn::Set(d, params.weights[k]);
  for (int64_t next = 0; next < params.columns; next += L) {
    const int64_t i = std::min(next, params.columns - L);
    const T* from = params.from + i;
    T* to = params.to + i;
    for (int64_t row = 0; row < params.rows; ++row) {
      const T* below = from + params.row_step;
      const auto top =
          hn::MulAdd(weights[1], LoadVector(d, from + params.column_step),
                     hn::Mul(weights[0], LoadVector(d, from)));
      const auto bottom =
          hn::MulAdd(weights[3], LoadVector(d, below + params.column_step),
                     hn::Mul(weights[2], LoadVector(d, below)));
      StoreVector(d, hn::Add(top, bottom), to + row * params.to_pitch);
      from += params.from_pitch;
    }
  }
}

}  // namespace

template <class T>
DotProductSimd<T> MakeDotProductSimd() {
  return {kTileWidth, LookupDotProducts<T>, LookupFeatureGrad<T>,
          LookupInterpolate<T>};
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

template <class T>
DotProductSimd<T> DotProductSimd<T>::Get() {
  HWY_EXPORT_T(Table, MakeDotProductSimd<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)();
}
template struct DotProductSimd<float>;
template struct DotProductSimd<double>;

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
