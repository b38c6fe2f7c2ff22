// The gradients of `a` and `b` in `correlation_lookup`, both as gathers. A warp
// owns a slice of the channels of a group of pixels of one, and adds the pixels
// of the other that meet them.
#include "cc/kernels/common/cuda/cell_sort.cuh"
#include "cc/kernels/lookup/cuda/accumulators.cuh"
#include "cc/kernels/lookup/cuda/groups.cuh"

namespace vision_ops::cuda {
namespace {

// A warp's shared memory.
template <class Accumulator>
struct WarpStorage {
  WindowEntries members[Accumulator::kGroupSize];
  typename Accumulator::Source sources[kWarp];
};

template <class T>
struct ResultWriter {
  ResultWriter(const Tensor& tensor, Layout layout, AccumulatorType<T> scale)
      : image(Image(tensor, layout)),
        scale(scale),
        channels(GetImageSize(tensor, layout).channels),
        packed(IsPacked(Image(tensor, layout))) {}

  static constexpr int kSize = kPackElements<AccumulatorType<T>>;

  __device__ void Store(int64_t n, int y, int x, int64_t pack,
                        const AccumulatorType<T> (&sums)[kSize]) const {
    Pack<T, kSize> values;
#pragma unroll
    for (int c = 0; c < kSize; ++c) values.at[c] = T(sums[c] * scale);
    T* first = image.At(n, y, x, pack * kSize);
    if (packed) {
      return StorePack(first, values);
    }
#pragma unroll
    for (int c = 0; c < kSize; ++c) {
      if (pack * kSize + c < channels)
        first[c * image.channel_stride] = values.at[c];
    }
  }

  ImageView<T> image;
  AccumulatorType<T> scale;
  int64_t channels;
  bool packed;
};

template <class T, class E>
struct GradientOfAParams {
  DotProductTable<AccumulatorType<T>> table;
  Groups groups;
  Divisor64 slices;
  Pyramid<E> b;
  ResultWriter<T> result;
};

template <class T, class E>
__global__ void __launch_bounds__(kBlockThreads) LookupGradientOfAKernel(
    const __grid_constant__ GradientOfAParams<T, E> params) {
  using S = AccumulatorType<T>;
  using Accumulator = AccumulatorFor<E>;
  const DotProductTable<S>& table = params.table;
  auto& storage = GetWarpStorage<WarpStorage<Accumulator>>();
  ForEachWarp(params.groups.count * params.slices.value(), [&](int64_t index) {
    Accumulator sums(storage.sources, params.slices.DivMod(index),
                     table.channels);
    const Group group = params.groups.At(index);
    for (int level = 0; level < table.levels; ++level) {
      const Level<E>& b = params.b.levels[level];
      GroupWindows<S, Accumulator::kGroupSize> windows(table, group, level,
                                                       storage.members);
      for (Cluster cluster; windows.Next(cluster);) {
        for (int done = 0; done < cluster.size; done += kWarp) {
          const Cluster::Pixel pixel = cluster.GetPixel(done + GetLane());
          sums.Add(std::min(cluster.size - done, +kWarp),
                   b.At(group.n, pixel.y, pixel.x), b.residual_offset,
                   [&](int i) {
                     return table.Load(windows.GetWindow(cluster, i), pixel.y,
                                       pixel.x);
                   });
        }
      }
    }
    sums.ForEachPack([&](int i, int64_t pack, const auto& values) {
      if (pack < table.packs && group.y(i) < table.coords.height &&
          group.x(i) < table.coords.width) {
        params.result.Store(group.n, group.y(i), group.x(i), pack, values);
      }
    });
  });
}

// The gradients of the levels. Many more windows lie over a coarse pixel than
// over a fine one, so several warps share it and each writes a part of its sum.
template <class S>
struct LevelGradientParams {
  struct Sums {
    Groups groups;
    int part_bits;
    int64_t first_warp, first_cell;
    Level<S> parts;  // Its images are the batch's, once for each part.
  };

  // A window's cell is its last entry.
  constexpr int64_t GetCell(int level, int64_t n, int y, int x) const {
    return levels[level].first_cell +
           (n * (table.height(level) + table.rows - 1) + y) *
               (table.width(level) + table.columns - 1) +
           x;
  }

