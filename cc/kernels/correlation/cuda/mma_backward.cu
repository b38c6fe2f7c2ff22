// The gradient of one half-type input on tensor cores: the upstream gradient,
// as a banded matrix of weights, times the pixels of the other input. A block
// has one tile and `kChannels` channels.
#include "cc/kernels/correlation/cuda/direct_gradient.cuh"
#include "cc/kernels/correlation/cuda/mma_tiling.cuh"

namespace vision_ops::cuda {
namespace {

// Weights beside the band are loaded and then masked. They lie at most this
// many elements outside of a stage's weights.
constexpr int kWeightMargin = kStrips * kStripPixels + kSegmentPixels;

// The volume belongs to the pixels of `a`, which are those of the tile or those
// of the stage. For each of them a stage holds one run of it: a row of
// displacements for each row of `b` in the stage or in the tile.
template <class T, int kChannels>
struct MmaBackwardParams {
  static constexpr int kPitch = kPixelPitch<kChannels>;

  MmaBackwardParams(const CorrelationOperands<T>& operands, MmaTileSize size,
                    int)
      : operands(operands),
        tiling(operands, operands.own, size),
        slices(CeilDiv(operands.depth, kChannels)),
        a_columns(operands.own_is_a ? tiling.columns : tiling.halo_columns) {
    const TileAxis &y = tiling.y, &x = tiling.x;
    const int row_packs = tiling.halo_columns.value() * kPitch;
    const int row_bytes =
        16 * row_packs + a_columns.value() * y.side * x.count * 2;
    const Tiling stages = Tiling::MakeEven(
        y.side + y.count - 1, (size.stage_kilobytes << 10) / row_bytes);
    stage_rows = stages.size;
    buffer_count = std::min<int64_t>(stages.count(), kStages);

    const int length = (operands.own_is_a ? stage_rows : y.side) * x.count;
    packs_per_run = Divisor(CeilDiv(length + kPackSize - 1, kPackSize));
    pixel_pitch =
        GetPixelPitch(packs_per_run.value() * kPackSize,
                      x.step * operands.volume.pixel_stride, x.reversed);
    row_pitch =
        GetCongruentPitch(a_columns.value() * pixel_pitch,
                          y.step * operands.volume.row_stride - x.count);
    const int weight_count =
        (operands.own_is_a ? y.side : stage_rows) * row_pitch;
    pixel_packs = stage_rows * row_packs;
    stage_packs =
        pixel_packs + 2 + (weight_count + 2 * kWeightMargin) / kPackSize;
  }

  Grid GetGrid() const {
    const TileAxis &y = tiling.y, &x = tiling.x;
    return {
        operands.batch * y.blocks() * x.blocks() * slices.value(),
        tiling.GetWarpCount() * kWarp,
        16 * std::max(buffer_count * stage_packs, y.side * x.side * kPitch)};
  }
  static auto GetKernel();

