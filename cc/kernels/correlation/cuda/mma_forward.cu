// The cost volume of half types on tensor cores. A warp keeps all channels of
// its pixels of `a` in registers. The block collects its part of the volume in
// shared memory, and writes it in aligned packs.
#include "cc/kernels/correlation/cuda/mma_tiling.cuh"

namespace vision_ops::cuda {
namespace {

template <class T, int kChannels>
struct MmaForwardParams {
  static constexpr int kPitch = kPixelPitch<kChannels>;

  MmaForwardParams(const CorrelationOperands<T>& operands, MmaTileSize size,
                   int max_shared_bytes)
      : operands(operands),
        tiling(operands, operands.volume, size),
        // With few warps in a block, several share the segments of a row.
        warp_sets(std::min(kMaxMmaThreads / kWarp / tiling.GetWarpCount(),
                           kChannels > 64 ? tiling.segments : 1)) {
    const TileAxis &y = tiling.y, &x = tiling.x;
    const int row_packs = tiling.halo_columns.value() * kPitch;
    const Tiling stages = Tiling::MakeEven(
        y.side + y.count - 1, (size.stage_kilobytes << 10) / 16 / row_packs);
    stage_rows = stages.size;
    stage_packs = stage_rows * row_packs;
    ring_packs = std::min<int64_t>(stages.count(), kStages) * stage_packs;

    constexpr int kMaxPadding = 3 * kPackSize;
    const int max_pixel_pitch =
        (max_shared_bytes / 2 - ring_packs * kPackSize) / (y.side * x.side);
    const Tiling bands =
        Tiling::MakeEven(y.count, (max_pixel_pitch - kMaxPadding) / x.count);
    band_rows = bands.size;
    band_count = Divisor(bands.count());

    const int length = band_rows * x.count;
    const int64_t pixel_stride = x.step * operands.volume.pixel_stride;
    has_contiguous_rows = pixel_stride == length;
    pixel_pitch = has_contiguous_rows
                      ? length
                      : GetPixelPitch(length, pixel_stride, x.reversed);
    row_pitch = GetCongruentPitch(x.side * pixel_pitch,
                                  y.step * operands.volume.row_stride);
    runs_per_row = Divisor(has_contiguous_rows ? 1 : x.side);
    packs_per_run =
        Divisor(CeilDiv(length * x.side / runs_per_row.value(), kPackSize));
  }

  Grid GetGrid() const {
    const TileAxis &y = tiling.y, &x = tiling.x;
    const int output_packs = y.side * row_pitch / kPackSize + 2;
    return {
        operands.batch * y.blocks() * x.blocks() * band_count.value(),
        tiling.GetWarpCount() * warp_sets * kWarp,
        16 * (ring_packs + std::max(output_packs, y.side * x.side * kPitch))};
  }
  static auto GetKernel();

