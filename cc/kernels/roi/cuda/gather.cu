// The passes that read the features box by box: forward, and the boxes'
// gradient. A thread has one vector of channels of one bin.
#include "cc/kernels/roi/cuda/tap_lists.cuh"

namespace vision_ops::cuda {
namespace {

// The items that a warp sums for the boxes' gradient.
constexpr int kChunkItems = 8 * kWarp;

template <class Vector>
struct RoiGatherParams {
  using S = typename Vector::S;

  // One thread's bin, and where the map's pixel (0, 0) has its channels.
  struct Item {
    Vector vector;
    typename Vector::Out* bin;
    const typename Vector::In* origin;  // Null for a box that is not finite.
    int64_t row_stride, pixel_stride, channel_stride;
    Range y, x;
  };

  RoiGatherParams(const RoiPooling& problem, const Tensor& tensor,
                  bool derivatives, const Device& device)
      : taps(problem, derivatives, device),
        output(Image(problem.output, problem.layout, tensor)),
        partition(problem.output.channels, Vector::kSize,
                  output.channel_stride == 1),
        bins(problem.output.height * problem.output.width),
        columns(problem.output.width),
        sets(problem.GetChannelSetCount()),
        fill(problem.fill) {
    for (size_t i = 0; i < problem.levels.size(); ++i) {
      levels[i] = ImageView<typename Vector::In>(
          Image(*problem.levels[i].features, problem.layout));
    }
  }

  constexpr int64_t per_box() const {
    return bins.value() * partition.count.value();
  }

  __device__ Item GetItem(int64_t box) const {
    int64_t bin;
    const Vector vector(partition, partition.PopVector(box, bins, bin));
    int64_t i = bin;
    const int j = columns.DivMod(i);
    const auto source = taps.sources[box];
    const auto& map = levels[std::max(source.level, 0)];
    return {vector,
            output.At(taps.planner.boxes.begin + box, bin),
            source.level < 0 ? nullptr
                             : map.At(source.image, 0, 0, sets > 1 ? bin : 0),
            map.row_stride,
            map.pixel_stride,
            map.channel_stride * sets,
            taps.GetRange(0, box, i),
            taps.GetRange(1, box, j)};
  }

  TapLists<S> taps;
  ImageView<typename Vector::In> levels[kMaxLevels];
  ImageView<typename Vector::Out> output;  // Or its gradient.
  ChannelPartition partition;
  Divisor64 bins, columns;
  int64_t sets;
  S fill;
};

// Two taps, of which the second has no weight if the list ends before it.
template <class S>
struct TapPair {
  __device__ TapPair(const WeightedPixel<S>* taps, int left, int64_t stride) {
    const WeightedPixel<S> first = taps[0], second = taps[left > 1];
    offsets[0] = first.pixel * stride, offsets[1] = second.pixel * stride;
    weights[0] = first.value, weights[1] = left > 1 ? second.value : 0;
  }

