// Correlation with overlapping windows, as separable sums over the volume of
// single pixels. That volume has the accumulator type, so results are rounded
// once, and it is computed in chunks, so scratch stays bounded.
#include "cc/kernels/common/cuda/convert.cuh"
#include "cc/kernels/correlation/cuda/correlation.cuh"
#include "cc/kernels/correlation/cuda/window_sum.cuh"

namespace vision_ops::cuda {
namespace {

// The entries of a chunk, unless one image has more elements. The emulator
// lowers it, so that small tests have several chunks.
#ifndef VISION_OPS_CHUNK_ENTRIES
#define VISION_OPS_CHUNK_ENTRIES (1 << 24)
#endif
constexpr int64_t kChunkEntries = VISION_OPS_CHUNK_ENTRIES;

// The positions in windows at which some comparison is not 0.
Range GetNonZeroPositions(const CorrelationAxis& axis, int64_t size,
                          bool multiply) {
  const Range image{0, size};
  return axis.GetPositionRange({0, axis.outputs}) &
         (multiply ? image
                   : image | axis.GetPartnerRange(
                                 image, {0, axis.displacements}, false));
}

// Whether the windows hold more terms than there are positions.
bool HasOverlappingWindows(const Correlation& c) {
  const auto get_overlap = [&](const CorrelationAxis& axis, int64_t size) {
    const int64_t positions =
        GetNonZeroPositions(axis, size, c.multiply).size();
    const int64_t terms = std::min({axis.kernel, positions, 2 * size});
    return positions == 0 ? 0 : double(axis.outputs) * terms / positions;
  };
  return std::max(c.y.kernel, c.x.kernel) > 1 &&
         get_overlap(c.y, c.size.height) * get_overlap(c.x, c.size.width) > 1;
}

VolumeView ViewVolume(const Correlation& c, const Tensor& tensor, Range images,
                      Range displacements) {
  const auto [image, displacement_stride] = Volume(c, tensor);
  return {image.At(images.begin, 0)
              .Advance(displacements.begin * displacement_stride)
              .data,
          tensor.dtype,
          {image.height, image.width, images.size(), displacements.size(),
           c.groups},
          {image.row_stride, image.first.pixel_stride, image.batch_stride,
           displacement_stride, image.first.channel_stride}};
}

Tensor SliceImages(Tensor tensor, Range images) {
  std::vector<int64_t> dims = tensor.shape.dims();
  tensor.data =
      static_cast<char*>(tensor.data) + tensor.bytes() / dims[0] * images.begin;
  dims[0] = images.size();
  tensor.shape = Shape(std::move(dims));
  return tensor;
}

// Some images, and some whole rows of displacements or part of one row.
struct Chunk {
  Range images;
  bool is_first;  // For its images.
  const Correlation& pixel_problem;
  const Tensor& pixel_volume;
  // The same volume, its sums along x, and their part of the op's volume.
  VolumeView pixels, row_sums, window_sums;
};

class SeparableWindows {
 public:
  SeparableWindows(const CorrelationPass& pass, const Device& device)
      : pass_(pass),
        device_(device),
        problem_(pass.problem),
        rows_(GetNonZeroPositions(problem_.y, problem_.size.height,
                                  problem_.multiply)),
        columns_(GetNonZeroPositions(problem_.x, problem_.size.width,
                                     problem_.multiply)) {
    const ImageSize& size = problem_.size;
    const int64_t plane = rows_.size() * problem_.groups *
                          std::max(columns_.size(), problem_.x.outputs);
    int64_t planes =
        std::max(kChunkEntries, size.height * size.width * size.channels) /
        plane;
    x_chunks_ = Tiling::MakeEven(problem_.x.displacements, planes);
    y_chunks_ =
        Tiling::MakeEven(problem_.y.displacements, planes /= x_chunks_.total);
    image_chunks_ = Tiling::MakeEven(size.batch, planes / y_chunks_.total);
    chunk_entries_ =
        plane * x_chunks_.size * y_chunks_.size * image_chunks_.size;
  }

  void RunForward() const {
    ForEachChunk([&](const Chunk& chunk) {
      Forward(chunk.pixel_problem, chunk.pixel_volume, device_);
      SumWindows(GetWindows(problem_.x, columns_), VolumeView::kX, false, 1,
                 chunk.pixels, chunk.row_sums, device_);
      SumWindows(GetWindows(problem_.y, rows_), VolumeView::kY, false,
                 problem_.GetScale(), chunk.row_sums, chunk.window_sums,
                 device_);
    });
  }

