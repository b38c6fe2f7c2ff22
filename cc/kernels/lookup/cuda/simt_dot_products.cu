// The table of dot products. A warp has a group of pixels of `a` and one level.
// Its lanes spread over the area under their windows, so no sum crosses lanes.
#include "cc/kernels/lookup/cuda/groups.cuh"

namespace vision_ops::cuda {
namespace {

constexpr int kSimtGroupSize = 8;

struct SimtWarpStorage {
  WindowEntries windows[kSimtGroupSize];
  uint4 a[kSimtGroupSize][kWarp];  // Some packs of the group's pixels.
};

// Each lane takes `kSlots` of the cluster's pixels, from index `first` on.
template <int kSlots, class S>
__device__ int MultiplySlots(const DotProductParams<S, kSimtGroupSize>& params,
                             const Group& group, const Level<S>& level,
                             const GroupWindows<S, kSimtGroupSize>& windows,
                             const Cluster& cluster, int first) {
  const Pack<S>* b[kSlots];
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
    const auto [y, x] = cluster.GetPixel(
        std::min(first + slot * kWarp + GetLane(), cluster.size - 1));
    b[slot] = level.At(group.n, y, x);
  }
  S sums[kSlots][kSimtGroupSize] = {};
  const int64_t pack_count = params.table.packs, stride = level.pack_stride;
  auto& a = GetWarpStorage<SimtWarpStorage>().a;
#pragma unroll 1
  for (int64_t done = 0; done < pack_count; done += kWarp) {
    const int count = std::min<int64_t>(pack_count - done, +kWarp);
    __syncwarp();
#pragma unroll 4
    for (int i = 0; i < kSimtGroupSize; ++i) {
      a[i][GetLane()] = LoadWords(
          params.GetPixelOfA(group, i) + done + GetLane(), GetLane() < count);
    }
    __syncwarp();
#pragma unroll 2
    for (int pack = 0; pack < count; ++pack) {
      Pack<S> other[kSlots];
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        other[slot] = LoadOrZero<kPackElements<S>>(b[slot]->at, true);
        b[slot] += stride;
      }
#pragma unroll
      for (int i = 0; i < kSimtGroupSize; ++i) {
        const uint4 words = a[i][pack];
#pragma unroll
        for (int slot = 0; slot < kSlots; ++slot) {
          sums[slot][i] =
              Dot(LoadBits<Pack<S>>(&words), other[slot], sums[slot][i]);
        }
      }
    }
  }
  windows.Store(
      cluster, [&](int slot) { return first + slot * kWarp + GetLane(); },
      [](int i) { return i; }, sums);
  return kSlots * kWarp;
}

template <class S>
__global__ void __launch_bounds__(kBlockThreads, sizeof(S) == 4 ? 3 : 2)
    LookupDotProductKernel(
        const __grid_constant__ DotProductParams<S, kSimtGroupSize> params) {
  // At radius 4, a smooth flow needs 13 x 11 pixels of the first level, 11 x 11
  // of the last, and in stereo 17 x 2.
  params.ForEachCluster(
      GetWarpStorage<SimtWarpStorage>().windows,
      [&](const auto& group, const auto& level, const auto& windows,
          const Cluster& cluster) {
        for (int done = 0; done < cluster.size;) {
          const int rest = cluster.size - done;
          done += rest <= 2 * kWarp ? MultiplySlots<2>(params, group, level,
                                                       windows, cluster, done)
                  : rest <= 4 * kWarp
                      ? MultiplySlots<4>(params, group, level, windows, cluster,
                                         done)
                      : MultiplySlots<5>(params, group, level, windows, cluster,
                                         done);
        }
      });
}

}  // namespace

template <class S>
void ComputeDotProducts(const Lookup& problem, const DotProductTable<S>& table,
                        const Device& device) {
  const DotProductParams<S, kSimtGroupSize> params(problem, table, false,
                                                   device);
  Launch(LookupDotProductKernel<S>, params.GetGrid(sizeof(SimtWarpStorage)),
         params, device);
}

template void ComputeDotProducts(const Lookup&, const DotProductTable<float>&,
                                 const Device&);
template void ComputeDotProducts(const Lookup&, const DotProductTable<double>&,
                                 const Device&);

}  // namespace vision_ops::cuda
