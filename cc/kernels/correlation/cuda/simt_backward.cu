// The gradient of one input in tiles. A block has one tile and some channels,
// and gathers from all bands in a fixed order.
#include "cc/kernels/correlation/cuda/direct_gradient.cuh"
#include "cc/kernels/correlation/cuda/tiling.cuh"

namespace vision_ops::cuda {
namespace {

constexpr int kQuad = 4;    // The channels that a thread has in each chunk.
constexpr int kChunk = 32;  // The channels that are staged at once.
constexpr int kChunks = 4;  // These share one staging of the upstream gradient.
constexpr int kThreads = kTilePixels / kSpan * kChunk / kQuad;
// The upstream gradient is staged as one padded tile for each displacement.
constexpr int kWeightPitch = kTilePixels + 4;

template <class T>
constexpr int kBackwardPlanes = kChunk / kPackElements<T>;

template <class T>
struct SimtBackwardParams {
  SimtBackwardParams(const CorrelationOperands<T>& operands, int run, int limit)
      : operands(operands),
        y(operands.y, operands.own_is_a, height(), kTileRows),
        x(operands.x, operands.own_is_a, width(), kTileColumns),
        band(y, x, run, limit),
        other(band.GetHalo(kBackwardPlanes<T>)),
        groups(operands.groups),
        slices(CeilDiv(operands.depth, kChunks * kChunk)),
        band_rows(band.rows),
        band_columns(band.columns) {}

  constexpr int height() const { return operands.own.height; }
  constexpr int width() const { return operands.own.width; }
  Grid GetGrid() const {
    return {operands.batch * operands.groups * slices.value() * y.blocks() *
                x.blocks(),
            kThreads,
            int(other.size * sizeof(Pack<T>) +
                band.rows * band.columns * kWeightPitch * sizeof(float))};
  }

