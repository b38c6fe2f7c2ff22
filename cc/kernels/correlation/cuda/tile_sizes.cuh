// The tile sizes of the correlation kernels, by GPU architecture.
#ifndef CC_KERNELS_CORRELATION_CUDA_TILE_SIZES_CUH_
#define CC_KERNELS_CORRELATION_CUDA_TILE_SIZES_CUH_

namespace vision_ops::cuda {

// A block of a tensor-core correlation kernel. Each warp has 32 pixels: 4 x 8,
// or 1 x 32 if the displacements form a single row.
struct MmaTileSize {
  int warps_down, warps_across;
  // The target size of one pipeline stage, which holds at least one row.
  int stage_kilobytes;
};

struct MmaTileSizes {
  MmaTileSize narrow;      // Up to 64 channels.
  MmaTileSize wide;        // More.
  MmaTileSize single_row;  // Stereo.
};

struct TileSizes {
  // The shared memory that a block should stay within.
  int simt_kilobytes, mma_kilobytes;
  MmaTileSizes forward, backward;
};

// For the current device.
const TileSizes& GetTileSizes();

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_CORRELATION_CUDA_TILE_SIZES_CUH_