  CorrelationOperands<T> operands;
  MmaTiling tiling;
  int warp_sets;
  int stage_rows, stage_packs, ring_packs;
  // A block has a band of rows of displacements.
  int band_rows;
  Divisor band_count;
  // The layout of its output in shared memory, in elements.
  int pixel_pitch, row_pitch;
  // That is written in runs: one for each pixel, or for each row.
  bool has_contiguous_rows;
  Divisor runs_per_row, packs_per_run;
};

// Copies `length` entries of each of the tile's pixels that exist. `source` and
// `target` have the same alignment.
template <class T, int kChannels>
__device__ void WriteMmaOutput(const MmaForwardParams<T, kChannels>& params,
                               int top, int left, int length, const T* source,
                               T* target) {
  const TileAxis &y = params.tiling.y, &x = params.tiling.x;
  const ImageView<T>& volume = params.operands.volume;
  if (params.has_contiguous_rows) {
    length *= std::min(x.side, volume.width - left);
  }
  const int run_count = y.side * params.runs_per_row.value();
  // Calls `copy(from, to, head)`, where `head` entries precede the first pack.
  const auto visit_run = [&](int row, const auto& copy) {
    const int column = params.runs_per_row.DivMod(row);
    if (top + row * y.step >= volume.height ||
        left + column * x.step >= volume.width) {
      return;
    }
    T* to = target + (int64_t{row * y.step} * volume.width + column * x.step) *
                         int(volume.pixel_stride);
    copy(source + row * params.row_pitch + column * params.pixel_pitch, to,
         -int(reinterpret_cast<uintptr_t>(to) / sizeof(T) % kPackSize) &
             (kPackSize - 1));
  };
#pragma unroll 2
  for (int i = threadIdx.x; i < run_count * params.packs_per_run.value();
       i += blockDim.x) {
    int run = i;
    const int pack = params.packs_per_run.DivMod(run);
    visit_run(run, [&](const T* from, T* to, int head) {
      const int index = head + pack * kPackSize;
      if (index + kPackSize > length) return;
      StorePack(to + index, LoadOrZero<kPackSize>(from + index, true));
    });
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < run_count * kPackSize; i += blockDim.x) {
    visit_run(i / kPackSize, [&](const T* from, T* to, int head) {
      const int index = i % kPackSize;
      const int tail = head + (std::max(length - head, 0) & -kPackSize) + index;
      if (index < std::min(head, length)) to[index] = from[index];
      if (tail < length) to[tail] = from[tail];
    });
  }
}

template <class T, int kChannels>
__global__ void __launch_bounds__(kMaxMmaThreads) CorrelationForwardMmaKernel(
    const __grid_constant__ MmaForwardParams<T, kChannels> params) {
  constexpr int kPitch = kPixelPitch<kChannels>, kSteps = kChannels / 16;
  const CorrelationOperands<T>& operands = params.operands;
  const MmaTiling& tiling = params.tiling;
  const TileAxis &y = tiling.y, &x = tiling.x;
  const int halo_columns = tiling.halo_columns.value();

  int n = blockIdx.x;
  const int first_band_row = params.band_count.DivMod(n) * params.band_rows;
  const int left = x.PopTile(n), top = y.PopTile(n);
  const int band_rows = std::min(params.band_rows, y.count - first_band_row);
  const int other_rows = y.side + band_rows - 1;
  const int other_top =
      top + int(operands.y.origin) + y.GetOffset(first_band_row);
  const int other_left = left + int(operands.x.origin) + x.GetOffset(0);

  const int lane = GetLane(), quad = lane / 4, position = lane % 4;
  int warp_set = GetWarpIndex();
  const int warp_left =
      tiling.warps_across.DivMod(warp_set) * tiling.warp_columns;
  const int warp_top = tiling.warps_down.DivMod(warp_set) * tiling.warp_rows;

  auto* ring = reinterpret_cast<Pack<T>*>(shared_memory);
  Pack<T>* own_tile = ring + params.ring_packs;
  T* target = operands.volume.At(n, top, left, 0) + first_band_row * x.count;
  // It replaces `own_tile`, once that is in registers.
  T* output = reinterpret_cast<T*>(own_tile) +
              reinterpret_cast<uintptr_t>(target) / sizeof(T) % kPackSize;

  StagePixels<kChannels>(
      tiling, operands.own, operands.depth,
      {n, top + int(operands.y.origin), left + int(operands.x.origin), 0,
       y.side, tiling.columns, x.side},
      own_tile);
  const auto load_stage = [&](int index, int buffer) {
    const int first_row = index * params.stage_rows;
    StagePixels<kChannels>(tiling, operands.other, operands.depth,
                           {n, other_top + first_row * y.step, other_left, 0,
                            std::min(params.stage_rows, other_rows - first_row),
                            tiling.halo_columns, x.side + x.count - 1},
                           ring + buffer * params.stage_packs);
  };

  // Column 2 * i + j of a product is pixel i + 4 * j of its strip, which
  // spreads the stores of the results over the banks.
  uint32_t own[kStrips][kSteps / 2][4] = {};
  const auto load_own = [&] {
    __pipeline_wait_prior(kStages - 2);
    __syncthreads();
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int row = warp_top + strip * tiling.strip_rows;
      if (!IsWithin(top + int(operands.y.origin) + row * y.step,
                    operands.own.height))
        continue;
      const int column = warp_left + strip * tiling.strip_columns +
                         lane % 8 / 2 + lane % 2 * 4;
      const Pack<T>* pixel = own_tile + (row * x.side + column) * kPitch;
#pragma unroll
      for (int i = 0; i < kSteps / 2; ++i) {
        LoadMatrices<false>(pixel + 4 * i + lane / 8, own[strip][i]);
      }
    }
  };

