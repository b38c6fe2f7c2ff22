// The weighted sums of pixels in the lookup's gradients, with and without
// tensor cores. A warp has one slice of the channels for each pixel of a group.
//
// `Add(count, pixel, residual_offset, get_weight)` adds one source pixel from
// each of the first `count` lanes, times `get_weight(i)` for the group's pixel
// i. The other lanes must give weights of 0.
// `ForEachPack(visit)` calls `visit(i, pack, sums)` for each pack of the
// accumulator type that this lane has. `pack` may be beyond the channels.
#ifndef CC_KERNELS_LOOKUP_CUDA_ACCUMULATORS_CUH_
#define CC_KERNELS_LOOKUP_CUDA_ACCUMULATORS_CUH_

#include "cc/kernels/common/cuda/ptx.cuh"
#include "cc/kernels/lookup/cuda/lookup.cuh"

namespace vision_ops::cuda {

// Each lane has one pack of channels.
template <class E>
class SimtAccumulator {
 public:
  using S = E;
  static constexpr int kGroupSize = 8,
                       kSliceChannels = kWarp * kPackElements<S>;

  struct Source {
    Pack<S> weights[kGroupSize / kPackElements<S>];
    const Pack<S>* pixel;
  };

  __device__ SimtAccumulator(Source* sources, int64_t slice, int64_t channels)
      : sources_(sources),
        pack_(slice * kWarp + GetLane()),
        loaded_pack_(std::min(pack_, (channels - 1) / kPackElements<S>)) {}

  template <class GetWeight>
  __device__ void Add(int count, const Pack<S>* pixel, int64_t,
                      const GetWeight& get_weight) {
    Source own{{}, pixel};
#pragma unroll
    for (int i = 0; i < kGroupSize; ++i) {
      own.weights[i / kPackElements<S>].at[i % kPackElements<S>] =
          get_weight(i);
    }
    sources_[GetLane()] = own;
    __syncwarp();
#pragma unroll 8
    for (int j = 0; j < count; ++j) {
      const Source source = sources_[j];
      const uint4 words = LoadWords(source.pixel + loaded_pack_, true);
      const auto values = LoadBits<Pack<S>>(&words);
#pragma unroll
      for (int i = 0; i < kGroupSize; ++i) {
        AddScaled(source.weights[i / kPackElements<S>][i % kPackElements<S>],
                  values, sums_[i]);
      }
    }
    __syncwarp();
  }

  template <class Visit>
  __device__ void ForEachPack(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kGroupSize; ++i) visit(i, pack_, sums_[i]);
  }

 private:
  Source* sources_;
  const int64_t pack_, loaded_pack_;
  S sums_[kGroupSize][kPackElements<S>] = {};
};

// The product of weights (group x sources) and pixels (sources x channels).
// Both may come as a rounded half and its residual, which makes up to three
// products. A quad loads one pack of each source, whose 8 channels go to 8
// products.
template <class E>
class MmaAccumulator {
  static constexpr int kBlocks = 2;  // Of 8 packs, in a slice.

 public:
  using S = float;
  static constexpr int kGroupSize = 16, kSliceChannels = kBlocks * 64;

  // An odd number of packs, so that sources fall in different banks.
  struct Source {
    Pack<E> weights[2], residuals[2];
    const Pack<E>* pixel;
  };

  __device__ MmaAccumulator(Source* sources, int64_t slice, int64_t channels)
      : sources_(sources),
        first_pack_(slice * kBlocks * 8),
        pack_count_(
            std::min<int64_t>((channels + 7) / 8 - first_pack_, kBlocks * 8)) {}

  template <class GetWeight>
  __device__ void Add(int count, const Pack<E>* pixel, int64_t residual_offset,
                      const GetWeight& get_weight) {
    Source own;
    own.pixel = pixel + first_pack_;
#pragma unroll
    for (int i = 0; i < kGroupSize; ++i) {
      const float weight = get_weight(i);
      own.weights[i / 8].at[i % 8] = E(weight);
      own.residuals[i / 8].at[i % 8] = GetResidual(weight, E(weight));
    }
    sources_[GetLane()] = own;
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kWarp; first += 16) {
      const Source& row = sources_[first + GetLane() / 16 * 8 + GetLane() % 8];
      uint32_t weights[4], residuals[4];
      LoadMatrices<true>(row.weights + GetLane() / 8 % 2, weights);
      LoadMatrices<true>(row.residuals + GetLane() / 8 % 2, residuals);
      AddProducts<true>(first, count, 0, weights, residuals);
      if (residual_offset != 0) {
        AddProducts<false>(first, count, residual_offset, weights, residuals);
      }
    }
    __syncwarp();
  }

  template <class Visit>
  __device__ void ForEachPack(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kBlocks * 4 * 2; ++i) {
      const int block = i / 8, sum = i / 2 % 4, channel = i % 2 * 4;
      const auto* products = sums_[block] + channel;
      const float values[4] = {products[0][sum], products[1][sum],
                               products[2][sum], products[3][sum]};
      const int64_t pack =
          first_pack_ + block * 8 + GetLane() % 4 * 2 + sum % 2;
      visit(GetLane() / 4 + sum / 2 * 8, 2 * pack + i % 2, values);
    }
  }

 private:
  // For 16 sources from `first` on, with their packs `offset` further.
  template <bool kUsesResiduals>
  __device__ void AddProducts(int first, int count, int64_t offset,
                              const uint32_t (&weights)[4],
                              const uint32_t (&residuals)[4]) {
    uint4 packs[kBlocks][4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const int source = first + GetLane() % 4 * 2 + k % 2 + k / 2 * 8;
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const int pack = block * 8 + GetLane() / 4;
        packs[block][k] = LoadWords(sources_[source].pixel + offset + pack,
                                    source < count && pack < pack_count_);
      }
    }
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      if (block * 8 >= pack_count_) break;
#pragma unroll
      for (int channel = 0; channel < 8; ++channel) {
        const auto get_pair = [&](int k) {
          const auto get_word = [&](const uint4& words) {
            const uint32_t all[] = {words.x, words.y, words.z, words.w};
            return all[channel / 2];
          };
          return __byte_perm(get_word(packs[block][k]),
                             get_word(packs[block][k + 1]),
                             channel % 2 ? 0x7632 : 0x5410);
        };
        const uint32_t low = get_pair(0), high = get_pair(2);
        MultiplyMatrices<E>(weights, low, high, sums_[block][channel]);
        if constexpr (kUsesResiduals) {
          MultiplyMatrices<E>(residuals, low, high, sums_[block][channel]);
        }
      }
    }
  }

  Source* sources_;
  const int64_t first_pack_;
  const int pack_count_;
  float sums_[kBlocks][8][4] = {};
};

template <class E>
using AccumulatorFor =
    std::conditional_t<sizeof(E) == 2, MmaAccumulator<E>, SimtAccumulator<E>>;

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_LOOKUP_CUDA_ACCUMULATORS_CUH_
