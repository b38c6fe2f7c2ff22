#include "cc/kernels/common/cpu/copy.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/common/cpu/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/common/cpu/copy.cc"
#include "hwy/foreach_target.h"
// Compiled once per target from here on.
#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {
namespace {

// Copies a source of `row_count` rows of `row_length` contiguous values. The
// loops use a local copy of this struct, since the compiler must assume that
// vector stores alias its members.
template <class T, class From, class To>
struct MatrixCopier {
  const From* from;
  To* to;
  int64_t row_count, row_length, from_pitch, to_pitch;
  T scale;
  int64_t sum_count, sum_stride;
  bool stream;

  // Loads N whole vectors, `pitch` apart, summed over the sources and scaled.
  template <int N, class D>
  HWY_INLINE void LoadScaled(D d, const From* in, int64_t pitch,
                             hn::Vec<D>* v) const {
    SumAndScale<N>(d, in, v, [&](const From* source, int k) HWY_ATTR {
      return LoadVector(d, source + k * pitch);
    });
  }

  // Loads the columns of a square tile, summed over the sources and scaled.
  template <class D>
  HWY_INLINE void LoadTransposed(D d, const From* in, hn::Vec<D>* v) const {
    constexpr int L = kLanes<D>;
    if constexpr (sizeof(hn::Vec<D>) == 32 && std::is_same_v<From, T>) {
      // Loading half vectors saves the shuffles across 128-bit blocks.
      SumAndScale<L>(d, in, v, [&](const From* source, int k) HWY_ATTR {
        const hn::Half<D> half;
        source += k % (L / 2) * from_pitch + k / (L / 2) * (L / 2);
        return hn::Combine(d, hn::LoadU(half, source + L / 2 * from_pitch),
                           hn::LoadU(half, source));
      });
      PerfectShuffle<L / 2, false>(d, v);
      PerfectShuffle<L / 2, false>(d, v + L / 2);
    } else {
      LoadScaled<L>(d, in, from_pitch, v);
      TransposeTile(d, v);
    }
  }

  // `load(source, k)` returns vector k of one source. Skipping a scale of 1
  // keeps the copy bit-exact, also where denormals are flushed.
  template <int N, class D, class Load>
  HWY_INLINE void SumAndScale(D d, const From* in, hn::Vec<D>* v,
                              const Load& load) const {
    VISION_OPS_UNROLL for (int k = 0; k < N; ++k) v[k] = load(in, k);
    for (int64_t term = 1; HWY_UNLIKELY(term < sum_count); ++term) {
      in += sum_stride;
      VISION_OPS_UNROLL for (int k = 0; k < N; ++k) v[k] =
          hn::Add(v[k], load(in, k));
    }
    if (scale == 1) return;
    VISION_OPS_UNROLL for (int k = 0; k < N; ++k) v[k] =
        hn::Mul(v[k], hn::Set(d, scale));
  }

  // Loads the vector at `offset`. It may extend past its row, into values that
  // the caller ignores, but never past the last row.
  template <class D>
  HWY_INLINE hn::Vec<D> LoadBounded(D d, int64_t offset) const {
    const int64_t remaining =
        (row_count - 1) * from_pitch + row_length - offset;
    hn::Vec<D> v;
    if (HWY_LIKELY(remaining >= kLanes<D>)) {
      LoadScaled<1>(d, from + offset, 0, &v);
      return v;
    }
    v = LoadVector(d, from + offset, remaining);
    for (int64_t term = 1; term < sum_count; ++term) {
      v = hn::Add(v,
                  LoadVector(d, from + offset + term * sum_stride, remaining));
    }
    return scale == 1 ? v : hn::Mul(v, hn::Set(d, scale));
  }

  HWY_INLINE bool CanStream(const To* out) const {
    return stream && reinterpret_cast<uintptr_t>(out) %
                             (kLanes<FullTag<T>> * sizeof(T)) ==
                         0;
  }

