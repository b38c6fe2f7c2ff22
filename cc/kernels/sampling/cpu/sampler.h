// The CPU engine of the sampling operators: interpolation at a set of points,
// its transpose, and the gradient of the points.
#ifndef CC_KERNELS_SAMPLING_CPU_SAMPLER_H_
#define CC_KERNELS_SAMPLING_CPU_SAMPLER_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/common/cpu/pooled_buffer.h"
#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/sampling/cpu/sampling_simd.h"
#include "cc/kernels/sampling/sampling.h"

namespace vision_ops::cpu {

// A vector for each point: the channels of `samples`, then a 1 if
// `appends_one`.
struct PointValues {
  int64_t channels() const { return samples.channels + appends_one; }

  Image samples;
  bool appends_one = false;
};

// T is the accumulator type. Images are as Sampling::ViewImage returns them,
// and samples as Sampling::ViewSamples does, but with any number of channels.
template <class T>
class Sampler {
 public:
  // Takes the sums of `pixels` of image `n`, `pitch` values apart, and may
  // modify them.
  using SumConsumer =
      std::function<void(int64_t n, Range pixels, T* sums, int64_t pitch)>;

  // `point_weights` is null, or for two axes a factor of each point's taps.
  Sampler(const Sampling& problem, const ThreadPool& pool,
          const Tensor* point_weights = nullptr);

  // A point that is not finite gets NaN if `marks_non_finite`, and otherwise 0.
  void Gather(const Image& image, const Image& samples,
              bool marks_non_finite) const;

  // The transpose of Gather.
  void Scatter(const PointValues& values, const Image& result) const;
  // Passes each band of that result to `consume`, on any thread.
  void Scatter(const PointValues& values, const SumConsumer& consume) const;

  // The gradient of the dot product of `values` with Gather's samples.
  // `weights_result` is that of the point weights, and null without them.
  void ComputePositionGradient(const Image& image, const PointValues& values,
                               const Tensor& result,
                               const Tensor* weights_result = nullptr) const;

 private:
  struct Workspace;

  void PlanChunk(int64_t n, Range points, const TapOptions& options,
                 Workspace& workspace) const;
  TapGroup<T> GetTapGroup(const Workspace& workspace, int group,
                          int derivative_axis = -1) const;
  Pixels ReadValues(const PointValues& values, int64_t n, Range points,
                    bool planar, bool always_copy, Scratch<T>& scratch) const;
  void ScatterBands(const PointValues& values, T* result,
                    const SumConsumer& consume) const;
  Range GetWindowRange(int64_t n, Range points) const;
  Tiling PlanBands(const std::vector<Range>& windows, int64_t row_bytes) const;
  template <class Body>
  void ForEachChunkRange(const Body& body) const;
  template <class Measure>
  double ProbeChunks(const Measure& measure) const;
  bool CanGatherShifted(const Image& image) const;
  bool ShouldPlanBilinear(const Image& image) const;
  Image StageImage(const Image& image, Scratch<T>& scratch) const;
  template <class Body>
  void ForEachChunk(const Image& image, const TapOptions& options,
                    const Body& body) const;

  const Sampling& problem_;
  const ThreadPool& pool_;
  const T* const point_weights_;
  const Image positions_;
  const Tiling chunks_;
  const int64_t row_pixels_;  // Of a row, or of a volume's slice.
  const int tap_count_, group_count_;
  const double work_;
  const SamplingSimd<T> simd_ = SamplingSimd<T>::Get();
};

extern template class Sampler<float>;
extern template class Sampler<double>;

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_SAMPLING_CPU_SAMPLER_H_
