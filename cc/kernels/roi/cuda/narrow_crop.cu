// The forward pass for one sample per bin and a few channels, as in crops of
// photographs, where finding a bin costs more than computing it. A thread has
// one column of a strip of bins, with all their channels.
#include "cc/kernels/common/cuda/interpolation.cuh"
#include "cc/kernels/roi/cuda/tap_lists.cuh"

namespace vision_ops::cuda {
namespace {

constexpr int kMaxNarrowChannels = 4;
constexpr int kStripRows = 8;

template <class T>
struct NarrowCropParams {
  // The taps of a bin, which are those of two adjacent pixels at most.
  __device__ PointTaps<float> GetTaps(int axis, uint32_t box,
                                      uint32_t bin) const {
    const uint32_t index = box * taps.planner.bins[axis] + bin;
    const int count = taps.axes[axis].spans[index].count;
    const WeightedPixel<float>* list = taps.axes[axis].weights + 2 * index;
    const WeightedPixel<float> first = list[0], second = list[1];
    return {first.pixel,
            {count > 0 ? first.value : 0, count > 1 ? second.value : 0}};
  }

  TapLists<float> taps;
  OffsetView<T, uint32_t> image;
  OffsetView<OutputType<T>, uint32_t> output;
  FastDivisor<uint32_t> columns, strips;
  int channels;
  float fill;
  uint32_t thread_count;
};

template <class T>
__global__ void RoiNarrowCropKernel(
    const __grid_constant__ NarrowCropParams<T> params) {
  const auto& image = params.image;
  const auto& output = params.output;
  uint32_t box = blockIdx.x * blockDim.x + threadIdx.x;
  if (box >= params.thread_count) return;
  const uint32_t column = params.columns.DivMod(box);
  const int first_row = params.strips.DivMod(box) * kStripRows;
  const int end_row =
      std::min(first_row + kStripRows, params.taps.planner.bins[0]);
  const auto source = params.taps.sources[box];
  const float empty_value = source.level < 0 ? NAN : params.fill;
  const PointTaps<float> x = params.GetTaps(1, box, column);
#pragma unroll 1
  for (int row = first_row; row < end_row; ++row) {
    const PointTaps<float> y = params.GetTaps(0, box, row);
    const auto weights = MultiplyAxes(y.weight, x.weight);
    const float initial = HasWeight(x) && HasWeight(y) ? 0 : empty_value;
    const bool is_copy =
        weights.at[0] == 1 && x.weight[1] == 0 && y.weight[1] == 0;
    Window<T, uint32_t> window{image.data,
                               image.GetOffset(source.image, y.pixel, x.pixel),
                               image.row_stride, image.pixel_stride};
    const uint32_t bin =
        output.GetOffset(params.taps.planner.boxes.begin + box, row, column);
#pragma unroll 1
    for (int channel = 0; channel < params.channels; ++channel) {
      auto* target = output.template GetPack<1>(bin, channel);
      if (is_copy) {
        CopyPack<1>(window.GetPixel(0, 0), target);
      } else {
        float sums[] = {initial};
        AddWindow(window, weights, sums);
        StoreSums(target, sums);
      }
      window.corner += image.channel_stride;
    }
  }
}

template <class T>
void CropNarrowImage(const RoiPooling& problem, const Tensor& result,
                     const Device& device) {
  const ImageSize& size = problem.output;
  const int64_t strips = CeilDiv(size.height, kStripRows);
  NarrowCropParams<T> params{
      {problem, false, device},
      OffsetView<T, uint32_t>(
          Image(*problem.levels[0].features, problem.layout)),
      OffsetView<OutputType<T>, uint32_t>(Image(size, problem.layout, result)),
      FastDivisor<uint32_t>(size.width),
      FastDivisor<uint32_t>(strips),
      int(size.channels),
      float(problem.fill)};
  params.taps.ForEachBatch(device, [&](int64_t box_count) {
    params.thread_count = box_count * strips * size.width;
    Launch(RoiNarrowCropKernel<T>, MakeGrid(params.thread_count), params,
           device);
  });
}

}  // namespace

bool TryCropNarrowImage(const RoiPooling& problem, const Tensor& result,
                        const Device& device) {
  const Tensor& image = *problem.levels[0].features;
  if (problem.rule.GetMaxTaps() != 2 || problem.levels.size() != 1 ||
      problem.GetChannelSetCount() != 1 ||
      problem.output.channels > kMaxNarrowChannels ||
      image.dtype == DType::kF64 || !AreSmall(image, result)) {
    return false;
  }
  if (image.dtype == DType::kU8)
    CropNarrowImage<uint8_t>(problem, result, device);
  if (image.dtype == DType::kF32)
    CropNarrowImage<float>(problem, result, device);
  WithHalfType(image.dtype, [&](auto element) {
    CropNarrowImage<decltype(element)>(problem, result, device);
  });
  return true;
}

}  // namespace vision_ops::cuda
