// The functors of `correlation_lookup`, and the kernels that interpolate
// between its table and its output.
#include "cc/kernels/lookup/cuda/lookup.cuh"

namespace vision_ops::cuda {
namespace {

template <class T>
struct InterpolationParams {
  using S = AccumulatorType<T>;

  InterpolationParams(const Lookup& problem, const Tensor& tensor,
                      const Device& device)
      : table(problem, device),
        levels(problem.levels),
        points(table.points),
        outputs(problem.GetOutputsPerLevel()),
        output(Image(problem.GetSizeWithChannels(problem.levels * outputs),
                     problem.layout, tensor)),
        output_rows(table.rows - 1),
        entry_columns(table.columns),
        lane_bits(output.channel_stride == 1 && outputs > 16 ? 4 : 2) {}

  constexpr int64_t GetThreadCount() const {
    return table.points * table.levels << lane_bits;
  }

  // Calls `body(level, window, entries, outputs, lane)` for each window, in the
  // order of the output, with 2^lane_bits threads.
  template <class Body>
  __device__ void ForEachWindow(const Body& body) const {
    ForEach(GetThreadCount(), [&](int64_t index) {
      const bool last = output.channel_stride == 1;
      int64_t rest = index >> lane_bits;
      const int64_t fast = (last ? levels : points).DivMod(rest);
      const int level = last ? fast : rest;
      int64_t n = last ? rest : fast;
      const int64_t pixel = table.pixels.DivMod(n);
      body(level, table.GetWindow(level, n, pixel), table.At(level, n, pixel),
           GetOutputs(level, n, pixel), int(index) & ((1 << lane_bits) - 1));
    });
  }

  __device__ T* GetOutputs(int level, int64_t n, int64_t pixel) const {
    return output.At(n, pixel) + level * outputs * output.channel_stride;
  }

  // The table's entries around a window's output `index`.
  __device__ void LoadCorners(int level, const Window<S>& window,
                              const S* entries, int index,
                              S (&corners)[2][2]) const {
    const int row = output_rows.DivMod(index), column = index;
    const int height = window.overlaps_level ? table.height(level) : 0;
    entries += row * table.columns + column;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const bool inside =
          IsWithin(window.top + row + i / 2, height) &&
          IsWithin(window.left + column + i % 2, table.width(level));
      corners[i / 2][i % 2] =
          LoadOrZero<1>(entries + i / 2 * table.columns + i % 2, inside)[0];
    }
  }

