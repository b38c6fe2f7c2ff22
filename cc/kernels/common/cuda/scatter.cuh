// The transpose of interpolation, which sums into a tensor of the accumulator
// type. Loading the features is a small part of these kernels, so they take
// that type at run time and are compiled once for all.
#ifndef CC_KERNELS_COMMON_CUDA_SCATTER_CUH_
#define CC_KERNELS_COMMON_CUDA_SCATTER_CUH_

#include "cc/kernels/common/cuda/interpolation.cuh"

namespace vision_ops::cuda {

// Calls `body` with the Access for sums of type `dtype`, whose pack is what one
// atomic instruction adds.
template <class Body>
void WithScatterAccess(DType dtype, bool is_small, bool is_packed,
                       const Body& body) {
  if (dtype == DType::kF64) return WithAccess<double>(is_small, false, body);
  WithAccess<float>(is_small, is_packed && HasVectorAtomics(), body);
}

// Features of any type that accumulates in S.
template <class S>
class FeatureReader {
 public:
  FeatureReader() = default;  // Reads ones, one at a time.
  explicit FeatureReader(const Tensor& tensor)
      : data_(tensor.data), dtype_(tensor.dtype) {}

  template <int kSize, class Index>
  __device__ Pack<S, kSize> Load(Index offset) const {
    if constexpr (std::is_same_v<S, float>) {
      if (dtype_ == DType::kF16) return LoadAs<__half, kSize>(offset);
      if (dtype_ == DType::kBF16) return LoadAs<__nv_bfloat16, kSize>(offset);
    }
    if (kSize == 1 && data_ == nullptr) return {1};
    return LoadAs<S, kSize>(offset);
  }

 private:
  template <class T, int kSize, class Index>
  __device__ Pack<S, kSize> LoadAs(Index offset) const {
    const auto pack = LoadPack<kSize>(static_cast<const T*>(data_) + offset);
    Pack<S, kSize> values;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values.at[i] = pack[i];
    return values;
  }

  const void* data_ = nullptr;
  DType dtype_ = kTypeOf<S>;
};

template <class S, int kSize>
__device__ void AddAtomically(S weight, const Pack<S, kSize>& values, S* sums) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) atomicAdd(sums + i, weight * values[i]);
}

#if __CUDA_ARCH__ >= 900 || defined(VISION_OPS_EMULATED)
__device__ inline void AddAtomically(float weight, const Pack<float, 4>& values,
                                     float* sums) {
  atomicAdd(reinterpret_cast<float4*>(sums),
            float4{weight * values[0], weight * values[1], weight * values[2],
                   weight * values[3]});
}
#endif

// Adds `values` to each pixel of `window` whose weight is not 0.
template <class S, int kTaps, int kSize, class Index>
__device__ void ScatterWindow(const Pack<S, kSize>& values,
                              const TapValues<S, kTaps>& weights,
                              const Window<S, Index>& window) {
#pragma unroll
  for (int i = 0; i < kTaps * kTaps; ++i) {
    if (weights.at[i] != 0)
      AddAtomically(weights.at[i], values,
                    window.GetPixel(i / kTaps, i % kTaps));
  }
}

// Without atomics, a lane sums this many of a pixel's channels at a time.
constexpr int kGatherChannels = 8;

// Those sums. Adjacent lanes have adjacent channels.
template <class S, class Index>
struct ChannelSums {
  // Adds `weight * load(channel)` for each channel, unless `weight` is 0.
  template <class Load>
  __device__ void Add(S weight, const Load& load) {
    if (weight == 0) return;
    ForEachChannel([&](int i, Index channel) {
      sums[i] = fma(weight, load(channel), sums[i]);
    });
  }

  template <class Body>
  __device__ void ForEachChannel(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kGatherChannels; ++i) {
      if (first + i * step < end) body(i, first + i * step);
    }
  }

  Index first, step, end;
  S sums[kGatherChannels] = {};
};

// Writes this lane's channels of the pixel at `offset` in `result`.
// `add_terms` takes a ChannelSums, and adds all terms to it in a fixed order.
template <class S, class Index, class AddTerms>
__device__ void GatherPixel(const LaneGroups<Index>& groups,
                            const OffsetView<S, Index>& result, Index offset,
                            const AddTerms& add_terms) {
  const Index step = groups.lanes();
#pragma unroll 1
  for (Index first = groups.GetLaneInGroup(); first < groups.channels;
       first += step * kGatherChannels) {
    ChannelSums<S, Index> sums{first, step, groups.channels};
    add_terms(sums);
    sums.ForEachChannel([&](int i, Index channel) {
      *result.template GetPack<1>(offset, channel) = sums.sums[i];
    });
  }
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_SCATTER_CUH_
