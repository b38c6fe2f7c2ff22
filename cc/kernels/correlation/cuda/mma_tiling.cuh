// Tiling, staging and dispatch for the tensor-core correlation kernels.
//
// A warp has four strips of 8 pixels of `own`. It meets each row of `other` in
// segments of 16 pixels, and a strip times a segment is one matrix product, of
// which the cost volume holds a band of diagonals. A block streams the rows of
// `other` that its tile meets through a ring of stages in shared memory.
//
// As in tiling.cuh, rows and columns count displacement steps, and
// the pixel of `other` at the minimum displacement has its partner's indices.
#ifndef CC_KERNELS_CORRELATION_CUDA_MMA_TILING_CUH_
#define CC_KERNELS_CORRELATION_CUDA_MMA_TILING_CUH_

#include "cc/kernels/common/cuda/ptx.cuh"
#include "cc/kernels/correlation/cuda/tiling.cuh"

namespace vision_ops::cuda {

constexpr int kStrips = 4;
constexpr int kStripPixels = 8;
constexpr int kSegmentPixels = 16;
constexpr int kStages = 3;
constexpr int kMaxMmaThreads = 8 * kWarp;
constexpr int kPackSize = 8;  // 16-bit elements.

// A staged pixel takes an odd number of packs, so that the 8 rows of a matrix
// fall in different banks.
template <int kChannels>
constexpr int kPixelPitch = kChannels / kPackSize + 1;

struct MmaTiling {
  template <class T>
  MmaTiling(const CorrelationOperands<T>& operands, const ImageView<T>& tiled,
            MmaTileSize size)
      : strip_rows(operands.y.displacements > 1),
        strip_columns(strip_rows ? 0 : kStripPixels),
        warp_rows(1 + (kStrips - 1) * strip_rows),
        warp_columns(kStrips * kStripPixels / warp_rows),
        warps_down(
            CountWarps(operands.y, tiled.height, warp_rows, size.warps_down)),
        warps_across(CountWarps(operands.x, tiled.width, warp_columns,
                                size.warps_across)),
        y(operands.y, operands.own_is_a, tiled.height,
          warps_down.value() * warp_rows),
        x(operands.x, operands.own_is_a, tiled.width,
          warps_across.value() * warp_columns),
        segments(CeilDiv(warp_columns + x.count - 1, kSegmentPixels)),
        columns(x.side),
        halo_columns(x.side - warp_columns + segments * kSegmentPixels) {}

  int GetWarpCount() const { return warps_down.value() * warps_across.value(); }

  // From one strip of a warp to the next.
  int strip_rows, strip_columns;
  int warp_rows, warp_columns;
  Divisor warps_down, warps_across;
  TileAxis y, x;
  int segments;          // That a warp meets in a row.
  Divisor columns;       // Of a tile.
  Divisor halo_columns;  // Of `other`, in whole segments.