  int64_t offsets[2];
  S weights[2];
};

template <class Vector>
__global__ void RoiForwardKernel(
    const __grid_constant__ RoiGatherParams<Vector> params) {
  using S = typename Vector::S;
  ForEach(
      params.taps.planner.boxes.size() * params.per_box(), [&](int64_t index) {
        const auto at = params.GetItem(index);
        const int64_t stride = params.output.channel_stride;
        const int rows = at.y.size(), columns = at.x.size();
        if (rows == 0 || columns == 0) {
          return at.vector.Fill(at.bin, stride,
                                at.origin ? params.fill : S(NAN));
        }
        const WeightedPixel<S>* y = params.taps.axes[0].weights + at.y.begin;
        const WeightedPixel<S>* x = params.taps.axes[1].weights + at.x.begin;
        if (rows == 1 && columns == 1 && y->value == 1 && x->value == 1) {
          const int64_t offset =
              y->pixel * at.row_stride + x->pixel * at.pixel_stride;
          return at.vector.Copy(at.origin + offset, at.channel_stride, at.bin,
                                stride);
        }
        typename Vector::Sums sums = {};
#pragma unroll 1
        for (int i = 0; i < rows; i += 2) {
          const TapPair<S> down(y + i, rows - i, at.row_stride);
#pragma unroll 1
          for (int j = 0; j < columns; j += 2) {
            const TapPair<S> across(x + j, columns - j, at.pixel_stride);
            at.vector.AddBilinear(at.origin, at.channel_stride, down.offsets,
                                  across.offsets, down.weights, across.weights,
                                  sums);
          }
        }
        at.vector.Store(at.bin, stride, sums);
      });
}

// Each box's items are split into chunks, and each chunk yields the derivatives
// with respect to y.low, y.high, x.low and x.high.
template <class S>
struct PartialSums {
  Divisor64 chunks;
  S (*sums)[4];
};

template <class Vector>
struct BoxGradientParams : RoiGatherParams<Vector> {
  PartialSums<typename Vector::S> partials;
};

template <class Vector>
__global__ void RoiBoxGradientKernel(
    const __grid_constant__ BoxGradientParams<Vector> params) {
  using S = typename Vector::S;
  const auto &down = params.taps.axes[0], &across = params.taps.axes[1];
  const Divisor64& chunks = params.partials.chunks;
  ForEachWarp(
      params.taps.planner.boxes.size() * chunks.value(), [&](int64_t warp) {
        int64_t box = warp;
        const int64_t first = chunks.DivMod(box) * kChunkItems;
        const int64_t end = std::min(first + kChunkItems, params.per_box());
        S sums[4] = {};
#pragma unroll 1
        for (int64_t item = first + GetLane(); item < end; item += kWarp) {
          const auto at = params.GetItem(box * params.per_box() + item);
          const auto grad =
              at.vector.Load(at.bin, params.output.channel_stride);
#pragma unroll 1
          for (int64_t i = at.y.begin; i < at.y.end; ++i) {
            const WeightedPixel<S> y = down.weights[i];
            const auto* row = at.origin + y.pixel * at.row_stride;
            S value = 0, by_x[2] = {};
#pragma unroll 2
            for (int64_t j = at.x.begin; j < at.x.end; ++j) {
              const WeightedPixel<S> x = across.weights[j];
              const S dot =
                  Dot(grad, at.vector.Load(row + x.pixel * at.pixel_stride,
                                           at.channel_stride));
              value = fma(x.value, dot, value);
              AddScaled(dot, Pack<S, 2>(across.derivatives[j]), by_x);
            }
            const Pack<S, 2> by_y = down.derivatives[i];
#pragma unroll
            for (int side = 0; side < 2; ++side) {
              sums[side] = fma(by_y[side], value, sums[side]);
              sums[2 + side] = fma(y.value, by_x[side], sums[2 + side]);
            }
          }
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const S sum = SumOverLanes(sums[i]);
          if (GetLane() == 0) params.partials.sums[warp][i] = sum;
        }
      });
}

template <class S>
struct BoxGradientSumParams {
  BoxList list;
  Range boxes;
  PartialSums<S> partials;
  void* result;
};

template <class S>
__global__ void RoiBoxGradientSumKernel(
    const __grid_constant__ BoxGradientSumParams<S> params) {
  const int64_t count = params.partials.chunks.value();
  ForEach(params.boxes.size(), [&](int64_t box) {
    std::array<double, 4> derivatives{};
    for (int64_t part = box * count; part < (box + 1) * count; ++part) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        derivatives[i] += params.partials.sums[part][i];
    }
    params.list.WriteGradient(params.boxes.begin + box, derivatives,
                              params.result);
  });
}

// Calls `body` with the ChannelVector type for the features and the output's
// bins.
template <class Body>
void WithChannelVectorFor(const RoiPooling& problem, const Tensor& bins,
                          const Body& body) {
  bool packed = true;
  for (const auto& level : problem.levels) {
    packed &= IsPacked(problem, *level.features, bins);
  }
  WithImageChannelVector(problem.levels[0].features->dtype, packed, body);
}

}  // namespace

void Forward(const RoiPooling& problem, const Tensor& result,
             const Device& device) {
  if (TryCropNarrowImage(problem, result, device)) return;
  WithChannelVectorFor(problem, result, [&](auto vector) {
    using Vector = decltype(vector);
    RoiGatherParams<Vector> params(problem, result, false, device);
    params.taps.ForEachBatch(device, [&](int64_t boxes) {
      Launch(RoiForwardKernel<Vector>, MakeGrid(boxes * params.per_box()),
             params, device);
    });
  });
}

void Backward(const RoiPooling& problem, Gradient gradient,
              const Tensor& result, const Device& device) {
  if (gradient.wrt < static_cast<int>(problem.levels.size())) {
    return ScatterRoiGradient(problem, gradient.wrt, gradient.grad, result,
                              device);
  }
  WithChannelVectorFor(problem, gradient.grad, [&](auto vector) {
    using Vector = decltype(vector);
    using S = typename Vector::S;
    BoxGradientParams<Vector> params{{problem, gradient.grad, true, device},
                                     {Divisor64(), nullptr}};
    const int64_t chunks = CeilDiv(params.per_box(), kChunkItems);
    params.partials = {
        Divisor64(chunks),
        AllocateScratch<S[4]>(params.taps.batches.size * chunks, device)};
    params.taps.ForEachBatch(device, [&](int64_t boxes) {
      Launch(RoiBoxGradientKernel<Vector>, MakeWarpGrid(boxes * chunks), params,
             device);
      Launch(RoiBoxGradientSumKernel<S>, MakeGrid(boxes),
             {problem.list, params.taps.planner.boxes, params.partials,
              result.data},
             device);
    });
  });
}

}  // namespace vision_ops::cuda