  void RunBackward() const {
    const Tensor sums = GetAccumulatorTensor(pass_.result, device_);
    Tensor partial_sums = SliceImages(sums, image_chunks_[0]);
    if (x_chunks_.count() * y_chunks_.count() > 1) {
      partial_sums.data = Allocate(partial_sums.bytes(), device_);
    }
    ForEachChunk([&](const Chunk& chunk) {
      SumWindows(GetWindows(problem_.y, rows_), VolumeView::kY, true,
                 problem_.GetScale(), chunk.window_sums, chunk.row_sums,
                 device_);
      SumWindows(GetWindows(problem_.x, columns_), VolumeView::kX, true, 1,
                 chunk.row_sums, chunk.pixels, device_);
      const Tensor target = SliceImages(sums, chunk.images);
      Backward(chunk.pixel_problem,
               {chunk.pixel_volume, pass_.own_is_a ? 0 : 1, {}},
               chunk.is_first ? target : partial_sums, device_);
      if (!chunk.is_first) Accumulate(partial_sums, target, device_);
    });
    Narrow(sums, pass_.result, device_);
  }

 private:
  // With positions counted from the first non-zero one.
  static CorrelationAxis GetWindows(CorrelationAxis axis, Range positions) {
    axis.origin -= positions.begin;
    return axis;
  }

  static CorrelationAxis GetPixelAxis(const CorrelationAxis& axis,
                                      Range positions, Range displacements) {
    return {positions.size(),
            positions.begin,
            1,
            1,
            displacements.size(),
            axis.GetDisplacement(displacements.begin),
            axis.step};
  }

  template <class Body>
  void ForEachChunk(const Body& body) const {
    const Tensor a = GetAccumulatorTensor(problem_.a, device_);
    const Tensor b = GetAccumulatorTensor(problem_.b, device_);
    Widen(problem_.a, a, device_);
    Widen(problem_.b, b, device_);
    const auto allocate_volume = [&]() -> Tensor {
      return {"volume",
              {chunk_entries_},
              a.dtype,
              Allocate(chunk_entries_ * SizeOf(a.dtype), device_)};
    };
    const Tensor pixel_volume = allocate_volume(), row_sums = allocate_volume();

    const int64_t chunk_count =
        image_chunks_.count() * y_chunks_.count() * x_chunks_.count();
    for (int64_t i = 0; i < chunk_count; ++i) {
      int64_t index = i;
      const Range q = x_chunks_.PopTile(index), p = y_chunks_.PopTile(index);
      const Range images = image_chunks_[index];
      const Range displacements{0, p.size() * q.size()};
      const Tensor a_slice = SliceImages(a, images);
      const Tensor b_slice = SliceImages(b, images);
      ImageSize size = problem_.size;
      size.batch = images.size();
      const Correlation pixel_problem{a_slice,
                                      b_slice,
                                      problem_.layout,
                                      size,
                                      GetPixelAxis(problem_.y, rows_, p),
                                      GetPixelAxis(problem_.x, columns_, q),
                                      problem_.groups,
                                      problem_.grouped,
                                      problem_.multiply,
                                      false};
      Correlation row_problem = pixel_problem;
      row_problem.x.outputs = problem_.x.outputs;
      const int64_t first = p.begin * problem_.x.displacements + q.begin;
      body(Chunk{
          images, first == 0, pixel_problem, pixel_volume,
          ViewVolume(pixel_problem, pixel_volume, {0, size.batch},
                     displacements),
          ViewVolume(row_problem, row_sums, {0, size.batch}, displacements),
          ViewVolume(problem_, pass_.volume, images, displacements + first)});
    }
  }

  const CorrelationPass& pass_;
  const Device& device_;
  const Correlation& problem_;
  const Range rows_, columns_;  // The positions with non-zero terms.
  Tiling image_chunks_, y_chunks_, x_chunks_;
  int64_t chunk_entries_;
};

}  // namespace

bool ForwardWithSeparableWindows(const CorrelationPass& pass,
                                 const Device& device) {
  if (!HasOverlappingWindows(pass.problem)) return false;
  SeparableWindows(pass, device).RunForward();
  return true;
}

bool BackwardWithSeparableWindows(const CorrelationPass& pass,
                                  const Device& device) {
  if (!HasOverlappingWindows(pass.problem)) return false;
  SeparableWindows(pass, device).RunBackward();
  return true;
}

}  // namespace vision_ops::cuda
