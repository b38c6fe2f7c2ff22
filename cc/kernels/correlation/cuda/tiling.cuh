// Tiling and shared-memory staging for the correlation kernels.
//
// A tile's pixels lie one displacement step apart, so that within a tile every
// step is 1. Displacements are indexed from the minimum, and a block processes
// one band at a time: some whole rows of them, or part of one row.
#ifndef CC_KERNELS_CORRELATION_CUDA_TILING_CUH_
#define CC_KERNELS_CORRELATION_CUDA_TILING_CUH_

#include <cuda_pipeline.h>

#include <cstdlib>

#include "cc/kernels/correlation/cuda/correlation.cuh"
#include "cc/kernels/correlation/cuda/tile_sizes.cuh"

namespace vision_ops::cuda {

constexpr int kTileRows = 8;
constexpr int kTileColumns = 16;
constexpr int kTilePixels = kTileRows * kTileColumns;
// A thread has this many pixels of a row, and takes displacements in runs.
constexpr int kSpan = 4;
constexpr int kMaxRuns = 9;  // In a band.

struct TileAxis {
  // Tiles `pixels` pixels of `own`.
  TileAxis(const CorrelationAxis& axis, bool own_is_a, int pixels, int side)
      : step(std::abs(axis.step)),
        count(axis.displacements),
        min_offset(own_is_a ? axis.GetDisplacementRange({0, count}).begin
                            : 1 - axis.GetDisplacementRange({0, count}).end),
        reversed((axis.step < 0) == own_is_a),
        phases(std::min(step, pixels)),
        tiles(CeilDiv(CeilDiv(pixels, step), side)),
        side(side),
        pixels(pixels) {}

  int64_t blocks() const { return int64_t{phases.value()} * tiles.value(); }
  // Splits a tile index off `block`, and returns the tile's first pixel.
  __device__ int PopTile(int& block) const {
    const int phase = phases.DivMod(block);
    return phase + tiles.DivMod(block) * side * step;
  }
  // The offset from a pixel of `own` to its partner with index `i`.
  __device__ int GetOffset(int i) const { return min_offset + i * step; }
  // That displacement's index in the volume.
  __device__ int GetVolumeIndex(int i) const {
    return reversed ? count - 1 - i : i;
  }

  int step, count, min_offset;
  bool reversed;
  Divisor phases, tiles;
  int side, pixels;
};

// Whether the tiles are almost empty, as with steps near the image's size.
inline bool IsSparse(const TileAxis& y, const TileAxis& x) {
  const auto get_occupancy = [](const TileAxis& axis) {
    return double(axis.pixels) / axis.blocks() / axis.side;
  };
  return get_occupancy(y) * get_occupancy(x) < 0.1;
}

// Pixels in shared memory, as one plane for each pack of channels. The even
// rows come first. All sizes count packs, and are padded so that a warp's
// accesses fall in different banks.
struct SharedTile {
  SharedTile(int rows, int columns, int planes)
      : rows(rows),
        columns(columns),
        pitch(columns | 1),
        odd_rows(RoundUp(CeilDiv(rows, 2) * pitch, 8) + 4),
        plane(RoundUp(odd_rows + rows / 2 * pitch, 8) + 8 / planes),
        size(plane * planes) {}

  __device__ int GetRowOffset(int row) const {
    return (row >> 1) * pitch + (row & 1) * odd_rows;
  }

  int rows, columns, pitch, odd_rows, plane, size;
};

struct Band {
  // Of at most `limit` runs, each of `run` displacements.
  Band(const TileAxis& y, const TileAxis& x, int run, int limit)
      : runs(Tiling::MakeEven(CeilDiv(x.count, run), limit).size),
        columns(runs * run),
        rows(columns < x.count ? 1
                               : Tiling::MakeEven(y.count, limit / runs).size),
        down(CeilDiv(y.count, rows)),
        across(CeilDiv(x.count, columns)) {}

  // The pixels of `other` that a tile meets in one band.
  SharedTile GetHalo(int planes) const {
    return {kTileRows + rows - 1, kTileColumns + columns - 1, planes};
  }

