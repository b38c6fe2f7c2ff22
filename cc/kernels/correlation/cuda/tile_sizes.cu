#include "cc/kernels/common/cuda/launch.cuh"
#include "cc/kernels/correlation/cuda/tile_sizes.cuh"

namespace vision_ops::cuda {
namespace {

struct TableRow {
  // Architectures are told apart by the shared memory that a block can have.
  int min_shared_kilobytes;
  TileSizes tiles;
};

// The first row's tensor-core tiles are from a sweep on an H200. The others
// follow from each architecture's shared memory.
constexpr TableRow kTileSizes[] = {
    // Hopper and data-centre Blackwell.
    {227,
     {112,
      200,
      {{2, 2, 32}, {2, 2, 8}, {1, 8, 8}},
      {{1, 4, 64}, {2, 2, 32}, {1, 8, 14}}}},
    // A100.
    {163,
     {112,
      163,
      {{2, 2, 8}, {2, 2, 8}, {1, 4, 8}},
      {{2, 2, 14}, {2, 4, 14}, {1, 4, 14}}}},
    // Consumer GPUs from Ampere on.
    {99,
     {99,
      99,
      {{2, 2, 8}, {1, 2, 8}, {1, 4, 8}},
      {{2, 2, 14}, {2, 2, 14}, {1, 4, 14}}}},
    {96, {96}},  // Volta.
    {0, {64}},   // Turing.
};

}  // namespace

const TileSizes& GetTileSizes() {
  const int kilobytes = GetSharedMemoryLimit() >> 10;
  const TableRow* row = kTileSizes;
  while (kilobytes < row->min_shared_kilobytes) ++row;
  return row->tiles;
}

}  // namespace vision_ops::cuda
