// How the sampling and deformable kernels address features: the width of their
// offsets, the packs in which they read channels, and the lanes that share
// those.
#ifndef CC_KERNELS_COMMON_CUDA_ACCESS_CUH_
#define CC_KERNELS_COMMON_CUDA_ACCESS_CUH_

#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"

namespace vision_ops::cuda {

// Arithmetic on 64-bit offsets would be a third of these kernels' instructions.
// So `Index` has 32 bits, except in one general kernel for each type. It is
// unsigned, because the offset of a pixel that is not read may wrap around.
template <class ElementType, int kPackSize, class IndexType>
struct Access {
  using T = ElementType;
  using S = AccumulatorType<T>;
  using Index = IndexType;
  static constexpr int kSize = kPackSize;
  static constexpr bool kIsGeneral = sizeof(Index) == 8;
};

// Whether 32-bit offsets suffice for all the tensors.
template <class... Tensors>
bool AreSmall(const Tensors&... tensors) {
  return ((tensors.shape.elements() <= INT32_MAX) && ...);
}

// Calls `body` with the Access for elements of type T. float64 is too rare on a
// GPU to pay for more than the general kernel.
template <class T, class Body>
void WithAccess(bool is_small, bool is_packed, const Body& body) {
  if constexpr (!std::is_same_v<T, double>) {
    if constexpr (!std::is_same_v<T, uint8_t>) {
      if (is_small && is_packed)
        return body(Access<T, kPackElements<T>, uint32_t>());
    }
    if (is_small) return body(Access<T, 1, uint32_t>());
  }
  body(Access<T, 1, uint64_t>());
}

template <class Body>
void WithAccess(DType dtype, bool is_small, bool is_packed, const Body& body) {
  WithType(dtype, [&](auto element) {
    WithAccess<decltype(element)>(is_small, is_packed, body);
  });
}

// Like ImageView, but it gives offsets from `data`.
template <class T, class Index>
struct OffsetView {
  OffsetView() = default;
  explicit OffsetView(const Image& image)
      : data(static_cast<T*>(image.first.data)),
        batch_stride(image.batch_stride),
        row_stride(image.row_stride),
        pixel_stride(image.first.pixel_stride),
        channel_stride(image.first.channel_stride) {}

  // Counts the pixels row by row.
  constexpr Index GetOffset(Index n, Index pixel) const {
    return n * batch_stride + pixel * pixel_stride;
  }
  constexpr Index GetOffset(Index n, Index y, Index x) const {
    return GetOffset(n, x) + y * row_stride;
  }
  // From channel 0 to the pack that starts at `channel`.
  template <int kSize>
  constexpr Index GetPackOffset(Index channel) const {
    return kSize > 1 ? channel : channel * channel_stride;
  }
  template <int kSize>
  constexpr T* GetPack(Index pixel_offset, Index channel) const {
    return data + (pixel_offset + GetPackOffset<kSize>(channel));
  }

  T* data;
  Index batch_stride, row_stride, pixel_stride, channel_stride;
};

// Items, such as points, that each have a group of adjacent lanes of a warp.
// Those take the item's packs of channels in turn.
template <class Index>
struct LaneGroups {
  // A group has the fewest lanes, up to `max_lanes`, that leave each at most
  // `packs_per_lane` packs. That is rounded to a power of two.
  LaneGroups(int64_t count, int64_t channels, int pack_size, int packs_per_lane,
             int64_t max_lanes = kWarp)
      : count(count), channels(channels) {
    max_lanes = std::min<int64_t>(max_lanes, kWarp);
    while (2 * lanes() <= max_lanes &&
           lanes() * packs_per_lane * pack_size < channels) {
      ++lane_bits;
    }
    thread_count = RoundUp(count << lane_bits, kWarp);
  }

  constexpr int lanes() const { return 1 << lane_bits; }
  __device__ int GetLaneInGroup() const { return threadIdx.x & (lanes() - 1); }
  Grid GetGrid() const { return MakeGrid(thread_count); }

  // Calls `body(item, exists)` on all lanes of a warp together. A lane that is
  // past the last item gets that one, with `exists` false.
  template <class Body>
  __device__ void ForEachItem(const Body& body) const {
    const auto run_thread = [&](Index thread) {
      const Index item = thread >> lane_bits;
      body(std::min<Index>(item, count - 1), item < count);
    };
    if constexpr (sizeof(Index) == 8) {
      ForEach(thread_count, run_thread);
    } else if (const Index thread = blockIdx.x * blockDim.x + threadIdx.x;
               thread < thread_count) {
      run_thread(thread);
    }
  }

  // Calls `body(channel)` with the first channel of each of this lane's packs.
  template <int kSize, class Body>
  __device__ void ForEachPack(const Body& body) const {
#pragma unroll 1
    for (Index channel = GetLaneInGroup() * kSize; channel < channels;
         channel += lanes() * kSize) {
      body(channel);
    }
  }

  Index count, channels, thread_count;
  int lane_bits = 0;
};

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_ACCESS_CUH_