  CorrelationOperands<T> operands;
  TileAxis y, x;
  Band band;
  SharedTile other;
  Divisor groups, slices, band_rows, band_columns;
};

// Stages the upstream gradient of each pair that the tile at (top, left) forms
// in the band at (p0, q0), or 0 where the volume has no such entry.
template <class T>
__device__ void StageWeights(const SimtBackwardParams<T>& params,
                             const T* volume, int top, int left, int p0, int q0,
                             float* weights) {
  const CorrelationOperands<T>& operands = params.operands;
  const bool last = operands.displacement_stride == 1;
  const int items = params.band.rows * params.band.columns * kTileColumns;
#pragma unroll 1
  for (int item = threadIdx.x; item < items; item += kThreads) {
    // Lanes follow the volume's fastest axis.
    int quotient = last ? item : item / kTileColumns;
    const int q = params.band_columns.DivMod(quotient),
              p = params.band_rows.DivMod(quotient);
    // The volume is indexed by pixels of `a`. For `b`, skewing the tile by the
    // displacement puts neighbouring lanes on the same such pixel.
    const bool is_skewed = last && !operands.own_is_a;
    const int column =
        (last ? quotient - is_skewed * q : item) & (kTileColumns - 1);
    int y = top - operands.y.origin,
        x = left + column * params.x.step - operands.x.origin;
    if (!operands.own_is_a)
      y += params.y.GetOffset(p0 + p), x += params.x.GetOffset(q0 + q);
    const bool exists = p0 + p < params.y.count && q0 + q < params.x.count &&
                        IsWithin(x, operands.volume.width);
    const int height = exists ? operands.volume.height : 0;
    const T* source = volume + x * operands.volume.pixel_stride +
                      (params.y.GetVolumeIndex(p0 + p) * params.x.count +
                       params.x.GetVolumeIndex(q0 + q)) *
                          operands.displacement_stride;
    float* tile =
        weights + (p * params.band.columns + q) * kWeightPitch + column;
    const auto row = [&](int i) {
      return (i - is_skewed * p) & (kTileRows - 1);
    };
    T values[kTileRows];
#pragma unroll
    for (int i = 0; i < kTileRows; ++i) {
      const int at = y + row(i) * params.y.step;
      const T* weight = source + at * operands.volume.row_stride;
      if constexpr (std::is_same_v<T, float>) {
        float* target = tile + row(i) * kTileColumns;
        if (IsWithin(at, height)) {
          __pipeline_memcpy_async(target, weight, sizeof(float));
        } else {
          *target = 0;
        }
      } else {
        values[i] = LoadOrZero<1>(weight, IsWithin(at, height)).at[0];
      }
    }
    if constexpr (!std::is_same_v<T, float>) {
#pragma unroll
      for (int i = 0; i < kTileRows; ++i) {
        tile[row(i) * kTileColumns] = float(values[i]);
      }
    }
  }
}

template <class Compare, int kRun, class T>
__device__ void AccumulateGradient(const Pack<T, kQuad> (&own)[kSpan],
                                   const T* other, const float* weights,
                                   float (&sums)[kSpan][kQuad]) {
  Pack<T, kQuad> partners[kSpan + kRun - 1];
#pragma unroll
  for (int i = 0; i < kSpan + kRun - 1; ++i) {
    partners[i] = LoadOrZero<kQuad>(other + i * kPackElements<T>, true);
  }
#pragma unroll
  for (int q = 0; q < kRun; ++q) {
    const auto weight = LoadOrZero<kSpan>(weights + q * kWeightPitch, true);
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
#pragma unroll
      for (int c = 0; c < kQuad; ++c) {
        sums[i][c] = fma(weight[i],
                         Compare::Differentiate(own[i][c], partners[i + q][c]),
                         sums[i][c]);
      }
    }
  }
}

// Pairs that do not exist have a weight of 0, which still turns an infinite or
// NaN partner into NaN. So a NaN is recomputed from the true pairs.
template <class Compare, class T>
__device__ void RecomputeFromPairs(const CorrelationOperands<T>& operands,
                                   int n, int y, int x, int group, int channel,
                                   int count) {
  for (int c = channel; c < channel + count; ++c) {
    *operands.result.At(n, y, x, group * operands.depth + c) =
        GatherGradient<Compare, 1>(operands, n, y, x, group, c).at[0];
  }
}

template <class T, class Compare, int kRun>
__global__ void __launch_bounds__(kThreads, 2) CorrelationBackwardSimtKernel(
    const __grid_constant__ SimtBackwardParams<T> params) {
  const CorrelationOperands<T>& operands = params.operands;
  const Band& band = params.band;
  int n = blockIdx.x;
  const int channel0 = params.slices.DivMod(n) * kChunks * kChunk;
  const int left = params.x.PopTile(n), top = params.y.PopTile(n);
  const int group = params.groups.DivMod(n);
  const int channels = int(operands.depth) - channel0;
  const int64_t first = group * operands.depth + channel0;

  // From the lowest bit: the row's parity, the quad, the span, the row's pair.
  const int quad = threadIdx.x / 2 % (kChunk / kQuad) * kQuad;
  const int column = threadIdx.x / 16 % kSpan * kSpan;
  const int row = threadIdx.x / 64 * 2 + threadIdx.x % 2;
  const int y = top + row * params.y.step;
  const auto x = [&](int i) { return left + (column + i) * params.x.step; };
  // How many of this thread's channels exist at its pixel `i`.
  const auto count = [&](int chunk, int i) {
    const bool inside = y < operands.own.height && x(i) < operands.own.width;
    return inside ? std::min(channels - chunk * kChunk - quad, +kQuad) : 0;
  };

  auto* other = reinterpret_cast<Pack<T>*>(shared_memory);
  auto* weights = reinterpret_cast<float*>(other + params.other.size);
  const T* partners =
      other[quad / kPackElements<T> * params.other.plane + column].at +
      quad % kPackElements<T>;
  float sums[kChunks][kSpan][kQuad] = {};
  for (int p0 = 0; p0 < params.y.count; p0 += band.rows) {
    for (int q0 = 0; q0 < params.x.count; q0 += band.columns) {
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const int done = chunk * kChunk;
        if (done >= channels) break;
        __syncthreads();
        StageTile<kBackwardPlanes<T>>(
            params, operands.other,
            {n, top + params.y.GetOffset(p0), left + params.x.GetOffset(q0),
             first + done, channels - done},
            params.other, other);
        if (chunk == 0) {
          StageWeights(params, operands.volume.At(n, 0, 0, group), top, left,
                       p0, q0, weights);
        }
        Pack<T, kQuad> own[kSpan];
#pragma unroll
        for (int i = 0; i < kSpan; ++i) {
          own[i] = LoadStrided<kQuad>(
              operands.own.At(n, y, x(i), first + done + quad),
              operands.own.channel_stride, count(chunk, i));
        }
        FinishStaging();
#pragma unroll 1
        for (int band_row = 0; band_row < band.rows; ++band_row) {
          const int p = StaggerBandRow(band_row, band.rows, row);
          const T* line =
              partners + params.other.GetRowOffset(row + p) * kPackElements<T>;
          const float* tiles = weights + p * band.columns * kWeightPitch +
                               row * kTileColumns + column;
#pragma unroll 1
          for (int q = 0; q < band.columns; q += kRun) {
            AccumulateGradient<Compare, kRun>(own, line + q * kPackElements<T>,
                                              tiles + q * kWeightPitch,
                                              sums[chunk]);
          }
        }
      }
    }
  }

  unsigned nan_mask = 0;
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    if (chunk * kChunk >= channels) break;
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      const int channel_count = count(chunk, i);
      if (channel_count <= 0) continue;
      Pack<T, kQuad> gradient;
#pragma unroll
      for (int c = 0; c < kQuad; ++c) {
        gradient.at[c] = T(sums[chunk][i][c] * operands.scale);
        if (isnan(sums[chunk][i][c])) nan_mask |= 1 << (chunk * kSpan + i);
      }
      T* result = operands.result.At(n, y, x(i), first + chunk * kChunk + quad);
      if (operands.packed) {
        StorePack(result, gradient);
      } else {
#pragma unroll
        for (int c = 0; c < kQuad; ++c) {
          if (c < channel_count)
            result[c * operands.result.channel_stride] = gradient.at[c];
        }
      }
    }
  }
  for (int bit = 0; nan_mask >> bit; ++bit) {
    const int chunk = bit / kSpan, i = bit % kSpan;
    if (nan_mask >> bit & 1) {
      RecomputeFromPairs<Compare>(operands, n, y, x(i), group,
                                  channel0 + chunk * kChunk + quad,
                                  count(chunk, i));
    }
  }
}

struct BackwardKernels {
  template <class T, class Compare, int kRun>
  static auto Get() {
    return CorrelationBackwardSimtKernel<T, Compare, kRun>;
  }
};

}  // namespace

bool BackwardInSimtTiles(const CorrelationPass& pass, const Device& device) {
  return TrySimtTiles<BackwardKernels>(pass, device);
}

}  // namespace vision_ops::cuda
