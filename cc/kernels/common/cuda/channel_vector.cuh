// Partitions a pixel's channels among threads. A thread has one vector: one
// aligned 16-byte pack where the tensors allow it. Otherwise it has up to four
// that lie far apart, so that neighbouring threads read neighbours.
#ifndef CC_KERNELS_COMMON_CUDA_CHANNEL_VECTOR_CUH_
#define CC_KERNELS_COMMON_CUDA_CHANNEL_VECTOR_CUH_

#include <cmath>

#include "cc/kernels/common/cuda/image_view.cuh"
#include "cc/kernels/common/cuda/launch.cuh"

namespace vision_ops::cuda {

struct ChannelPartition {
  ChannelPartition(int64_t channels, int size, bool channels_last)
      : channels(channels),
        count(CeilDiv(channels, size)),
        channels_last(channels_last) {
    while (channels_last && lanes() < std::min<int64_t>(count.value(), kWarp)) {
      ++lane_bits;
    }
  }

  constexpr int lanes() const { return 1 << lane_bits; }

  // Splits the indices of a vector and a pixel off a thread's `index`, in
  // memory order. Returns the vector's.
  __device__ int64_t PopVector(int64_t& index, const Divisor64& pixels,
                               int64_t& pixel) const {
    const int64_t fast = (channels_last ? count : pixels).DivMod(index);
    const int64_t slow = (channels_last ? pixels : count).DivMod(index);
    pixel = channels_last ? slow : fast;
    return channels_last ? fast : slow;
  }

  int64_t channels;
  Divisor64 count;
  bool channels_last;
  // Where a warp works together, 2^lane_bits of its lanes share a pixel.
  int lane_bits = 0;
};

template <class Element, bool kIsPacked>
class ChannelVector {
 public:
  using In = Element;
  using Out = OutputType<In>;
  using S = AccumulatorType<In>;
  static constexpr int kSize = kIsPacked ? kPackElements<In> : 4;
  using Sums = S[kSize];

  ChannelVector() = default;
  __device__ ChannelVector(const ChannelPartition& partition, int64_t index)
      : first_(kIsPacked ? index * kSize : index),
        step_(partition.count.value()) {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      count_ += index + i * step_ < partition.channels;
  }

  // In these methods `pixel` points at channel 0, and `stride` is the channel
  // stride.

  template <class T>
  __device__ Pack<T, kSize> Load(const T* pixel, int64_t stride,
                                 bool is_needed = true) const {
    if constexpr (kIsPacked) {
      return LoadOrZero<kSize>(pixel + first_, is_needed);
    } else {
      return LoadStrided<kSize>(pixel + first_ * stride, step_ * stride,
                                is_needed ? count_ : 0);
    }
  }

  __device__ void Store(Out* pixel, int64_t stride,
                        const Pack<Out, kSize>& pack) const {
    if constexpr (kIsPacked) {
      StorePack(pixel + first_, pack);
    } else {
      ForEachChannel([&](int i, int64_t c) { pixel[c * stride] = pack.at[i]; });
    }
  }

  __device__ void Store(Out* pixel, int64_t stride, const Sums& sums) const {
    Pack<Out, kSize> pack;
#pragma unroll
    for (int i = 0; i < kSize; ++i) pack.at[i] = Out(sums[i]);
    Store(pixel, stride, pack);
  }

  __device__ void Fill(Out* pixel, int64_t stride, S value) const {
    Sums sums;
#pragma unroll
    for (S& sum : sums) sum = value;
    Store(pixel, stride, sums);
  }

  // Keeps every bit, which arithmetic would not do for NaN or -0.
  __device__ void Copy(const In* from, int64_t from_stride, Out* to,
                       int64_t to_stride) const {
    const Pack<In, kSize> pack = Load(from, from_stride);
    if constexpr (std::is_same_v<In, Out>) {
      Store(to, to_stride, pack);
    } else {
      ForEachChannel([&](int i, int64_t c) { to[c * to_stride] = pack[i]; });
    }
  }

  // Adds four corners: those at `rows` plus `columns` from `pixel`, with the
  // products of their weights. A corner with weight 0 is not read, as it may be
  // NaN.
  template <class T>
  __device__ void AddBilinear(const T* pixel, int64_t stride,
                              const int64_t (&rows)[2],
                              const int64_t (&columns)[2], const S (&down)[2],
                              const S (&across)[2], Sums& sums) const {
    Pack<T, kSize> corners[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      corners[i] = Load(pixel + (rows[i / 2] + columns[i % 2]), stride,
                        down[i / 2] != 0 && across[i % 2] != 0);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      AddScaled(down[i / 2] * across[i % 2], corners[i], sums);
    }
  }

  // Calls `body(i, channel)` for each of the vector's channels.
  template <class Body>
  __device__ void ForEachChannel(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (kIsPacked || i < count_)
        body(i, first_ + i * (kIsPacked ? 1 : step_));
    }
  }

 private:
  int64_t first_, step_;
  int count_ = 0;
};

// Calls `body` with a value of the ChannelVector type for floating-point
// features.
template <class Body>
void WithChannelVector(DType dtype, bool packed, const Body& body) {
  WithType(dtype, [&](auto element) {
    using T = decltype(element);
    packed ? body(ChannelVector<T, true>()) : body(ChannelVector<T, false>());
  });
}

// The same, for features that may be a uint8 image.
template <class Body>
void WithImageChannelVector(DType dtype, bool packed, const Body& body) {
  if (dtype == DType::kU8) return body(ChannelVector<uint8_t, false>());
  WithChannelVector(dtype, packed, body);
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_CHANNEL_VECTOR_CUH_
