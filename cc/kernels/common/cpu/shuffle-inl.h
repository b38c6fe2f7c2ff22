// Transposes and reductions of register tiles, built from lane shuffles.
#if defined(CC_KERNELS_COMMON_CPU_SHUFFLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_COMMON_CPU_SHUFFLE_INL_H_
#undef CC_KERNELS_COMMON_CPU_SHUFFLE_INL_H_
#else
#define CC_KERNELS_COMMON_CPU_SHUFFLE_INL_H_
#endif

#include "cc/kernels/common/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

// Interleaves the lower halves of `a` and `b` into out[0] and the upper halves
// into out[1], within 128-bit blocks or, if `kWhole`, across whole vectors.
template <bool kWhole, class D>
HWY_INLINE void InterleavePair(D d, hn::Vec<D> a, hn::Vec<D> b,
                               hn::Vec<D>* out) {
  out[0] =
      kWhole ? hn::InterleaveWholeLower(d, a, b) : hn::InterleaveLower(d, a, b);
  out[1] =
      kWhole ? hn::InterleaveWholeUpper(d, a, b) : hn::InterleaveUpper(d, a, b);
}

// Perfect shuffles of N vectors, within 128-bit blocks or, if `kWhole`, across
// whole vectors. Each round rotates the bits of the elements' indices by one,
// so log2(N) rounds interleave the vectors, and log2(lanes) rounds deinterleave
// them. `kRotation` is 2 to the power of the round count.
template <int N, bool kWhole, int kRotation = N, class D>
HWY_INLINE void PerfectShuffle(D d, hn::Vec<D>* v) {
  VISION_OPS_UNROLL for (int round = 1; round < kRotation; round *= 2) {
    hn::Vec<D> next[N];
    VISION_OPS_UNROLL for (int i = 0; i < N / 2; ++i) {
      InterleavePair<kWhole>(d, v[i], v[i + N / 2], next + 2 * i);
    }
    VISION_OPS_UNROLL for (int i = 0; i < N; ++i) v[i] = next[i];
  }
}

// Loads N vectors, and deinterleaves them into one for each of N planes.
template <int N, class D>
HWY_INLINE void LoadInterleaved(D d, const hn::TFromD<D>* from, hn::Vec<D>* v) {
  static_assert(N <= 4);
  if constexpr (N == 1) v[0] = hn::LoadU(d, from);
  if constexpr (N == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
  if constexpr (N == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
  if constexpr (N == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
}

// The inverse of LoadInterleaved.
template <int N, class D>
HWY_INLINE void StoreInterleaved(D d, const hn::Vec<D>* v, hn::TFromD<D>* to) {
  static_assert(N <= 4);
  if constexpr (N == 1) hn::StoreU(v[0], d, to);
  if constexpr (N == 2) hn::StoreInterleaved2(v[0], v[1], d, to);
  if constexpr (N == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to);
  if constexpr (N == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to);
}

// Interleaves N vectors, one from each plane, or deinterleaves them.
template <int N, bool kInterleave, class D>
HWY_INLINE void ConvertPlanes(D d, hn::Vec<D>* v) {
  if constexpr (N == 3) {
    HWY_ALIGN hn::TFromD<D> interleaved[3 * kLanes<D>];
    if constexpr (kInterleave) {
      StoreInterleaved<3>(d, v, interleaved);
      for (int i = 0; i < 3; ++i)
        v[i] = hn::Load(d, interleaved + i * kLanes<D>);
    } else {
      for (int i = 0; i < 3; ++i)
        hn::Store(v[i], d, interleaved + i * kLanes<D>);
      LoadInterleaved<3>(d, interleaved, v);
    }
  } else {
    PerfectShuffle<N, true, kInterleave ? N : kLanes<D>>(d, v);
  }
}

// Transposes a square tile of as many vectors as each has lanes.
template <class D>
HWY_INLINE void TransposeTile(D d, hn::Vec<D>* v) {
  constexpr int L = kLanes<D>;
  if constexpr (sizeof(hn::Vec<D>) == 32) {
    // On AVX2, shuffles across 128-bit blocks are slower, so only one is used.
    PerfectShuffle<L / 2, false>(d, v);
    PerfectShuffle<L / 2, false>(d, v + L / 2);
    VISION_OPS_UNROLL for (int i = 0; i < L / 2; ++i) {
      const auto low = v[i], high = v[i + L / 2];
      v[i] = hn::ConcatLowerLower(d, high, low);
      v[i + L / 2] = hn::ConcatUpperUpper(d, high, low);
    }
  } else {
    PerfectShuffle<L, true>(d, v);
  }
}

// Reduces N vectors to one. Each round halves their count by adding the two
// results of InterleavePair.
template <int N, bool kWhole, class D>
HWY_INLINE hn::Vec<D> ReducePairwise(D d, hn::Vec<D>* v) {
  if constexpr (N == 1) {
    return v[0];
  } else {
    VISION_OPS_UNROLL for (int i = 0; i < N / 2; ++i) {
      hn::Vec<D> pair[2];
      InterleavePair<kWhole>(d, v[i], v[i + N / 2], pair);
      v[i] = hn::Add(pair[0], pair[1]);
    }
    return ReducePairwise<N / 2, kWhole>(d, v);
  }
}

// Stores the sum of the lanes of each of N vectors. Adjacent vectors share
// their shuffles.
template <int N, class D>
HWY_INLINE void StoreLaneSums(D d, const hn::Vec<D>* vectors,
                              hn::TFromD<D>* sums) {
  constexpr int L = kLanes<D>;
  hn::Vec<D> v[L];
  VISION_OPS_UNROLL for (int i = 0; i < L; ++i) v[i] = vectors[i % N];
  if constexpr (N == 1) {
    sums[0] = hn::ReduceSum(d, v[0]);
  } else if constexpr (sizeof(hn::Vec<D>) == 32) {
    // On AVX2, shuffles across 128-bit blocks are slower, so only one is used.
    const auto low = ReducePairwise<L / 2, false>(d, v);
    const auto high =
        N > L / 2 ? ReducePairwise<L / 2, false>(d, v + L / 2) : low;
    StoreFirstLanes<N>(d,
                       hn::Add(hn::ConcatUpperLower(d, high, low),
                               hn::ConcatLowerUpper(d, high, low)),
                       sums);
  } else {
    StoreFirstLanes<N>(d, ReducePairwise<L, true>(d, v), sums);
  }
  if constexpr (N > L) StoreLaneSums<N - L>(d, vectors + L, sums + L);
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_COMMON_CPU_SHUFFLE_INL_H_