  // Copies each source row to a destination row.
  template <class D>
  void CopyRows(D d) const {
    const MatrixCopier self = *this;
    constexpr int64_t L = kLanes<D>;
    int64_t row = 0;
    // Short rows into a dense destination, while whole vectors stay within the
    // bounds of both buffers.
    if (self.row_length < L && self.to_pitch == self.row_length &&
        self.from_pitch >= self.row_length) {
      for (const int64_t safe_rows =
               self.row_count - CeilDiv(L, self.row_length);
           row < safe_rows; ++row) {
        hn::Vec<D> v;
        self.template LoadScaled<1>(d, self.from + row * self.from_pitch, 0,
                                    &v);
        StoreVector(d, v, self.to + row * self.row_length);
      }
    }
    for (; row < self.row_count; ++row) {
      const int64_t offset = row * self.from_pitch;
      To* out = self.to + row * self.to_pitch;
      const bool use_stream = self.CanStream(out);
      int64_t i = 0;
      for (hn::Vec<D> v; i + L <= self.row_length; i += L) {
        self.template LoadScaled<1>(d, self.from + offset + i, 0, &v);
        StoreOrStream(d, v, out + i, use_stream);
      }
      if (i == self.row_length) continue;
      // The last vector overlaps the previous one. Masked stores can be slow.
      if (hn::Vec<D> v; i > 0) {
        self.template LoadScaled<1>(d, self.from + offset + self.row_length - L,
                                    0, &v);
        StoreVector(d, v, out + self.row_length - L);
        continue;
      }
      // In a dense destination the next row overwrites the excess lanes.
      const int64_t capacity =
          (self.to_pitch == self.row_length ? self.row_count - row : 1) *
          self.row_length;
      StoreBounded(d, self.LoadBounded(d, offset), out, capacity);
    }
  }

  // Element i of each source row goes to row i of the destination.
  void CopyTransposed() {
    constexpr int64_t L = kLanes<FullTag<T>>;
    if (row_count >= L && row_length >= L) return TransposeFullTiles();
    if (!(TryTransposePlanes<2>() || TryTransposePlanes<3>() ||
          TryTransposePlanes<4>() || TryTransposePlanes<8>()))
      TransposePartialTiles();
  }

  // The inner loop runs along the rows of the buffer that has the smaller gap
  // between them.
  void TransposeFullTiles() const {
    const bool along_source = from_pitch - row_length <= to_pitch - row_count;
    const bool large_pitch = (along_source ? row_length : row_count) > 16 &&
                             (along_source ? to_pitch : from_pitch) > 1024;
    large_pitch ? TransposeFullTiles<true>(along_source)
                : TransposeFullTiles<false>(along_source);
  }

  // With `kLargePitch`, the other buffer's rows are many planes of an image.
  // The hardware prefetcher tracks too few streams for them, and they often
  // evict each other, so each cache line is prefetched and then consumed
  // completely.
  template <bool kLargePitch>
  void TransposeFullTiles(bool along_source) const {
    const MatrixCopier self = *this;
    const FullTag<T> d;
    constexpr int64_t L = kLanes<FullTag<T>>,
                      kStep = kLargePitch ? kCacheLineElements<T> : L;
    const int64_t outer_size = along_source ? self.row_count : self.row_length;
    const int64_t inner_size = along_source ? self.row_length : self.row_count;
    for (int64_t outer_start = 0; outer_start < outer_size;
         outer_start += kStep) {
      for (int64_t inner_start = 0; inner_start < inner_size;
           inner_start += L) {
        for (int64_t part = 0; part < kStep && outer_start + part < outer_size;
             part += L) {
          // The last tile along each axis overlaps the previous one.
          const int64_t row =
              std::min(along_source ? outer_start + part : inner_start,
                       self.row_count - L);
          const int64_t i =
              std::min(along_source ? inner_start : outer_start + part,
                       self.row_length - L);
          const From* in = self.from + row * self.from_pitch + i;
          To* out = self.to + i * self.to_pitch + row;
          VISION_OPS_UNROLL for (int k = 0; k < L; ++k) {
            if (!kLargePitch || part > 0) continue;
            along_source
                ? PrefetchElement(
                      out, k * self.to_pitch + 2 * kCacheLineElements<To>)
                : PrefetchElement(
                      in, k * self.from_pitch + 2 * kCacheLineElements<From>);
          }
          hn::Vec<FullTag<T>> v[L];
          self.LoadTransposed(d, in, v);
          const bool use_stream =
              !kLargePitch && self.to_pitch == L && self.CanStream(out);
          VISION_OPS_UNROLL for (int k = 0; k < L; ++k)
              StoreOrStream(d, v[k], out + k * self.to_pitch, use_stream);
        }
      }
    }
  }