  CorrelationOperands<T> operands;
  MmaTiling tiling;
  Divisor slices;  // Of the channels.
  // A stage has pixels of `other`, and then the weights.
  int stage_rows, buffer_count, pixel_packs, stage_packs;
  Divisor a_columns, packs_per_run;
  int pixel_pitch, row_pitch;  // Of the weights, in elements.
};

// The pixels of `a` in one stage, at their coordinates in the volume.
struct WeightBox {
  int n, top, left, rows;
  int first_entry;  // Of the first row's runs. It may be negative.
};

template <class T>
__device__ int GetMisalignment(const ImageView<T>& volume,
                               const WeightBox& box) {
  // Only the lowest bits matter.
  const unsigned pixel =
      (unsigned(box.n) * volume.height + box.top) * volume.width + box.left;
  return (pixel * unsigned(volume.pixel_stride) + box.first_entry) % kPackSize;
}

// Starts to copy the packs that hold the runs. Pixels without outputs get
// zeros.
template <class T, int kChannels>
__device__ void StageMmaWeights(const MmaBackwardParams<T, kChannels>& params,
                                const WeightBox& box, T* weights) {
  const TileAxis &y = params.tiling.y, &x = params.tiling.x;
  const ImageView<T>& volume = params.operands.volume;
  const int entry_count = volume.pixel_stride;
  const T* image = volume.data + box.n * volume.batch_stride;
  const T* volume_end =
      volume.data + params.operands.batch * volume.batch_stride;
  const int misalignment = GetMisalignment(volume, box);
  // Two threads share a run, so that a sector is requested at once.
  const int count = box.rows * params.a_columns.value();
#pragma unroll 1
  for (int run = threadIdx.x / 2; run < count; run += blockDim.x / 2) {
    int row = run;
    const int column = params.a_columns.DivMod(row);
    const int volume_y = box.top + row * y.step;
    const int volume_x = box.left + column * x.step;
    const bool exists =
        IsWithin(volume_y, volume.height) && IsWithin(volume_x, volume.width);
    const int start =
        misalignment + row * params.row_pitch + column * params.pixel_pitch;
    const T* source =
        image + (int64_t{volume_y} * volume.width + volume_x) * entry_count;
    const int first_entry = box.first_entry - row * x.count - start % kPackSize;
    T* target = weights + (start & -kPackSize);
#pragma unroll 2
    for (int i = threadIdx.x % 2 * kPackSize;
         i < params.packs_per_run.value() * kPackSize; i += 2 * kPackSize) {
      const int entry = first_entry + i;
      const bool is_needed =
          exists && entry > -kPackSize && entry < entry_count;
      if (is_needed && source + entry + kPackSize > volume_end) {
        // compute-sanitizer reports a partial cp.async as a read of 16 bytes.
        *reinterpret_cast<Pack<T>*>(target + i) = LoadStrided<kPackSize>(
            source + entry, 1, volume_end - (source + entry));
      } else {
        CopyAsync(target + i, source + entry, is_needed);
      }
    }
  }
}

template <class T, int kChannels>
__global__ void __launch_bounds__(kMaxMmaThreads) CorrelationBackwardMmaKernel(
    const __grid_constant__ MmaBackwardParams<T, kChannels> params) {
  constexpr int kPitch = kPixelPitch<kChannels>, kPacks = kChannels / kPackSize;
  const CorrelationOperands<T>& operands = params.operands;
  const MmaTiling& tiling = params.tiling;
  const TileAxis &y = tiling.y, &x = tiling.x;
  const int halo_columns = tiling.halo_columns.value();

  int n = blockIdx.x;
  const int channel = params.slices.DivMod(n) * kChannels;
  const int left = x.PopTile(n), top = y.PopTile(n);
  const int other_top = top + y.GetOffset(0),
            other_left = left + x.GetOffset(0);
  // The rows of `other` that are inside the image.
  const int begin_row = (std::max(-other_top, 0) + y.step - 1) / y.step;
  const int end_row =
      std::min(y.side + y.count - 1,
               (operands.other.height - other_top + y.step - 1) / y.step);

  const int lane = GetLane(), quad = lane / 4, position = lane % 4;
  int warp = GetWarpIndex();
  const int warp_left = tiling.warps_across.DivMod(warp) * tiling.warp_columns;
  const int warp_top = warp * tiling.warp_rows;

  auto* ring = reinterpret_cast<Pack<T>*>(shared_memory);
  const auto get_weights = [&](int buffer) {
    return reinterpret_cast<T*>(ring + buffer * params.stage_packs +
                                params.pixel_packs) +
           kWeightMargin;
  };
  const auto get_weight_box = [&](int first_row, int rows) -> WeightBox {
    const int origin_y = operands.y.origin, origin_x = operands.x.origin;
    if (operands.own_is_a) {
      return {n, top - origin_y, left - origin_x, y.side, first_row * x.count};
    }
    return {n, other_top + first_row * y.step - origin_y, other_left - origin_x,
            rows, (y.count - 1 - first_row) * x.count};
  };
  const auto load_stage = [&](int index, int buffer) {
    const int first_row = begin_row + index * params.stage_rows;
    const int rows = std::min(params.stage_rows, end_row - first_row);
    StagePixels<kChannels>(
        tiling, operands.other, operands.depth,
        {n, other_top + first_row * y.step, other_left, channel, rows,
         tiling.halo_columns, x.side + x.count - 1},
        ring + buffer * params.stage_packs);
    StageMmaWeights(params, get_weight_box(first_row, rows),
                    get_weights(buffer));
  };

  // A pair's weight is at a linear function of its rows and columns.
  const int direction = x.reversed ? -1 : 1;
  const int own_row_pitch = operands.own_is_a ? params.row_pitch : x.count;
  const int other_row_pitch = operands.own_is_a ? x.count : params.row_pitch;
  const int own_pitch =
      (operands.own_is_a ? params.pixel_pitch : 0) - direction;
  const int other_pitch =
      (operands.own_is_a ? 0 : params.pixel_pitch) + direction;
  const int strip_pitch =
      tiling.strip_rows * own_row_pitch + tiling.strip_columns * own_pitch;
  const int lane_offset =
      warp_top * own_row_pitch + (warp_left + quad) * own_pitch +
      (warp_left + 2 * position) * other_pitch + x.GetVolumeIndex(0);

  // Two strips form the 16 rows of a product.
  float sums[kStrips / 2][kPacks][4] = {};
  const auto compute_stage = [&](int index, int buffer) {
    const int first_row = begin_row + index * params.stage_rows;
    const int last_row = std::min({first_row + params.stage_rows, end_row,
                                   warp_top + tiling.warp_rows + y.count - 1}) -
                         1;
    const auto* weights =
        reinterpret_cast<const uint16_t*>(get_weights(buffer)) + lane_offset +
        GetMisalignment(operands.volume, get_weight_box(first_row, 0));
#pragma unroll 1
    for (int segment = 0; segment < tiling.segments; ++segment) {
      const int first_column = segment * kSegmentPixels;
      const int first_x = other_left + (warp_left + first_column) * x.step;
      if (first_x >= operands.other.width ||
          first_x + (kSegmentPixels - 1) * x.step < 0) {
        continue;
      }
      uint32_t masks[kStrips][2];
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        const int q = first_column + 2 * position - quad + i % 2 * 8 -
                      i / 2 * tiling.strip_columns;
        masks[i / 2][i % 2] = (IsWithin(q, x.count) ? 0xffff : 0) |
                              (IsWithin(q + 1, x.count) ? 0xffff0000 : 0);
      }
#pragma unroll 1
      for (int row = std::max(first_row, warp_top); row <= last_row; ++row) {
        const uint16_t* row_weights = weights + first_column * other_pitch +
                                      (row - first_row) * other_row_pitch;
        uint32_t band[kStrips / 2][4];
#pragma unroll
        for (int strip = 0; strip < kStrips; ++strip) {
          const int p = row - warp_top - strip * tiling.strip_rows;
          const uint32_t row_mask = IsWithin(p, y.count) ? ~0u : 0;
#pragma unroll
          for (int i = 0; i < 2; ++i) {
            const uint16_t* pair =
                row_weights + strip * strip_pitch + i * 8 * other_pitch;
            band[strip / 2][strip % 2 + 2 * i] =
                __byte_perm(pair[0], pair[other_pitch], 0x5410) &
                masks[strip][i] & row_mask;
          }
        }
        const Pack<T>* pixel = ring + buffer * params.stage_packs + lane / 16 +
                               ((row - first_row) * halo_columns + warp_left +
                                first_column + lane % 16) *
                                   kPitch;
#pragma unroll
        for (int pack = 0; pack < kPacks; pack += 2) {
          uint32_t other[4];
          LoadMatrices<true>(pixel + pack, other);
#pragma unroll
          for (int i = 0; i < kStrips / 2; ++i) {
            MultiplyMatrices<T>(band[i], other[0], other[1], sums[i][pack]);
            MultiplyMatrices<T>(band[i], other[2], other[3], sums[i][pack + 1]);
          }
        }
      }
    }
  };
  RunPipeline((std::max(end_row - begin_row, 0) + params.stage_rows - 1) /
                  params.stage_rows,
              load_stage, [] {}, compute_stage);

