// The table of dot products on tensor cores: the pixels under a cluster's
// windows times a group of pixels of `a`. The order of the channels does not
// matter to a dot product, so a lane's 16-byte load serves as it is for two
// steps along k.
#include "cc/kernels/common/cuda/ptx.cuh"
#include "cc/kernels/lookup/cuda/groups.cuh"

namespace vision_ops::cuda {
namespace {

// A warp multiplies 3 x 16 pixels of a level by 4 x 8 of `a` at a time.
constexpr int kRowTiles = 3, kColumnTiles = 4;
constexpr int kMmaGroupSize = 8 * kColumnTiles;

using MmaWarpStorage = WindowEntries[kMmaGroupSize];

template <class T>
__device__ void MultiplyTile(const DotProductParams<T, kMmaGroupSize>& params,
                             const Group& group, const Level<T>& level,
                             const GroupWindows<float, kMmaGroupSize>& windows,
                             const Cluster& cluster, int first) {
  const int quad = GetLane() / 4, position = GetLane() % 4;
  const Pack<T>*a[kColumnTiles], *b[2 * kRowTiles];
#pragma unroll
  for (int j = 0; j < kColumnTiles; ++j) {
    a[j] = params.GetPixelOfA(group, 8 * j + quad);
  }
#pragma unroll
  for (int i = 0; i < 2 * kRowTiles; ++i) {
    const auto [y, x] =
        cluster.GetPixel(std::min(first + 8 * i + quad, cluster.size - 1));
    b[i] = level.At(group.n, y, x);
  }

  float sums[kRowTiles][kColumnTiles][4] = {};
  const int64_t packs = params.a.pixel_stride;
#pragma unroll 1
  for (int64_t offset = level.residual_offset;; offset = 0) {
#pragma unroll 2
    for (int64_t done = 0; done < packs; done += 4) {
      const int64_t pack = done + position;
      uint4 own[kColumnTiles], other[2 * kRowTiles];
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles; ++i) {
        other[i] = LoadWords(b[i] + offset + pack, pack < packs);
      }
#pragma unroll
      for (int j = 0; j < kColumnTiles; ++j) {
        own[j] = LoadWords(a[j] + pack, pack < packs);
      }
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i) {
        const uint4 upper = other[2 * i], lower = other[2 * i + 1];
#pragma unroll
        for (int j = 0; j < kColumnTiles; ++j) {
          MultiplyMatrices<T>({upper.x, lower.x, upper.y, lower.y}, own[j].x,
                              own[j].y, sums[i][j]);
        }
#pragma unroll
        for (int j = 0; j < kColumnTiles; ++j) {
          MultiplyMatrices<T>({upper.z, lower.z, upper.w, lower.w}, own[j].z,
                              own[j].w, sums[i][j]);
        }
      }
    }
    if (offset == 0) break;
  }

  float products[2 * kRowTiles][2 * kColumnTiles];
#pragma unroll
  for (int i = 0; i < 2 * kRowTiles; ++i) {
#pragma unroll
    for (int j = 0; j < 2 * kColumnTiles; ++j) {
      products[i][j] = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
    }
  }
  windows.Store(
      cluster, [&](int i) { return first + 8 * i + quad; },
      [&](int j) { return j / 2 * 8 + 2 * position + j % 2; }, products);
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads, 3) LookupDotProductMmaKernel(
    const __grid_constant__ DotProductParams<T, kMmaGroupSize> params) {
  params.ForEachCluster(
      GetWarpStorage<MmaWarpStorage>(),
      [&](const auto& group, const auto& level, const auto& windows,
          const Cluster& cluster) {
#pragma unroll 1
        for (int first = 0; first < cluster.size; first += 16 * kRowTiles) {
          MultiplyTile(params, group, level, windows, cluster, first);
        }
      });
}

}  // namespace

template <class T>
void ComputeDotProductsOnTensorCores(const Lookup& problem,
                                     const DotProductTable<float>& table,
                                     const Device& device) {
  const DotProductParams<T, kMmaGroupSize> params(problem, table, true, device);
  Launch(LookupDotProductMmaKernel<T>, params.GetGrid(sizeof(MmaWarpStorage)),
         params, device);
}

template void ComputeDotProductsOnTensorCores<__half>(
    const Lookup&, const DotProductTable<float>&, const Device&);
template void ComputeDotProductsOnTensorCores<__nv_bfloat16>(
    const Lookup&, const DotProductTable<float>&, const Device&);

}  // namespace vision_ops::cuda
