// The features of `correlation_lookup` in the form that its kernels read.
#include "cc/kernels/lookup/cuda/lookup.cuh"

namespace vision_ops::cuda {
namespace {

// Allocates a level, and assigns each of its packs to a thread.
template <class E>
struct LevelWriter {
  LevelWriter(const ImageSize& size, bool interleaved, bool packs_first,
              bool has_residuals, const Device& device)
      : packs(CeilDiv(size.channels, kPackElements<E>)),
        columns(size.width),
        rows(size.height),
        packs_first(packs_first) {
    const int64_t pixels = size.height * size.width;
    count = size.batch * pixels * packs.value();
    level = {AllocateScratch<Pack<E>>(count << has_residuals, device),
             int(size.height),
             int(size.width),
             pixels * packs.value(),
             interleaved ? packs.value() : 1,
             interleaved ? 1 : pixels,
             has_residuals ? count : 0};
  }

  // Calls `write(n, y, x, pack, target)` for each pack.
  template <class Write>
  __device__ void Fill(const Write& write) const {
    ForEach(count, [&](int64_t n) {
      int64_t pack = packs_first ? packs.DivMod(n) : 0;
      const int x = columns.DivMod(n), y = rows.DivMod(n);
      if (!packs_first) pack = packs.DivMod(n);
      write(n, y, x, pack, level.At(n, y, x, pack));
    });
  }

  Divisor64 packs, columns, rows;
  bool packs_first;  // As in the source, so that reads are adjacent.
  int64_t count;
  Level<E> level;
};

template <class T, class E>
struct StageParams {
  ImageView<T> source;
  int64_t channels;
  bool is_packed;
  LevelWriter<E> target;
};

template <class T, class E>
__global__ void LookupStageKernel(
    const __grid_constant__ StageParams<T, E> params) {
  constexpr int kSize = kPackElements<E>;
  params.target.Fill([&](int64_t n, int y, int x, int64_t pack,
                         Pack<E>* target) {
    const T* source = params.source.At(n, y, x, pack * kSize);
    const auto values =
        params.is_packed
            ? LoadOrZero<kSize>(source, true)
            : LoadStrided<kSize>(
                  source, params.source.channel_stride,
                  std::min<int64_t>(params.channels - pack * kSize, +kSize));
    Pack<E> converted;
#pragma unroll
    for (int c = 0; c < kSize; ++c) converted.at[c] = E(values[c]);
    *target = converted;
  });
}

template <class E>
struct DownsampleParams {
  Level<E> source;
  int rows;  // Of a block. In stereo its one row counts twice.
  LevelWriter<E> target;
};

template <class E>
__global__ void LookupDownsampleKernel(
    const __grid_constant__ DownsampleParams<E> params) {
  constexpr int kSize = kPackElements<E>;
  constexpr bool kHasResiduals = sizeof(E) == 2;
  const int64_t source_offset = params.source.residual_offset;
  params.target.Fill([&](int64_t n, int y, int x, int64_t pack,
                         Pack<E>* target) {
    AccumulatorType<E> sums[kSize] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pack<E>* source = params.source.At(
          n, y * params.rows + i / 2 * (params.rows - 1), 2 * x + i % 2, pack);
      AddScaled(AccumulatorType<E>{0.25}, LoadOrZero<kSize>(source->at, true),
                sums);
      if constexpr (kHasResiduals) {
        AddScaled(
            0.25f,
            LoadOrZero<kSize>(source[source_offset].at, source_offset != 0),
            sums);
      }
    }
    Pack<E> means, residuals;
#pragma unroll
    for (int c = 0; c < kSize; ++c) {
      means.at[c] = E(sums[c]);
      if (kHasResiduals) residuals.at[c] = GetResidual(sums[c], means.at[c]);
    }
    *target = means;
    if (kHasResiduals) target[params.target.level.residual_offset] = residuals;
  });
}

}  // namespace

template <class E>
Level<E> StageFeatures(const Tensor& features, Layout layout, bool interleaved,
                       const Device& device) {
  const Image image(features, layout);
  if (interleaved && SizeOf(features.dtype) == sizeof(E) && IsPacked(image)) {
    return {static_cast<Pack<E>*>(features.data),
            int(image.height),
            int(image.width),
            image.batch_stride / kPackElements<E>,
            image.channels / kPackElements<E>,
            1};
  }
  const LevelWriter<E> target(image, interleaved, image.interleaved(), false,
                              device);
  WithTypeIn<E>(features.dtype, [&](auto element) {
    using T = decltype(element);
    Launch(LookupStageKernel<T, E>, MakeGrid(target.count),
           {ImageView<T>(image), image.channels, IsPacked(image), target},
           device);
  });
  return target.level;
}

template <class E>
Pyramid<E> BuildPyramid(const Lookup& problem, bool interleaved,
                        const Device& device) {
  Pyramid<E> pyramid{
      {StageFeatures<E>(problem.b, problem.layout, interleaved, device)}};
  for (int level = 1; level < problem.levels; ++level) {
    const LevelWriter<E> target(problem.GetLevelSize(level), interleaved,
                                interleaved, sizeof(E) == 2, device);
    Launch(LookupDownsampleKernel<E>, MakeGrid(target.count),
           {pyramid.levels[level - 1], problem.stereo ? 1 : 2, target}, device);
    pyramid.levels[level] = target.level;
  }
  return pyramid;
}

#define INSTANTIATE(E)                                                         \
  template Level<E> StageFeatures(const Tensor&, Layout, bool, const Device&); \
  template Pyramid<E> BuildPyramid(const Lookup&, bool, const Device&)
INSTANTIATE(__half);
INSTANTIATE(__nv_bfloat16);
INSTANTIATE(float);
INSTANTIATE(double);

}  // namespace vision_ops::cuda