  // The result passes through shared memory, to be written in whole packs.
  const auto get_row = [&](int strip) {
    return warp_top + strip * tiling.strip_rows;
  };
  const auto get_column = [&](int strip) {
    return warp_left + strip * tiling.strip_columns + quad;
  };
  const auto get_pair = [&](int strip, int pack) {
    const int pixel = get_row(strip) * x.side + get_column(strip);
    return reinterpret_cast<Pack<T, 2>*>(ring + pixel * kPitch + pack) +
           position;
  };
  float total = 0;
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      const float* pair = sums[strip / 2][pack] + strip % 2 * 2;
      *get_pair(strip, pack) = {T(pair[0] * operands.scale),
                                T(pair[1] * operands.scale)};
      total += pair[0] + pair[1];
    }
  }
  // A weight of 0 beside the band turns an infinite or NaN pixel into NaN, so
  // each NaN is computed again from the true pairs.
#pragma unroll 1
  for (int i = 0; isnan(total) && i < kStrips * kPacks * 2; ++i) {
    const int strip = i / 2 / kPacks, pack = i / 2 % kPacks;
    const int own_y = top + get_row(strip) * y.step;
    const int own_x = left + get_column(strip) * x.step;
    const int c = channel + pack * kPackSize + 2 * position + i % 2;
    T& value = get_pair(strip, pack)->at[i % 2];
    if (isnan(float(value)) && own_y < operands.own.height &&
        own_x < operands.own.width && c < operands.depth) {
      value = GatherGradient<Product, 1>(operands, n, own_y, own_x, 0, c).at[0];
    }
  }
  __syncthreads();
  ForEachPack<kChannels>(
      tiling, operands.result, operands.depth,
      {n, top, left, channel, y.side, tiling.columns, x.side}, ring,
      [](Pack<T>* global, Pack<T>* shared, bool is_inside) {
        if (is_inside)
          StorePack(global->at, LoadOrZero<kPackSize>(shared->at, true));
      });
}

template <class T, int kChannels>
auto MmaBackwardParams<T, kChannels>::GetKernel() {
  return CorrelationBackwardMmaKernel<T, kChannels>;
}

template <int kChannels, class T>
bool LaunchMmaBackward(const CorrelationOperands<T>& operands,
                       const Device& device) {
  return LaunchMmaKernel<MmaBackwardParams<T, kChannels>>(
      operands, GetTileSizes().backward, device);
}

}  // namespace

bool BackwardOnTensorCores(const CorrelationPass& pass, const Device& device) {
  return TryTensorCores(pass, [&](const auto& operands) {
    if (operands.depth <= 32) return LaunchMmaBackward<32>(operands, device);
    if (operands.depth <= 64) return LaunchMmaBackward<64>(operands, device);
    return LaunchMmaBackward<128>(operands, device);
  });
}

}  // namespace vision_ops::cuda
