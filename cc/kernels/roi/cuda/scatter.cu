// The features' gradient in the RoI operators, as a gather. A warp owns a
// few pixels, finds the boxes over them, and adds those in their order.
#include "cc/kernels/roi/cuda/roi.cuh"

namespace vision_ops::cuda {
namespace {

constexpr int kSpan =
    4;  // A thread's pixels of one row, which share its loads.

// The range from the minimum to the maximum of some indices below `limit`.
// Zero-initialised it is empty, and the order of insertions does not matter.
struct alignas(8) AtomicRange {
  __device__ void Add(int index, int limit) {
    atomicMax(&inverted_begin, limit - index);
    atomicMax(&end, index + 1);
  }
  constexpr int begin(int limit) const { return limit - inverted_begin; }

  int inverted_begin, end;
};

struct alignas(16) BoxBounds {
  int top, bottom, left, right;  // All 0 for a box that adds nothing.
  int64_t image;
  bool mirrored[2];
};

// The transposed taps of a batch of boxes.
template <class S>
struct TransposedTaps {
  struct Axis {
    // A box's weights form a band, in which each tap has its own slot.
    __device__ S* GetWeights(int64_t box, int bin, bool mirrored) const {
      return weights + box * capacity +
             TapRule::kOverlap * (mirrored ? bins - 1 - bin : bin);
    }

    int bins;
    int64_t pitch, capacity;  // Of `covering` and `weights`, per box.
    AtomicRange* covering;    // For each pixel, the bins with a tap on it.
    S* weights;
  };

  TransposedTaps(const RoiPooling& problem, int level, const Device& device)
      : planner(problem), level(level) {
    const ImageSize& size = problem.levels[level].size;
    int64_t per_box = sizeof(BoxBounds);
    for (int i = 0; i < 2; ++i) {
      const int64_t pitch = RoundUp(i ? size.width : size.height, kSpan);
      const int bins = planner.bins[i];
      axes[i] = {bins, pitch, RoundUp(pitch + TapRule::kOverlap * bins, kSpan)};
      per_box += pitch * sizeof(AtomicRange) + axes[i].capacity * sizeof(S);
    }
    batches = SplitIntoBatches(problem, per_box);
    // One block, so that one call clears it.
    bytes = batches.size * per_box + size.batch * sizeof(AtomicRange);
    char* next = AllocateScratch<char>(bytes, device);
    const auto allocate_array = [&](auto*& array, int64_t per_box) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(next);
      next += batches.size * per_box * sizeof(*array);
    };
    allocate_array(bounds, 1);
    for (Axis& axis : axes)
      allocate_array(axis.covering, axis.pitch),
          allocate_array(axis.weights, axis.capacity);
    images = reinterpret_cast<AtomicRange*>(next);
  }

  TapPlanner planner;
  int level;
  Tiling batches;
  int64_t bytes;
  BoxBounds* bounds;
  Axis axes[2];
  AtomicRange* images;  // Each image's boxes.
};

template <class S>
__global__ void RoiWriteTransposedTapsKernel(
    const __grid_constant__ TransposedTaps<S> taps) {
  const TapPlanner& planner = taps.planner;
  const TapRule& rule = planner.rule;
  ForEach(planner.items(), [&](int64_t index) {
    const PlannedBin at = planner.GetBin(index);
    const Box& box = at.box;
    if (!box.finite || box.level != taps.level) return;
    const auto& axis = taps.axes[at.axis];
    S* weights = axis.GetWeights(at.index, at.bin,
                                 rule.IsMirrored(at.axis ? box.x : box.y));
    planner.ForEachTap<S>(at, false, [&](const Tap<S>& tap) {
      weights[tap.pixel] = tap.weight;
      axis.covering[at.index * axis.pitch + tap.pixel].Add(at.bin, axis.bins);
    });
    if (at.axis != 0 || at.bin != 0) return;
    const Range rows = rule.GetExtent(at.along[0]),
                columns = rule.GetExtent(at.along[1]);
    taps.bounds[at.index] = {
        int(rows.begin),    int(rows.end),
        int(columns.begin), int(columns.end),
        box.image,          {rule.IsMirrored(box.y), rule.IsMirrored(box.x)}};
    taps.images[box.image].Add(at.index, planner.boxes.size());
  });
}

template <class Vector>
struct FeatureGradientParams {
  using S = typename Vector::S;