  // If the source or the destination interleaves exactly N planes, which would
  // fill little of a tile, copies and returns true.
  template <int N>
  bool TryTransposePlanes() const {
    const FullTag<T> d;
    constexpr int64_t L = kLanes<FullTag<T>>;
    if constexpr (N >= L) {
      return false;
    } else {
      const MatrixCopier self = *this;
      hn::Vec<FullTag<T>> v[N];
      // The last vectors overlap the previous ones.
      if (self.row_count == N && self.to_pitch == N && self.row_length >= L) {
        for (int64_t next = 0; next < self.row_length; next += L) {
          const int64_t i = std::min(next, self.row_length - L);
          self.template LoadScaled<N>(d, self.from + i, self.from_pitch, v);
          ConvertPlanes<N, true>(d, v);
          const bool use_stream = self.CanStream(self.to + i * N);
          if (!self.stream) PrefetchElement(self.to, (i + self.row_length) * N);
          VISION_OPS_UNROLL for (int k = 0; k < N; ++k)
              StoreOrStream(d, v[k], self.to + i * N + k * L, use_stream);
        }
        return true;
      }
      // A padded source may end before its last row's padding.
      const int64_t full_rows = self.row_count - (self.row_length < N);
      if (self.from_pitch != N || self.row_length > N || full_rows < L)
        return false;
      for (int64_t next = 0; next < full_rows; next += L) {
        const int64_t row = std::min(next, full_rows - L);
        self.template LoadScaled<N>(d, self.from + row * N, L, v);
        ConvertPlanes<N, false>(d, v);
        VISION_OPS_UNROLL for (int k = 0; k < N; ++k) {
          if (k < self.row_length)
            StoreVector(d, v[k], self.to + k * self.to_pitch + row);
        }
      }
      if (full_rows < self.row_count) {
        MatrixCopier last = self;
        last.from += full_rows * N;
        last.to += full_rows;
        last.row_count = 1;
        last.CopyStrided(1, self.to_pitch);
      }
      return true;
    }
  }

  // For matrices with fewer rows or columns than a tile.
  HWY_NOINLINE void TransposePartialTiles() const {
    const MatrixCopier self = *this;
    const FullTag<T> d;
    constexpr int64_t L = kLanes<FullTag<T>>;
    int64_t row = 0;
    // Short rows, while whole vectors stay within the source.
    if (self.row_length < L) {
      const int64_t end =
          (self.row_count - 1) * self.from_pitch + self.row_length;
      for (; row + L <= self.row_count &&
             (row + L - 1) * self.from_pitch + L <= end;
           row += L) {
        hn::Vec<FullTag<T>> v[L];
        self.LoadTransposed(d, self.from + row * self.from_pitch, v);
        VISION_OPS_UNROLL for (int k = 0; k < L - 1; ++k) {
          if (k < self.row_length)
            StoreVector(d, v[k], self.to + k * self.to_pitch + row);
        }
      }
    }
    for (; row < self.row_count; row += L) {
      const int64_t height = std::min(L, self.row_count - row);
      for (int64_t i = 0; i < self.row_length; i += L) {
        const int64_t width = std::min(L, self.row_length - i);
        hn::Vec<FullTag<T>> v[L];
        const int64_t offset = row * self.from_pitch + i;
        for (int k = 0; k < L; ++k) {
          v[k] = k < height ? self.LoadBounded(d, offset + k * self.from_pitch)
                            : hn::Zero(d);
        }
        TransposeTile(d, v);
        To* out = self.to + i * self.to_pitch + row;
        for (int k = 0; k < width; ++k, out += self.to_pitch) {
          const int64_t capacity = self.to_pitch == height
                                       ? (self.row_length - i - k) * height
                                       : height;
          StoreBounded(d, v[k], out, capacity);
        }
      }
    }
  }

