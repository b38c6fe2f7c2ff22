// The cost volume in tiles. A block has one tile and one band, and each of its
// warps one run of displacements for the whole tile.
#include "cc/kernels/correlation/cuda/tiling.cuh"

namespace vision_ops::cuda {
namespace {

constexpr int kForwardPlanes =
    4;  // The packs of channels that are staged at once.
// Sums are buffered in shared memory and written in the volume's order. A slot
// holds those of one pixel.
constexpr int kSlots = kSpan * (kWarp + 1);

__device__ int GetSlot(int row, int column) {
  return column % kSpan * (kWarp + 1) + column / kSpan * kTileRows + row;
}

template <class T>
struct SimtForwardParams {
  SimtForwardParams(const CorrelationOperands<T>& operands, int run, int limit)
      : operands(operands),
        y(operands.y, true, height(), kTileRows),
        x(operands.x, true, width(), kTileColumns),
        band(y, x, run, limit),
        own(kTileRows, kTileColumns, kForwardPlanes),
        other(band.GetHalo(kForwardPlanes)),
        groups(operands.groups),
        slot_pitch(band.rows * band.columns | 1) {}

  constexpr int height() const { return operands.volume.height; }
  constexpr int width() const { return operands.volume.width; }
  Grid GetGrid() const {
    const int staged = (own.size + other.size) * sizeof(Pack<T>);
    return {operands.batch * operands.groups * y.blocks() * x.blocks() *
                band.down.value() * band.across.value(),
            band.rows * band.runs * kWarp,
            std::max<int>(staged, kSlots * slot_pitch * sizeof(float))};
  }

  CorrelationOperands<T> operands;
  TileAxis y, x;
  Band band;
  SharedTile own, other;
  Divisor groups;
  int slot_pitch;
};

// Adds one pack of channels. Except for float32 products that takes two
// iterations, because a whole pack would spill registers.
template <class Compare, int kRun, class T>
__device__ void AccumulateVolume(const Pack<T>* own, const Pack<T>* other,
                                 float (&sums)[kSpan][kRun]) {
  constexpr int kSize =
      std::is_same_v<Compare, Product> ? 4 : kPackElements<T> / 2;
#pragma unroll 1
  for (int first = 0; first < kPackElements<T>; first += kSize) {
    Pack<T, kSize> a[kSpan];
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      a[i] = LoadOrZero<kSize>(own[i].at + first, true);
    }
#pragma unroll
    for (int column = 0; column < kSpan + kRun - 1; ++column) {
      const auto b = LoadOrZero<kSize>(other[column].at + first, true);
#pragma unroll
      for (int c = 0; c < kSize; ++c) {
#pragma unroll
        for (int i = 0; i < kSpan; ++i) {
          const int q = column - i;
          if (IsWithin(q, kRun)) Compare::Add(a[i][c], b[c], sums[i][q]);
        }
      }
    }
  }
}

// Copies `count` sums from each slot to the tile at (top, left).
template <int kRun, class T>
__device__ void WriteOutput(const SimtForwardParams<T>& params,
                            const float* slots, int count, int top, int left,
                            T* corner) {
  const ImageView<T>& volume = params.operands.volume;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int warps = blockDim.x / kWarp;
  const auto inside = [&](int row, int column) {
    return top + row * params.y.step < volume.height &&
           left + column * params.x.step < volume.width;
  };
  const int64_t down = params.y.step * volume.row_stride;
  const int64_t across = params.x.step * volume.pixel_stride;
  if (params.operands.displacement_stride ==
      1) {  // Lanes along the displacements.
    for (int span = warp; span < kWarp; span += warps) {
      const int row = span / kSpan, column = span % kSpan * kSpan;
      T* result = corner + row * down + column * across + lane;
      const float* slot =
          slots + GetSlot(row, column) * params.slot_pitch + lane;
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        const int remaining = inside(row, column + i) ? count - lane : 0;
#pragma unroll
        for (int d = 0; d < kMaxRuns * kRun; d += kWarp) {
          if (d < remaining) result[d] = T(slot[d]);
        }
        result += across;
        slot += GetSlot(0, 1) * params.slot_pitch;
      }
    }
    return;
  }
  for (int pixel = lane; pixel < kTilePixels; pixel += kWarp) {
    const int row = pixel / kTileColumns, column = pixel % kTileColumns;
    if (!inside(row, column)) continue;
    T* result = corner + row * down + column * across;
    const float* slot = slots + GetSlot(row, column) * params.slot_pitch;
    for (int d = warp; d < count; d += warps) {
      result[d * params.operands.displacement_stride] = T(slot[d]);
    }
  }
}