  FeatureGradientParams(const RoiPooling& problem, int level,
                        const Tensor& grad, const Tensor& tensor,
                        const Device& device)
      : taps(problem, level, device),
        grad(Image(problem.output, problem.layout, grad)),
        result(Image(tensor, problem.layout)),
        partition(problem.output.channels, Vector::kSize,
                  result.channel_stride == 1),
        across_bits(
            std::min(5 - partition.lane_bits, partition.channels_last ? 1 : 2)),
        tile_rows(kWarp >> (partition.lane_bits + across_bits)),
        slices(CeilDiv(partition.count.value(), partition.lanes())),
        sets(problem.GetChannelSetCount()),
        set_columns(problem.output.width),
        across(CeilDiv(result.width, kSpan << across_bits)),
        down(CeilDiv(result.height, tile_rows)),
        warps(problem.list.batch * down.value() * across.value() *
              sets.value() * slices.value()) {
    if (taps.batches.count() > 1)
      partial_sums = AllocateScratch<S>(tensor.shape.elements(), device);
  }

  TransposedTaps<S> taps;
  ImageView<typename Vector::Out> grad, result;
  ChannelPartition partition;
  // A warp's lanes are 2^across_bits spans wide, and `tile_rows` high.
  int across_bits, tile_rows;
  Divisor64 slices, sets, set_columns, across, down;
  int64_t warps;
  S* partial_sums =
      nullptr;       // The sums between batches, laid out like the result.
  bool first, last;  // Whether this batch is.
};

// Adds the contribution of one box's `allowed` bins to the span at (y, x).
template <class Vector>
__device__ void AddBox(const FeatureGradientParams<Vector>& params,
                       const Vector& vector, int box, int y, int x,
                       const Range (&allowed)[2],
                       typename Vector::Sums (&sums)[kSpan]) {
  using S = typename Vector::S;
  const auto &down = params.taps.axes[0], &across = params.taps.axes[1];
  const AtomicRange rows = down.covering[box * down.pitch + y];
  const int top = std::max<int>(rows.begin(down.bins), allowed[0].begin);
  const int bottom = std::min<int>(rows.end, allowed[0].end);
  AtomicRange columns[kSpan], all{};
#pragma unroll
  for (int i = 0; i < kSpan; ++i) {
    columns[i] = across.covering[box * across.pitch + x + i];
    all = {std::max(all.inverted_begin, columns[i].inverted_begin),
           std::max(all.end, columns[i].end)};
  }
  if (bottom <= top) return;
  const bool* mirrored = params.taps.bounds[box].mirrored;
  const auto* grad = params.grad.At(params.taps.planner.boxes.begin + box, 0);
  const int right = std::min<int>(all.end, allowed[1].end);
#pragma unroll 1
  for (int j = std::max<int>(all.begin(across.bins), allowed[1].begin);
       j < right; j += 2) {
    S weights[2][kSpan];
    typename Vector::Sums blended[2] = {};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const S* band = across.GetWeights(box, j + k, mirrored[1]) + x;
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        const bool has_weight = columns[i].begin(across.bins) <= j + k &&
                                j + k < std::min(columns[i].end, right);
        weights[k][i] = has_weight ? band[i] : 0;
      }
    }
#pragma unroll 1
    for (int i = top; i < bottom; ++i) {
      const S weight = down.GetWeights(box, i, mirrored[0])[y];
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        AddScaled(weight,
                  vector.Load(grad + (i * params.grad.row_stride +
                                      (j + k) * params.grad.pixel_stride),
                              params.grad.channel_stride,
                              weight != 0 && j + k < right),
                  blended[k]);
      }
    }