  int runs, columns, rows;
  Divisor down, across;  // The bands along each axis.
};

// Launches `kernel` with the largest band that shared memory holds, unless
// the problem does not suit tiles.
template <class Params, class T>
bool LaunchTiles(void (*kernel)(Params), const CorrelationOperands<T>& operands,
                 int run, const Device& device) {
  if (!operands.IsPerPixel()) return false;
  // A block has one group, and would use little of each line of the volume.
  if (operands.groups > 1 && operands.volume.channel_stride == 1) return false;
  if (operands.depth > kMaxSide) return false;
  const int max_shared_bytes = GetTileSizes().simt_kilobytes << 10;
  for (int limit = kMaxRuns; limit > 0; --limit) {
    const Params params(operands, run, limit);
    const Grid grid = params.GetGrid();
    if (grid.shared_bytes > max_shared_bytes) continue;
    if (grid.blocks > kMaxBlocks || IsSparse(params.y, params.x)) return false;
    Launch(kernel, grid, params, device);
    return true;
  }
  return false;
}

// Of the run lengths that are compiled, selects the one with the least padding.
template <class Kernels, class T, class Compare>
bool SelectRunLength(const CorrelationOperands<T>& operands, Compare,
                     const Device& device) {
  if constexpr (std::is_same_v<T, double>) {
    return false;
  } else {
    const auto padded = [&](int run) {
      return RoundUp(operands.x.displacements, run);
    };
    if (padded(9) <= std::min(padded(8), padded(7))) {
      return LaunchTiles(Kernels::template Get<T, Compare, 9>(), operands, 9,
                         device);
    }
    if (padded(8) <= padded(7)) {
      return LaunchTiles(Kernels::template Get<T, Compare, 8>(), operands, 8,
                         device);
    }
    return LaunchTiles(Kernels::template Get<T, Compare, 7>(), operands, 7,
                       device);
  }
}

template <class Kernels>
bool TrySimtTiles(const CorrelationPass& pass, const Device& device) {
  bool is_launched;
  WithOperands(pass, [&](const auto& operands, auto compare) {
    is_launched = SelectRunLength<Kernels>(operands, compare, device);
  });
  return is_launched;
}

// The corner of a tile in its image, and the channels that remain from there.
struct TileOrigin {
  int64_t n;
  int y, x;
  int64_t channel;
  int channels;
};

// Starts to fill a tile, with zeros outside the image. `FinishStaging` waits.
template <int kPlanes, class Params, class T>
__device__ void StageTile(const Params& params, const ImageView<T>& image,
                          TileOrigin from, const SharedTile& tile,
                          Pack<T>* packs) {
  constexpr int kPixels = kWarp / kPlanes;
  const int lane = threadIdx.x % kWarp;
  const int plane = lane % kPlanes, column0 = lane / kPlanes;
  const int channels = from.channels - plane * kPackElements<T>;
  const int x0 = from.x + column0 * params.x.step,
            x_step = kPixels * params.x.step;
  const T* corner =
      image.At(from.n, 0, x0, from.channel + plane * kPackElements<T>);
  packs += plane * tile.plane;
#pragma unroll 1
  for (int row = threadIdx.x / kWarp; row < tile.rows;
       row += blockDim.x / kWarp) {
    const int y = from.y + row * params.y.step;
    const int width =
        channels > 0 && IsWithin(y, image.height) ? image.width : 0;
    const T* source = corner + y * image.row_stride;
    Pack<T>* line = packs + tile.GetRowOffset(row);
#pragma unroll 1
    for (int column = column0, x = x0; column < tile.columns;
         column += kPixels, x += x_step) {
      if (!IsWithin(x, width)) {
        line[column] = {};
      } else if (params.operands.packed) {
        __pipeline_memcpy_async(line + column, source, sizeof(Pack<T>));
      } else {
        line[column] = LoadStrided<kPackElements<T>>(
            source, image.channel_stride, channels);
      }
      source += x_step * image.pixel_stride;
    }
  }
}

__device__ inline void FinishStaging() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// Neighbouring lanes hold an even and an odd row of the tile. If the even one
// is a row of displacements ahead they read the same pixels of `other`, which
// shared memory serves at twice the rate.
__device__ inline int StaggerBandRow(int band_row, int band_rows,
                                     int tile_row) {
  const int ahead = band_row + 1 - (tile_row & 1);
  return ahead == band_rows ? 0 : ahead;
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_CORRELATION_CUDA_TILING_CUH_