  // The scalar fallback for arbitrary strides.
  void CopyStrided(int64_t from_step, int64_t to_step) const {
    const MatrixCopier self = *this;
    const hn::CappedTag<T, 1> d;
    for (int64_t row = 0; row < self.row_count; ++row) {
      for (int64_t i = 0; i < self.row_length; ++i) {
        hn::Vec<decltype(d)> v;
        self.template LoadScaled<1>(
            d, self.from + row * self.from_pitch + i * from_step, 0, &v);
        StoreVector(d, v, self.to + row * self.to_pitch + i * to_step);
      }
    }
  }
};

template <class T, class From, class To>
void CopyTyped(const Pixels& from, const Pixels& to, int64_t pixels,
               int64_t channels, const CopyOptions& options) {
  // Rows run along the source's contiguous axis, if it has one.
  const bool along_pixels =
      channels == 1 ||
      (from.channel_stride != 1 && from.pixel_stride == 1 && pixels > 1);
  const int64_t from_step =
      along_pixels ? from.pixel_stride : from.channel_stride;
  const int64_t to_step = along_pixels ? to.pixel_stride : to.channel_stride;
  MatrixCopier<T, From, To> copier{
      static_cast<const From*>(from.data),
      static_cast<To*>(to.data),
      along_pixels ? channels : pixels,
      along_pixels ? pixels : channels,
      along_pixels ? from.channel_stride : from.pixel_stride,
      along_pixels ? to.channel_stride : to.pixel_stride,
      static_cast<T>(options.scale),
      options.sum_count,
      options.sum_stride,
      options.stream};
  if (from_step == 1 && to_step == 1) {
    if (copier.row_length == 0) return;
    if (copier.from_pitch == copier.row_length &&
        copier.to_pitch == copier.row_length)
      copier.row_length *= std::exchange(copier.row_count, 1);
    copier.row_length <= 4 ? copier.CopyRows(QuadTag<T>())
                           : copier.CopyRows(FullTag<T>());
  } else if (from_step == 1 && copier.to_pitch == 1 && copier.row_count > 1) {
    copier.to_pitch = to_step;
    copier.CopyTransposed();
  } else {
    copier.CopyStrided(from_step, to_step);
  }
}

}  // namespace

void CopyPixelsImpl(const Pixels& from, const Pixels& to, int64_t pixels,
                    int64_t channels, const CopyOptions& options) {
  auto* copy = CopyTyped<float, float, float>;
  if (from.dtype == DType::kF64) copy = CopyTyped<double, double, double>;
  if (from.dtype == DType::kU8) copy = CopyTyped<float, uint8_t, float>;
  if (from.dtype == DType::kF16) copy = CopyTyped<float, hwy::float16_t, float>;
  if (from.dtype == DType::kBF16)
    copy = CopyTyped<float, hwy::bfloat16_t, float>;
  if (to.dtype == DType::kF16) copy = CopyTyped<float, float, hwy::float16_t>;
  if (to.dtype == DType::kBF16) copy = CopyTyped<float, float, hwy::bfloat16_t>;
  copy(from, to, pixels, channels, options);
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vision_ops::cpu {

HWY_EXPORT(CopyPixelsImpl);

void CopyPixels(const Pixels& from, const Pixels& to, int64_t pixels,
                int64_t channels, const CopyOptions& options) {
  HWY_DYNAMIC_DISPATCH(CopyPixelsImpl)(from, to, pixels, channels, options);
}

}  // namespace vision_ops::cpu
#endif  // HWY_ONCE
