// Shared by the kernels of `correlation_lookup`.
//
// Interpolation happens in a table, not in the features. For each level and
// pixel of `a` it holds the dot products with the level's pixels under the
// window, row by row, or in the backward pass the gradients of those. It
// leaves out the factor 1/sqrt(C). Entries outside the level are never read.
#ifndef CC_KERNELS_LOOKUP_CUDA_LOOKUP_CUH_
#define CC_KERNELS_LOOKUP_CUDA_LOOKUP_CUH_

#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"
#include "cc/kernels/lookup/lookup.h"

namespace vision_ops::cuda {

// The pixels of a level, in packs of channels. `E` is the accumulator type, or
// on tensor cores the features' half type.
template <class E>
struct Level {
  __device__ Pack<E>* At(int64_t n, int y, int x, int64_t pack = 0) const {
    return data + n * batch_stride + (int64_t{y} * width + x) * pixel_stride +
           pack * pack_stride;
  }

  Pack<E>* data;
  int height, width;
  int64_t batch_stride, pixel_stride, pack_stride;
  // A mean of halves is stored as two halves: its rounded value, and this many
  // packs later the residual. It is 0 if there are no residuals.
  int64_t residual_offset = 0;
};

template <class E>
struct Pyramid {
  Level<E> levels[kMaxLevels];
};

// What `value` loses when it is rounded to `rounded`.
template <class E>
__device__ E GetResidual(float value, E rounded) {
  return E(isfinite(value) ? value - float(rounded) : 0);
}

// The level's pixel under the table's first entry, and the fractions.
template <class S>
struct Window {
  int top, left;
  S down, across;
  bool finite;
  bool
      overlaps_level;  // Whether it is finite and has entries inside the level.
};

// No window has an entry for this row.
constexpr int kNoRow = -kMaxSide;
// The top of a window that has no entry for any row.
constexpr int kNoTop = -1024;

// Where a window lies in its level, and its entries in the table.
struct alignas(16) WindowEntries {
  int top, left;
  int64_t offset;
};

template <class S>
struct DotProductTable {
  DotProductTable(const Lookup& problem, const Device& device)
      : coords(Image(problem.GetSizeWithChannels(2), problem.layout,
                     problem.coords)),
        levels(problem.levels),
        b_height(problem.b_size.height),
        b_width(problem.b_size.width),
        stereo(problem.stereo),
        rows(stereo ? 2 : problem.GetWindowSize() + 1),
        columns(problem.GetWindowSize() + 1),
        pixels(problem.a_size.height * problem.a_size.width),
        points(problem.a_size.batch * pixels.value()),
        channels(problem.a_size.channels),
        packs(CeilDiv(problem.a_size.channels, kPackElements<S>)),
        scale(1 / std::sqrt(problem.a_size.channels)),
        data(AllocateScratch<S>(levels * points * area(), device)) {}

  constexpr int area() const { return rows * columns; }
  constexpr int height(int level) const {
    return stereo ? b_height : b_height >> level;
  }
  constexpr int width(int level) const { return b_width >> level; }
  // From coordinates to positions in a level.
  constexpr S x_scale(int level) const {
    return S(1 << (kMaxLevels - level)) * (S{1} / (1 << kMaxLevels));
  }
  constexpr S y_scale(int level) const { return stereo ? 1 : x_scale(level); }

  __device__ S* At(int level, int64_t n, int64_t pixel) const {
    return data + (level * points + n * pixels.value() + pixel) * area();
  }

  __device__ Window<S> GetWindow(int level, int64_t n, int64_t pixel) const {
    const S* position = coords.At(n, pixel);
    const S x = position[0], y = position[coords.channel_stride];
    const Position<S> down = SplitPosition(1 - rows / 2, y * y_scale(level));
    const Position<S> across =
        SplitPosition(1 - columns / 2, x * x_scale(level));
    const bool finite = isfinite(x) && isfinite(y);
    return {down.pixel,
            across.pixel,
            down.fraction,
            across.fraction,
            finite,
            finite && Range{1 - rows, height(level)}.contains(down.pixel) &&
                Range{1 - columns, width(level)}.contains(across.pixel)};
  }

  __device__ WindowEntries GetEntries(int level, int64_t n, int64_t pixel,
                                      bool exists) const {
    const Window<S> window = GetWindow(level, n, pixel);
    exists &= window.overlaps_level;
    return {exists ? window.top : kNoTop, exists ? window.left : 0,
            At(level, n, pixel) - data};
  }

  // A window's entry for the level's pixel (y, x), which it may not have.
  __device__ S Load(const WindowEntries& window, int y, int x) const {
    return LoadOrZero<1>(GetAddress(window, y, x), Contains(window, y, x))[0];
  }
  __device__ void Store(const WindowEntries& window, int y, int x,
                        S value) const {
    if (Contains(window, y, x)) *GetAddress(window, y, x) = value;
  }
  constexpr bool Contains(const WindowEntries& window, int y, int x) const {
    return IsWithin(y - window.top, rows) & IsWithin(x - window.left, columns);
  }
  constexpr S* GetAddress(const WindowEntries& window, int y, int x) const {
    return data + window.offset +
           (unsigned(y - window.top) * columns + x - window.left);
  }

  ImageView<S> coords;
  int levels, b_height, b_width;
  bool stereo;
  int rows, columns;
  Divisor64 pixels;  // Of one image of `a`.
  int64_t points;    // The pixels of all images.
  int64_t channels;
  int64_t packs;  // Of the accumulator type, in a pixel.
  S scale;
  S* data;
};

// `a` or `b` with each pixel's packs together, or else each pack's pixels.
template <class E>
Level<E> StageFeatures(const Tensor& features, Layout layout, bool interleaved,
                       const Device&);
template <class E>
Pyramid<E> BuildPyramid(const Lookup&, bool interleaved, const Device&);

// Fill the table with dot products.
template <class S>
void ComputeDotProducts(const Lookup&, const DotProductTable<S>&,
                        const Device&);
template <class T>
void ComputeDotProductsOnTensorCores(const Lookup&,
                                     const DotProductTable<float>&,
                                     const Device&);

// The gradient of `a` or `b`, from a table of gradients.
template <class S>
void ComputeGradientOfA(const Lookup&, const DotProductTable<S>&,
                        const Tensor& result, const Device&);
template <class S>
void ComputeGradientOfB(const Lookup&, const DotProductTable<S>&,
                        const Tensor& result, const Device&);

// Calls `body` with a value of the type, which must be E or accumulate in E.
template <class E, class Body>
void WithTypeIn(DType dtype, const Body& body) {
  WithType(dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (std::is_same_v<T, E> ||
                  std::is_same_v<AccumulatorType<T>, E>) {
      body(element);
    }
  });
}

// Calls `body` with values of the features' type and of the type that the
// kernels read, which is a half type only on tensor cores.
template <class S, class Body>
void WithElementTypes(DType dtype, const Body& body) {
  WithTypeIn<S>(dtype, [&](auto feature) {
    if constexpr (sizeof(feature) == 2) {
      if (HasTensorCores()) return body(feature, feature);
    }
    body(feature, S{});
  });
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_LOOKUP_CUDA_LOOKUP_CUH_