#pragma unroll
    for (int k = 0; k < 2; ++k) {
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        if (weights[k][i] != 0) AddScaled(weights[k][i], blended[k], sums[i]);
      }
    }
  }
}

template <class Vector>
__global__ void RoiFeatureGradientKernel(
    const __grid_constant__ FeatureGradientParams<Vector> params) {
  const auto& taps = params.taps;
  const auto& result = params.result;
  ForEachWarp(params.warps, [&](int64_t n) {
    const int64_t index = params.slices.DivMod(n) * params.partition.lanes() +
                          (GetLane() & (params.partition.lanes() - 1));
    const int64_t set = params.sets.DivMod(n);
    const int tile_columns = kSpan << params.across_bits;
    const int left = params.across.DivMod(n) * tile_columns;
    const int top = params.down.DivMod(n) * params.tile_rows;
    const int span = GetLane() >> params.partition.lane_bits;
    const int y = top + (span >> params.across_bits);
    const int x = left + (span * kSpan & (tile_columns - 1));
    const bool is_active = index < params.partition.count.value() &&
                           y < result.height && x < result.width;
    const Vector vector(params.partition, index);
    Range allowed[2] = {{0, INT32_MAX}, {0, INT32_MAX}};
    if (params.sets.value() > 1) {
      int64_t row = set;
      allowed[1] = Range{0, 1} + params.set_columns.DivMod(row);
      allowed[0] = Range{0, 1} + row;
    }

    typename Vector::Sums sums[kSpan] = {};
    const AtomicRange boxes = taps.images[n];
    for (int first = boxes.begin(taps.planner.boxes.size()); first < boxes.end;
         first += kWarp) {
      const BoxBounds box =
          taps.bounds[std::min(first + GetLane(), boxes.end - 1)];
      const bool overlaps = first + GetLane() < boxes.end && box.image == n &&
                            box.top < top + params.tile_rows &&
                            top < box.bottom &&
                            box.left < left + tile_columns && left < box.right;
      for (unsigned found = __ballot_sync(kAllLanes, overlaps);
           found && is_active; found &= found - 1) {
        AddBox(params, vector, first + __ffs(found) - 1, y, x, allowed, sums);
      }
    }

    const int64_t stride = result.channel_stride * params.sets.value();
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      if (!is_active || x + i >= result.width) break;
      auto* pixel = result.At(n, y, x + i, set);
      if (params.partial_sums) {
        vector.ForEachChannel([&](int c, int64_t channel) {
          auto& partial_sums =
              params.partial_sums[pixel - result.data + channel * stride];
          partial_sums = params.first ? sums[i][c] : sums[i][c] += partial_sums;
        });
      }
      if (params.last) vector.Store(pixel, stride, sums[i]);
    }
  });
}

}  // namespace

void ScatterRoiGradient(const RoiPooling& problem, int level,
                        const Tensor& grad, const Tensor& result,
                        const Device& device) {
  WithChannelVector(
      result.dtype, IsPacked(problem, result, grad), [&](auto vector) {
        using Vector = decltype(vector);
        FeatureGradientParams<Vector> params(problem, level, grad, result,
                                             device);
        auto& taps = params.taps;
        for (int64_t i = 0; i < taps.batches.count(); ++i) {
          taps.planner.boxes = taps.batches[i];
          params.first = i == 0, params.last = i + 1 == taps.batches.count();
          Clear(taps.bounds, taps.bytes, device);
          Launch(RoiWriteTransposedTapsKernel<typename Vector::S>,
                 MakeGrid(taps.planner.items()), taps, device);
          Launch(RoiFeatureGradientKernel<Vector>, MakeWarpGrid(params.warps),
                 params, device);
        }
      });
}

}  // namespace vision_ops::cuda