  // From one displacement along x to the next, in the volume.
  const int direction = x.reversed ? -1 : 1;
  const int strip_pitch =
      tiling.strip_rows * (params.row_pitch - x.count) +
      tiling.strip_columns * (params.pixel_pitch - direction);
  T* lane_output = output + warp_top * (params.row_pitch - x.count) +
                   (warp_left + position) * params.pixel_pitch +
                   x.GetVolumeIndex(quad - position);
  const auto compute_stage = [&](int index, int buffer) {
    const int first_row = index * params.stage_rows;
    const int end_row = std::min(first_row + params.stage_rows,
                                 warp_top + tiling.warp_rows + band_rows - 1);
#pragma unroll 1
    for (int row = std::max(first_row, warp_top); row < end_row; ++row) {
      const bool is_inside =
          IsWithin(other_top + row * y.step, operands.other.height);
#pragma unroll 1
      for (int segment = warp_set; segment < tiling.segments;
           segment += params.warp_sets) {
        const int first_column = segment * kSegmentPixels;
        const int first_x = other_left + (warp_left + first_column) * x.step;
        float sums[kStrips][4] = {};
        if (is_inside && first_x < operands.other.width &&
            first_x + (kSegmentPixels - 1) * x.step >= 0) {
          const Pack<T>* pixel = ring + buffer * params.stage_packs +
                                 lane / 16 +
                                 ((row - first_row) * halo_columns + warp_left +
                                  first_column + lane % 16) *
                                     kPitch;
#pragma unroll
          for (int step = 0; step < kSteps; ++step) {
            uint32_t other[4];
            LoadMatrices<false>(pixel + 2 * step, other);
#pragma unroll
            for (int strip = 0; strip < kStrips; ++strip) {
              const uint32_t* pair = own[strip][step / 2] + step % 2 * 2;
              MultiplyMatrices<T>(other, pair[0], pair[1], sums[strip]);
            }
          }
        }
        T* entries = lane_output + row * x.count + direction * first_column;
#pragma unroll
        for (int strip = 0; strip < kStrips; ++strip) {
          const int p = row - warp_top - strip * tiling.strip_rows;
          const int q =
              first_column + quad - position - strip * tiling.strip_columns;
          const int count = IsWithin(p, band_rows) ? x.count : 0;
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int shift = i / 2 * 8 - i % 2 * 4;
            T* entry = entries + strip * strip_pitch + direction * shift +
                       i % 2 * 4 * params.pixel_pitch;
            StoreSharedIf(IsWithin(q + shift, count), entry,
                          T(sums[strip][i] * operands.scale));
          }
        }
      }
    }
  };

  RunPipeline((other_rows + params.stage_rows - 1) / params.stage_rows,
              load_stage, load_own, compute_stage);
  WriteMmaOutput(params, top, left, band_rows * x.count, output, target);
}

template <class T, int kChannels>
auto MmaForwardParams<T, kChannels>::GetKernel() {
  return CorrelationForwardMmaKernel<T, kChannels>;
}

template <int kChannels, class T>
bool LaunchMmaForward(const CorrelationOperands<T>& operands,
                      const Device& device) {
  return LaunchMmaKernel<MmaForwardParams<T, kChannels>>(
      operands, GetTileSizes().forward, device);
}

}  // namespace

bool ForwardOnTensorCores(const CorrelationPass& pass, const Device& device) {
  return TryTensorCores(pass, [&](const auto& operands) {
    if (operands.depth <= 32) return LaunchMmaForward<32>(operands, device);
    if (operands.depth <= 64) return LaunchMmaForward<64>(operands, device);
    if (operands.depth <= 128) return LaunchMmaForward<128>(operands, device);
    return operands.depth <= 256 && LaunchMmaForward<256>(operands, device);
  });
}

}  // namespace vision_ops::cuda