  DotProductTable<S> table;
  Divisor64 levels, points;
  int outputs;          // Of a window.
  ImageView<T> output;  // Or its gradient.
  Divisor output_rows, entry_columns;
  int lane_bits;
  ImageView<S> coords_gradient;
};

// Exactly on a pixel it ignores the neighbour, which may be NaN.
template <class S>
__device__ S Lerp(S first, S second, S fraction) {
  return fraction == 0 ? first : fma(fraction, second, (1 - fraction) * first);
}

template <class T>
__global__ void LookupInterpolateKernel(
    const __grid_constant__ InterpolationParams<T> params) {
  using S = AccumulatorType<T>;
  params.ForEachWindow([&](int level, const Window<S>& window, const S* entries,
                           T* outputs, int lane) {
    const S scale = window.finite ? params.table.scale : S(NAN);
#pragma unroll 3
    for (int i = lane; i < params.outputs; i += 1 << params.lane_bits) {
      S at[2][2];
      params.LoadCorners(level, window, entries, i, at);
      outputs[i * params.output.channel_stride] =
          T(scale * Lerp(Lerp(at[0][0], at[0][1], window.across),
                         Lerp(at[1][0], at[1][1], window.across), window.down));
    }
  });
}

// With a warp for each pixel.
template <class T>
__global__ void LookupCoordinateGradientKernel(
    const __grid_constant__ InterpolationParams<T> params) {
  using S = AccumulatorType<T>;
  const DotProductTable<S>& table = params.table;
  ForEachWarp(table.points, [&](int64_t n) {
    const int64_t pixel = table.pixels.DivMod(n);
    S x = 0, y = 0;
    for (int level = 0; level < table.levels; ++level) {
      const Window<S> window = table.GetWindow(level, n, pixel);
      const T* upstream = params.GetOutputs(level, n, pixel);
      for (int i = GetLane(); window.overlaps_level && i < params.outputs;
           i += kWarp) {
        S at[2][2];
        params.LoadCorners(level, window, table.At(level, n, pixel), i, at);
        const S grad = S(upstream[i * params.output.channel_stride]);
        x = fma(grad * table.x_scale(level),
                Lerp(at[0][1] - at[0][0], at[1][1] - at[1][0], window.down), x);
        y = fma(grad * table.y_scale(level),
                Lerp(at[1][0] - at[0][0], at[1][1] - at[0][1], window.across),
                y);
      }
    }
    x = SumOverLanes(x), y = SumOverLanes(y);
    if (GetLane() != 0) return;
    S* result = params.coords_gradient.At(n, pixel);
    result[0] = x * table.scale;
    result[params.coords_gradient.channel_stride] = y * table.scale;
  });
}

template <class T>
__global__ void LookupInterpolateTransposedKernel(
    const __grid_constant__ InterpolationParams<T> params) {
  using S = AccumulatorType<T>;
  const int rows = params.table.rows - 1, columns = params.table.columns - 1;
  params.ForEachWindow([&](int, const Window<S>& window, S* entries,
                           const T* upstream, int lane) {
#pragma unroll 2
    for (int i = lane; i < params.table.area(); i += 1 << params.lane_bits) {
      int row = i;
      const int column = params.entry_columns.DivMod(row);
      const auto load = [&](int y, int x) {
        return LoadOrZero<1>(
            upstream + (x * rows + y) * params.output.channel_stride,
            IsWithin(y, rows) && IsWithin(x, columns))[0];
      };
      const auto blend_row = [&](int y) {
        return Lerp(load(y, column), load(y, column - 1), window.across);
      };
      entries[i] = Lerp(blend_row(row), blend_row(row - 1), window.down);
    }
  });
}

template <class S>
void FillTable(const Lookup& problem, const DotProductTable<S>& table,
               const Device& device) {
  WithElementTypes<S>(problem.a.dtype, [&](auto, auto element) {
    using E = decltype(element);
    if constexpr (std::is_same_v<E, S>) {
      ComputeDotProducts(problem, table, device);
    } else {
      ComputeDotProductsOnTensorCores<E>(problem, table, device);
    }
  });
}

}  // namespace

void Forward(const Lookup& problem, const Tensor& result,
             const Device& device) {
  WithType(result.dtype, [&](auto element) {
    using T = decltype(element);
    const InterpolationParams<T> params(problem, result, device);
    FillTable(problem, params.table, device);
    Launch(LookupInterpolateKernel<T>, MakeGrid(params.GetThreadCount()),
           params, device);
  });
}

void Backward(const Lookup& problem, Gradient gradient, const Tensor& result,
              const Device& device) {
  WithType(gradient.grad.dtype, [&](auto element) {
    using T = decltype(element);
    InterpolationParams<T> params(problem, gradient.grad, device);
    const DotProductTable<AccumulatorType<T>>& table = params.table;
    if (gradient.wrt == 2) {
      FillTable(problem, table, device);
      params.coords_gradient =
          ImageView<AccumulatorType<T>>(Image(result, problem.layout));
      return Launch(LookupCoordinateGradientKernel<T>,
                    MakeWarpGrid(table.points), params, device);
    }
    Launch(LookupInterpolateTransposedKernel<T>,
           MakeGrid(params.GetThreadCount()), params, device);
    gradient.wrt == 0 ? ComputeGradientOfA(problem, table, result, device)
                      : ComputeGradientOfB(problem, table, result, device);
  });
}

}  // namespace vision_ops::cuda
