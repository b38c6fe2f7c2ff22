#include "cc/kernels/roi/cpu/resize.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/roi/cpu/box_extent.h"
#include "cc/kernels/roi/cpu/box_gradient_sums.h"

namespace vision_ops::cpu {
namespace {

// Up to this count, a pixel fits into one vector.
constexpr int64_t kMaxNarrowChannels = 4;
// Up to this count, sorting costs more than the cache misses that it saves.
constexpr int64_t kMaxUnsortedChannels = 32;

constexpr int64_t kTaskElements = 8192;

// Each band plans the x taps again, so bands are tall unless that would leave
// too few tasks.
int64_t GetMaxBandHeight(const Image& bins) {
  const int64_t band_count = CeilDiv(16, bins.batch);
  return std::max(std::min<int64_t>(CeilDiv(bins.height, band_count), 128),
                  kTaskElements / (bins.width * bins.channels));
}

// A task is a range of boxes or, if they are large, a band of one box's bin
// rows. Neither depends on the thread count.
struct ResizePlan {
  ResizePlan(const RoiPooling& problem, const Image& bins)
      : problem(problem),
        map(problem.levels[0].size, problem.layout,
            *problem.levels[0].features),
        bins(bins),
        plane_count(problem.layout == Layout::kChannelsFirst ? bins.channels
                                                             : 1),
        bin_rows(Tiling::MakeEven(bins.height, GetMaxBandHeight(bins))),
        boxes(Tiling::MakeEven(
            bins.batch,
            bin_rows.count() > 1 ? 1 : kTaskElements / bins.batch_stride)),
        work(8.0 * bins.batch * bins.batch_stride) {
    if (bins.channels > kMaxUnsortedChannels)
      sorted_boxes = GetSortedBoxes(problem);
  }

  int64_t GetTaskCount() const { return boxes.count() * bin_rows.count(); }

  // Calls `body(box, box_index, band_index, params)` on each plane of each box
  // of `task`, in the order of the bins' addresses. The capacity of the bins
  // ends with those of the task.
  template <class T, class Body>
  void Run(int64_t task, TapPairPlanner<T>& planner, const Body& body) const {
    const int64_t band_index = task % bin_rows.count();
    const Range rows = bin_rows.PopTile(task), box_range = boxes[task];
    for (int64_t i = box_range.begin; i < box_range.end; ++i) {
      const int64_t k = sorted_boxes.empty() ? i : sorted_boxes[i].index;
      const Box box = problem.ReadBox(k);
      const auto [y, x] = planner.Plan(box, rows);
      for (int64_t plane = 0; plane < plane_count; ++plane) {
        const int64_t capacity =
            rows.size() < bins.height || !sorted_boxes.empty()
                ? rows.size() * bins.row_stride
                : (box_range.end - k) * bins.batch_stride -
                      plane * bins.first.channel_stride;
        body(
            box, k, band_index,
            ResizeParams<T>{y, x, map.At(box.image, 0, 0, plane).data,
                            map.dtype(), map.row_stride, map.first.pixel_stride,
                            (map.batch - box.image) * map.batch_stride -
                                plane * map.first.channel_stride,
                            bins.At(k, rows.begin, 0, plane).data, capacity});
      }
    }
  }