  DotProductTable<S> table;
  Divisor64 points, slices;
  Sums levels[kMaxLevels];
  int64_t warps, cell_count;
  uint64_t* keys;
  SortedCells cells;
};

template <class S>
__global__ void LookupWriteKeysKernel(
    const __grid_constant__ LevelGradientParams<S> params) {
  const DotProductTable<S>& table = params.table;
  ForEach(table.levels * table.points, [&](int64_t index) {
    int64_t level = index, n = params.points.DivMod(level);
    const int64_t pixel = table.pixels.DivMod(n);
    const Window<S> window = table.GetWindow(level, n, pixel);
    params.keys[index] =
        window.overlaps_level
            ? params.GetCell(level, n, window.top + table.rows - 1,
                             window.left + table.columns - 1)
            : params.cell_count;
  });
}

template <class E>
struct GradientOfBParams : LevelGradientParams<AccumulatorType<E>> {
  Level<E> a;
};

template <class E>
__global__ void __launch_bounds__(kBlockThreads) LookupGradientOfBKernel(
    const __grid_constant__ GradientOfBParams<E> params) {
  using S = AccumulatorType<E>;
  using Accumulator = AccumulatorFor<E>;
  constexpr int kGroup = Accumulator::kGroupSize;
  const DotProductTable<S>& table = params.table;
  auto& storage = GetWarpStorage<WarpStorage<Accumulator>>();
  ForEachWarp(params.warps, [&](int64_t index) {
    int level = 0;
    while (index < params.levels[level].first_warp) ++level;
    const auto& own = params.levels[level];
    index -= own.first_warp;
    Accumulator sums(storage.sources, params.slices.DivMod(index),
                     table.channels);
    const int part = index & ((1 << own.part_bits) - 1);
    const Group group = own.groups.At(index >> own.part_bits);
    const int bottom = std::min(group.y(kGroup - 1) + 1, own.parts.height);
    const int right = std::min(group.x(kGroup - 1) + 1, own.parts.width);

    // Iterates over the rows of cells, and assigns this part's windows to the
    // lanes.
    int row = group.top;
    for (Range pending;;) {
      int count = 0;
      int64_t sorted_index = 0;
      while (count < kWarp) {
        if (pending.empty()) {
          if (row == bottom + table.rows - 1) break;
          const int64_t* starts =
              params.cells.starts + params.GetCell(level, group.n, row++, 0);
          const int64_t begin = starts[group.left];
          const int64_t size = starts[right + table.columns - 1] - begin;
          pending = Range{size * part >> own.part_bits,
                          size * (part + 1) >> own.part_bits} +
                    begin;
        }
        const int batch_size = std::min<int64_t>(pending.size(), kWarp - count);
        if (IsWithin(GetLane() - count, batch_size))
          sorted_index = pending.begin + GetLane() - count;
        count += batch_size, pending.begin += batch_size;
      }
      if (count == 0) break;
      // Lanes without a window read the image's first one, and weigh it by 0.
      const bool exists = GetLane() < count;
      const int64_t point =
          exists ? params.cells.points[sorted_index] - level * table.points
                 : group.n * table.pixels.value();
      const int64_t pixel = point - group.n * table.pixels.value();
      const WindowEntries window =
          table.GetEntries(level, group.n, pixel, exists);
      sums.Add(
          count, params.a.data + point * params.a.pixel_stride, 0,
          [&](int i) { return table.Load(window, group.y(i), group.x(i)); });
    }
    sums.ForEachPack([&](int i, int64_t pack, const auto& values) {
      if (pack >= table.packs || group.y(i) >= bottom || group.x(i) >= right) {
        return;
      }
      Pack<S> result;
#pragma unroll
      for (int c = 0; c < kPackElements<S>; ++c) result.at[c] = values[c];
      *own.parts.At((group.n << own.part_bits) + part, group.y(i), group.x(i),
                    pack) = result;
    });
  });
}

template <class T>
struct UnpoolParams {
  LevelGradientParams<AccumulatorType<T>> sums;
  Divisor64 packs, columns, rows;
  int64_t count;
  ResultWriter<T> result;
};

// The transpose of building the pyramid.
template <class T>
__global__ void LookupUnpoolKernel(
    const __grid_constant__ UnpoolParams<T> params) {
  using S = AccumulatorType<T>;
  const DotProductTable<S>& table = params.sums.table;
  ForEach(params.count, [&](int64_t n) {
    const int64_t pack = params.packs.DivMod(n);
    const int x = params.columns.DivMod(n), y = params.rows.DivMod(n);
    S sums[kPackElements<S>] = {};
    for (int level = 0; level < table.levels; ++level) {
      const auto& own = params.sums.levels[level];
      const int row = table.stereo ? y : y >> level, column = x >> level;
      if (row >= own.parts.height || column >= own.parts.width) break;
      for (int part = 0; part < 1 << own.part_bits; ++part) {
        AddScaled(table.x_scale(level) * table.y_scale(level),
                  Pack<S>(*own.parts.At((n << own.part_bits) + part, row,
                                        column, pack)),
                  sums);
      }
    }
    params.result.Store(n, y, x, pack, sums);
  });
}

// Computes the parts of the levels' gradients.
template <class E, class S>
LevelGradientParams<S> ComputeLevelGradients(const Lookup& problem,
                                             const DotProductTable<S>& table,
                                             const Device& device) {
  using Accumulator = AccumulatorFor<E>;
  LevelGradientParams<S> params{
      table, Divisor64(table.points),
      Divisor64(CeilDiv(table.channels, Accumulator::kSliceChannels))};
  // The coarse levels come first, since their warps take the longest.
  for (int level = table.levels - 1; level >= 0; --level) {
    const ImageSize size = problem.GetLevelSize(level);
    const int part_bits = problem.stereo ? 0 : std::min(level, 4);
    const int64_t packs = size.height * size.width * table.packs;
    auto& own = params.levels[level] = {
        Groups(size, Accumulator::kGroupSize, problem.stereo),
        part_bits,
        params.warps,
        params.cell_count,
        {AllocateScratch<Pack<S>>(size.batch * packs << part_bits, device),
         int(size.height), int(size.width), packs, table.packs, 1}};
    params.warps += own.groups.count * params.slices.value() << part_bits;
    params.cell_count = params.GetCell(level, size.batch, 0, 0);
  }
  const int64_t windows = table.levels * table.points;
  params.keys = AllocateScratch<uint64_t>(windows, device);
  Launch(LookupWriteKeysKernel<S>, MakeGrid(windows), params, device);
  params.cells = SortIntoCells(params.keys, windows, params.cell_count, device);
  Launch(LookupGradientOfBKernel<E>,
         MakeWarpGrid(params.warps, sizeof(WarpStorage<Accumulator>)),
         {params, StageFeatures<E>(problem.a, problem.layout, true, device)},
         device);
  return params;
}

}  // namespace

template <class S>
void ComputeGradientOfA(const Lookup& problem, const DotProductTable<S>& table,
                        const Tensor& result, const Device& device) {
  WithElementTypes<S>(result.dtype, [&](auto feature, auto element) {
    using T = decltype(feature);
    using E = decltype(element);
    using Accumulator = AccumulatorFor<E>;
    const GradientOfAParams<T, E> params{
        table,
        Groups(problem.a_size, Accumulator::kGroupSize, problem.stereo),
        Divisor64(CeilDiv(table.channels, Accumulator::kSliceChannels)),
        BuildPyramid<E>(problem, true, device),
        {result, problem.layout, table.scale}};
    Launch(LookupGradientOfAKernel<T, E>,
           MakeWarpGrid(params.groups.count * params.slices.value(),
                        sizeof(WarpStorage<Accumulator>)),
           params, device);
  });
}

template <class S>
void ComputeGradientOfB(const Lookup& problem, const DotProductTable<S>& table,
                        const Tensor& result, const Device& device) {
  WithElementTypes<S>(result.dtype, [&](auto feature, auto element) {
    const ImageSize& size = problem.b_size;
    const int64_t count = size.batch * size.height * size.width * table.packs;
    Launch(LookupUnpoolKernel<decltype(feature)>, MakeGrid(count),
           {ComputeLevelGradients<decltype(element)>(problem, table, device),
            Divisor64(table.packs),
            Divisor64(size.width),
            Divisor64(size.height),
            count,
            {result, problem.layout, table.scale}},
           device);
  });
}

template void ComputeGradientOfA(const Lookup&, const DotProductTable<float>&,
                                 const Tensor&, const Device&);
template void ComputeGradientOfA(const Lookup&, const DotProductTable<double>&,
                                 const Tensor&, const Device&);
template void ComputeGradientOfB(const Lookup&, const DotProductTable<float>&,
                                 const Tensor&, const Device&);
template void ComputeGradientOfB(const Lookup&, const DotProductTable<double>&,
                                 const Tensor&, const Device&);

}  // namespace vision_ops::cuda
