#include <cub/device/device_radix_sort.cuh>

#include "cc/kernels/common/cuda/cell_sort.cuh"
#include "cc/kernels/common/cuda/launch.cuh"

namespace vision_ops::cuda {
namespace {

struct CellSortParams {
  const uint64_t* keys;
  int64_t points, cells;
  int64_t* result;
};

__global__ void IotaKernel(const __grid_constant__ CellSortParams params) {
  ForEach(params.points, [&](int64_t i) { params.result[i] = i; });
}

__global__ void FindCellStartsKernel(
    const __grid_constant__ CellSortParams params) {
  ForEach(params.cells + 1, [&](uint64_t cell) {
    int64_t low = 0, high = params.points;
    while (low < high) {
      const int64_t middle = (low + high) >> 1;
      if (params.keys[middle] < cell) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    params.result[cell] = low;
  });
}

}  // namespace

SortedCells SortIntoCells(uint64_t* keys, int64_t points, int64_t cells,
                          const Device& device) {
  cub::DoubleBuffer<uint64_t> sorted(keys,
                                     AllocateScratch<uint64_t>(points, device));
  cub::DoubleBuffer<int64_t> order(AllocateScratch<int64_t>(points, device),
                                   AllocateScratch<int64_t>(points, device));
  Launch(IotaKernel, MakeGrid(points), {keys, points, cells, order.Current()},
         device);
  size_t bytes = 0;
  const auto sort = [&](void* storage) {
    CheckStatus(cub::DeviceRadixSort::SortPairs(
        storage, bytes, sorted, order, points, 0, 64 - __builtin_clzll(cells),
        GetStream(device)));
  };
  sort(nullptr);  // Only queries `bytes`.
  void* temporary_storage = Allocate(bytes, device);
  if (!device.dry_run) sort(temporary_storage);
  int64_t* starts = AllocateScratch<int64_t>(cells + 1, device);
  Launch(FindCellStartsKernel, MakeGrid(cells + 1),
         {sorted.Current(), points, cells, starts}, device);
  return {starts, order.Current()};
}

}  // namespace vision_ops::cuda