  const RoiPooling& problem;
  const Image map, bins;
  const int64_t plane_count;
  const Tiling bin_rows, boxes;
  const double work;
  std::vector<BoxExtent> sorted_boxes;  // Empty if they keep their order.
};

// Sets `params.row_buffer` and what depends on it, if the crop is wide and its
// bins are close enough together to repay blending the pixels between them.
template <class T>
void PlanRowBlending(ResizeParams<T>& params, Scratch<T>& scratch) {
  const TapPairs<T>& x = params.x;
  if (x.bins < 32 || params.channels > kMaxNarrowChannels) return;
  int32_t first = x.pixels[0], last = first, zero_count = 0;
  for (int64_t j = 0; j < x.bins; ++j) {
    first = std::min(first, x.pixels[j]), last = std::max(last, x.pixels[j]);
    zero_count += (x.first_weights[j] == 0) + (x.second_weights[j] == 0);
  }
  if (last - first > 4 * x.bins) return;
  params.blended_pixels = {first, last + 2};
  params.row_buffer = scratch.Reserve(
      params.blended_pixels.size() * params.channels + kCacheLineElements<T>);
  params.has_zero_weights = zero_count > 0;
}

template <class T>
void ResizeBoxes(const ResizePlan& plan, bool stream, const ThreadPool& pool) {
  const auto simd = RoiSimd<T>::Get();
  pool.RunWorkers(plan.GetTaskCount(), plan.work, [&](TaskQueue& tasks) {
    TapPairPlanner<T> planner(plan.problem);
    Scratch<T> row_scratch;
    for (int64_t task; tasks.TryPop(task);) {
      plan.Run(task, planner,
               [&](const Box& box, int64_t, int64_t, ResizeParams<T> params) {
                 PlanRowBlending(params, row_scratch);
                 simd.resize(params,
                             box.finite ? plan.problem.fill
                                        : std::numeric_limits<T>::quiet_NaN(),
                             stream);
               });
    }
  });
}

// Owns the BinDerivatives of an axis, which are the same for every box.
template <class T>
class DerivativeTable {
 public:
  DerivativeTable(int64_t bins, int64_t size)
      : low_(RoundUp(bins, TapPairs<T>::kBlockSize)), high_(low_.size()) {
    const CropAxis axis({{}, 1, bins, size});
    for (int64_t i = 0; i < bins; ++i) {
      const Interval derivatives = axis.GetDerivatives(i);
      low_[i] = derivatives.low, high_[i] = derivatives.high;
    }
  }

  BinDerivatives<T> GetFrom(int64_t bin) const {
    return {&low_[bin], &high_[bin]};
  }

 private:
  std::vector<T> low_, high_;
};

template <class T>
void ComputeBoxGradient(const ResizePlan& plan, const Tensor& result,
                        const ThreadPool& pool) {
  const RoiPooling& problem = plan.problem;
  const auto simd = RoiSimd<T>::Get();
  const DerivativeTable<T> y(plan.bins.height, plan.map.height),
      x(plan.bins.width, plan.map.width);
  BoxGradientSums sums(plan.bins.batch, plan.bin_rows.count());
  pool.RunWorkers(plan.GetTaskCount(), plan.work, [&](TaskQueue& tasks) {
    TapPairPlanner<T> planner(problem);
    for (int64_t task; tasks.TryPop(task);) {
      plan.Run(task, planner,
               [&](const Box&, int64_t box_index, int64_t band_index,
                   const ResizeParams<T>& params) {
                 simd.add_resize_box_gradient(
                     params, y.GetFrom(plan.bin_rows[band_index].begin),
                     x.GetFrom(0), sums.At(box_index, band_index));
               });
    }
  });
  sums.Write(problem.list, result);
}

}  // namespace

bool CanResize(const RoiPooling& problem) {
  const ImageSize& map = problem.levels[0].size;
  // Other channel counts would need masked vectors or a transpose.
  const bool fits_vectors =
      map.channels <= kMaxNarrowChannels ||
      (problem.layout == Layout::kChannelsLast && map.channels % 8 == 0);
  // Of a wide pixel's four corners, a nearest crop would discard three.
  if (problem.rule.kind == TapRule::Kind::kNearestCrop &&
      map.channels > kMaxNarrowChannels)
    return false;
  return problem.rule.is_crop() && fits_vectors && map.height > 1 &&
         map.width > 1;
}

void ResizeForward(const RoiPooling& problem, const Tensor& result,
                   const ThreadPool& pool) {
  const ResizePlan plan(problem, {problem.output, problem.layout, result});
  const bool stream = ShouldStream(result, plan.bins.first.pixel_stride);
  WithAccumulator(result.dtype, [&](auto zero) {
    ResizeBoxes<decltype(zero)>(plan, stream, pool);
  });
}

void ComputeResizeBoxGradient(const RoiPooling& problem, const Image& grad,
                              const Tensor& result, const ThreadPool& pool) {
  WithAccumulator(result.dtype, [&](auto zero) {
    ComputeBoxGradient<decltype(zero)>({problem, grad}, result, pool);
  });
}

}  // namespace vision_ops::cpu