// Staging halves takes more registers, so fewer blocks fit.
template <class T, class Compare, int kRun>
__global__ void __launch_bounds__(kMaxRuns* kWarp, sizeof(T) == 2 ? 2 : 3)
    CorrelationForwardSimtKernel(
        const __grid_constant__ SimtForwardParams<T> params) {
  const CorrelationOperands<T>& operands = params.operands;
  const Band& band = params.band;
  int n = blockIdx.x;
  const int q0 = band.across.DivMod(n) * band.columns;
  const int p0 = band.down.DivMod(n) * band.rows;
  const int left = params.x.PopTile(n), top = params.y.PopTile(n);
  const int group = params.groups.DivMod(n);

  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int row = lane % kTileRows, column = lane / kTileRows * kSpan;
  const int p = StaggerBandRow(warp / band.runs, band.rows, row);
  const int q = warp % band.runs * kRun;

  auto* own = reinterpret_cast<Pack<T>*>(shared_memory);
  Pack<T>* other = own + params.own.size;
  float sums[kSpan][kRun] = {};
  for (int done = 0; done < int(operands.depth);
       done += kForwardPlanes * kPackElements<T>) {
    TileOrigin from{n, top + int(operands.y.origin),
                    left + int(operands.x.origin),
                    group * operands.depth + done, int(operands.depth) - done};
    StageTile<kForwardPlanes>(params, operands.own, from, params.own, own);
    from.y += params.y.GetOffset(p0);
    from.x += params.x.GetOffset(q0);
    StageTile<kForwardPlanes>(params, operands.other, from, params.other,
                              other);
    FinishStaging();
    const Pack<T>* a = own + params.own.GetRowOffset(row) + column;
    const Pack<T>* b = other + params.other.GetRowOffset(row + p) + column + q;
#pragma unroll 1
    for (int remaining =
             std::min(from.channels, kForwardPlanes * kPackElements<T>);
         remaining > 0; remaining -= kPackElements<T>) {
      AccumulateVolume<Compare>(a, b, sums);
      a += params.own.plane;
      b += params.other.plane;
    }
    __syncthreads();
  }

  // The last bands may be smaller. Each is a contiguous range of the volume's
  // axis.
  const int rows = std::min(band.rows, params.y.count - p0);
  const int columns = std::min(band.columns, params.x.count - q0);
  const int first_index = std::min(params.x.GetVolumeIndex(q0),
                                   params.x.GetVolumeIndex(q0 + columns - 1));
  auto* slots = reinterpret_cast<float*>(shared_memory);
#pragma unroll
  for (int j = 0; j < kRun; ++j) {
    if (q + j >= columns) break;
    float* slot = slots + GetSlot(row, column) * params.slot_pitch +
                  p * columns + params.x.GetVolumeIndex(q0 + q + j) -
                  first_index;
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      slot[GetSlot(0, i) * params.slot_pitch] = sums[i][j] * operands.scale;
    }
  }
  __syncthreads();
  WriteOutput<kRun>(
      params, slots, rows * columns, top, left,
      operands.volume.At(n, top, left, group) +
          (p0 * params.x.count + first_index) * operands.displacement_stride);
}

struct ForwardKernels {
  template <class T, class Compare, int kRun>
  static auto Get() {
    return CorrelationForwardSimtKernel<T, Compare, kRun>;
  }
};

}  // namespace

bool ForwardInSimtTiles(const CorrelationPass& pass, const Device& device) {
  return TrySimtTiles<ForwardKernels>(pass, device);
}

}  // namespace vision_ops::cuda