 private:
  static int CountWarps(const CorrelationAxis& axis, int pixels, int per_warp,
                        int max_warps) {
    const int64_t steps = CeilDiv(pixels, std::abs(axis.step));
    return Tiling::MakeEven(CeilDiv(steps, per_warp), max_warps).size;
  }
};

// Pixels one step apart in an image, which may lie partly outside of it.
struct PixelBox {
  int n, top, left, channel;
  int rows;
  const Divisor& columns;
  int used_columns;
};

// Calls `visit(global, shared, is_inside)` for each pack of the box's rows that
// are inside the image. `shared` holds the box row by row.
template <int kChannels, class T, class Visit>
__device__ void ForEachPack(const MmaTiling& tiling, const ImageView<T>& image,
                            int64_t channels, const PixelBox& box,
                            Pack<T>* shared, const Visit& visit) {
  constexpr int kPacks = kChannels / kPackSize, kLanes = std::min(kPacks, 8);
  const int lane = threadIdx.x % kLanes;
  const int first_channel = box.channel + lane * kPackSize;
  const int remaining_channels = channels - first_channel;
  T* origin = image.data + box.n * image.batch_stride + first_channel;
#pragma unroll 1
  for (int pixel = threadIdx.x / kLanes; pixel < box.rows * box.columns.value();
       pixel += blockDim.x / kLanes) {
    int row = pixel;
    const int column = box.columns.DivMod(row);
    const int y = box.top + row * tiling.y.step;
    const int x = box.left + column * tiling.x.step;
    if (!IsWithin(y, image.height)) continue;
    const bool is_inside =
        column < box.used_columns && IsWithin(x, image.width);
    auto* global = reinterpret_cast<Pack<T>*>(
        origin + (int64_t{y} * image.width + x) * int(image.pixel_stride));
#pragma unroll
    for (int i = 0; i < kPacks; i += kLanes) {
      visit(global + i, shared + pixel * kPixelPitch<kChannels> + lane + i,
            is_inside && i * kPackSize < remaining_channels);
    }
  }
}

// Starts to copy a box to shared memory. Rows outside the image are left as
// they are, and all else that is outside becomes 0.
template <int kChannels, class T>
__device__ void StagePixels(const MmaTiling& tiling, const ImageView<T>& image,
                            int64_t channels, const PixelBox& box,
                            Pack<T>* target) {
  ForEachPack<kChannels>(tiling, image, channels, box, target,
                         [](Pack<T>* global, Pack<T>* shared, bool is_inside) {
                           CopyAsync(shared, global, is_inside);
                         });
}

// Calls `compute(index, buffer)` for each index below `count`, after the copies
// that `load(index, buffer)` started have arrived. `start()` is called
// first, when those started before this call have.
template <class Load, class Start, class Compute>
__device__ void RunPipeline(int count, const Load& load, const Start& start,
                            const Compute& compute) {
#pragma unroll 1
  for (int index = 0; index < kStages - 1; ++index) {
    if (index < count) load(index, index);
    __pipeline_commit();
  }
  start();
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    __pipeline_wait_prior(kStages - 2);
    __syncthreads();
    const int next = index + kStages - 1;
    if (next < count) load(next, next % kStages);
    __pipeline_commit();
    compute(index, index % kStages);
  }
  __syncthreads();
}

// A pixel's entries in the volume have any alignment. In shared memory they get
// a pitch that equals their stride modulo a pack, so that they move in aligned
// packs and their addresses stay linear.
inline int GetCongruentPitch(int min_pitch, int64_t stride) {
  return min_pitch + ((stride - min_pitch) & (kPackSize - 1));
}

// The same, for pixels whose diagonals a warp accesses at once. Those fall in
// different banks if they are an odd number of packs apart.
inline int GetPixelPitch(int min_pitch, int64_t stride, bool is_reversed) {
  const int pitch = GetCongruentPitch(min_pitch, stride);
  const int diagonal_pitch = pitch + (is_reversed ? 1 : -1);
  return pitch + ((diagonal_pitch + 4) & kPackSize ? 0 : kPackSize);
}

// Launches the kernel that `Params` gives, with the table's tile or else the
// largest smaller one that fits shared memory.
template <class Params, class T>
bool LaunchMmaKernel(const CorrelationOperands<T>& operands,
                     const MmaTileSizes& sizes, const Device& device) {
  MmaTileSize size = operands.y.displacements == 1 ? sizes.single_row
                     : operands.depth <= 64        ? sizes.narrow
                                                   : sizes.wide;
  const int max_shared_bytes = GetTileSizes().mma_kilobytes << 10;
  for (; size.warps_across > 0;
       (size.warps_down > 1 ? size.warps_down : size.warps_across) /= 2) {
    const Params params(operands, size, max_shared_bytes);
    const Grid grid = params.GetGrid();
    if (grid.shared_bytes > max_shared_bytes) continue;
    if (grid.blocks > kMaxBlocks ||
        IsSparse(params.tiling.y, params.tiling.x)) {
      return false;
    }
    Launch(Params::GetKernel(), grid, params, device);
    return true;
  }
  return false;
}

// Calls `launch(operands)` if tensor cores suit the pass, and gives its result.
template <class LaunchKernel>
bool TryTensorCores(const CorrelationPass& pass, const LaunchKernel& launch) {
  // Larger problems do not fit shared memory, and could overflow its sizes.
  constexpr int kMaxDisplacements = 1024;
  bool is_launched = false;
  WithHalfType(pass.result.dtype, [&](auto element) {
    const CorrelationOperands<decltype(element)> operands(pass);
    is_launched = pass.problem.multiply && operands.IsPerPixel() &&
                  operands.packed && operands.groups == 1 &&
                  operands.displacement_stride == 1 &&
                  operands.depth <= kMaxSide &&
                  std::max(operands.y.displacements,
                           operands.x.displacements) <= kMaxDisplacements &&
                  reinterpret_cast<intptr_t>(operands.volume.data) % 16 == 0 &&
                  HasTensorCores() && launch(operands);
  });
  return is_launched;
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_CORRELATION_CUDA_MMA_TILING_CUH_
