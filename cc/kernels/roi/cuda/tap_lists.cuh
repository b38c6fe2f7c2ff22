// The taps of the RoI operators as a list for each bin, and the kernel that
// writes them.
#ifndef CC_KERNELS_ROI_CUDA_TAP_LISTS_CUH_
#define CC_KERNELS_ROI_CUDA_TAP_LISTS_CUH_

#include "cc/kernels/roi/cuda/roi.cuh"

namespace vision_ops::cuda {

template <class S>
struct alignas(2 * sizeof(S)) WeightedPixel {
  int pixel;
  S value;
};

struct alignas(8) TapSpan {
  int start, count;
};

// The taps of a batch of boxes, as a list for each bin. Each list starts at
// an offset that its thread computes without synchronisation.
template <class S>
struct TapLists {
  struct Axis {
    int64_t capacity;  // For taps, per box.
    TapSpan* spans;
    WeightedPixel<S>* weights;
    Pack<S, 2>* derivatives;  // For the low and high end, or null.
  };
  struct alignas(16) Source {
    int64_t image;
    int level;  // Negative for a box that is not finite.
  };

  TapLists(const RoiPooling& problem, bool derivatives, const Device& device)
      : planner(problem) {
    int64_t bytes = sizeof(Source);
    for (int axis = 0; axis < 2; ++axis) {
      int64_t size = 0;
      for (const RoiPooling::Level& level : problem.levels) {
        size = std::max(size, axis ? level.size.width : level.size.height);
      }
      const int64_t bins = planner.bins[axis],
                    max_taps = problem.rule.GetMaxTaps();
      axes[axis].capacity =
          max_taps ? max_taps * bins : size + TapRule::kOverlap * bins;
      bytes += bins * sizeof(TapSpan) + axes[axis].capacity *
                                            sizeof(WeightedPixel<S>) *
                                            (1 + derivatives);
    }
    batches = SplitIntoBatches(problem, bytes);
    sources = AllocateScratch<Source>(batches.size, device);
    for (int i = 0; i < 2; ++i) {
      const int64_t tap_count = batches.size * axes[i].capacity;
      axes[i].spans =
          AllocateScratch<TapSpan>(batches.size * planner.bins[i], device);
      axes[i].weights = AllocateScratch<WeightedPixel<S>>(tap_count, device);
      axes[i].derivatives = derivatives
                                ? AllocateScratch<Pack<S, 2>>(tap_count, device)
                                : nullptr;
    }
  }

  // Calls `body(box_count)` for each batch, with its taps planned.
  template <class Body>
  void ForEachBatch(const Device& device, const Body& body);

  // The indices of a bin's taps in `weights` and `derivatives`.
  __device__ Range GetRange(int axis, int64_t box, int bin) const {
    const TapSpan span = axes[axis].spans[box * planner.bins[axis] + bin];
    return Range{0, span.count} + (box * axes[axis].capacity + span.start);
  }

  TapPlanner planner;
  Tiling batches;
  Source* sources;
  Axis axes[2];
};

template <class S>
__global__ void RoiWriteTapsKernel(const __grid_constant__ TapLists<S> taps) {
  const TapPlanner& planner = taps.planner;
  ForEach(planner.items(), [&](int64_t index) {
    const PlannedBin at = planner.GetBin(index);
    const auto& axis = taps.axes[at.axis];
    const int max_taps = planner.rule.GetMaxTaps();
    TapSpan span{max_taps * at.bin, 0};
    if (at.box.finite) {
      planner.ForEachTap<S>(
          at, axis.derivatives != nullptr, [&](const Tap<S>& tap) {
            if (!max_taps && !span.count)
              span.start = tap.pixel + TapRule::kOverlap * at.bin;
            const int64_t offset =
                at.index * axis.capacity + span.start + span.count++;
            axis.weights[offset] = {tap.pixel, tap.weight};
            if (axis.derivatives)
              axis.derivatives[offset] = {tap.low_derivative,
                                          tap.high_derivative};
          });
    }
    axis.spans[at.index * planner.bins[at.axis] + at.bin] = span;
    if (at.axis == 0 && at.bin == 0) {
      taps.sources[at.index] = {at.box.image,
                                at.box.finite ? at.box.level : -1};
    }
  });
}

template <class S>
template <class Body>
void TapLists<S>::ForEachBatch(const Device& device, const Body& body) {
  for (int64_t i = 0; i < batches.count(); ++i) {
    planner.boxes = batches[i];
    Launch(RoiWriteTapsKernel<S>, MakeGrid(planner.items()), *this, device);
    body(planner.boxes.size());
  }
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_ROI_CUDA_TAP_LISTS_CUH_
