// Gathers short runs of adjacent values into vectors along the runs. Ordinary
// loads and shuffles do that faster than gather instructions.
#if defined(CC_KERNELS_COMMON_CPU_GATHER_RUNS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef CC_KERNELS_COMMON_CPU_GATHER_RUNS_INL_H_
#undef CC_KERNELS_COMMON_CPU_GATHER_RUNS_INL_H_
#else
#define CC_KERNELS_COMMON_CPU_GATHER_RUNS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cc/kernels/common/cpu/shuffle-inl.h"
#include "cc/kernels/common/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vision_ops::cpu::HWY_NAMESPACE {

using UnalignedDouble [[gnu::aligned(1), gnu::may_alias]] = double;

// Lanes i to i + N - 1, for each multiple i of N, get the values from
// `get_run(first + i)` on.
template <int N, class D, class GetRun>
HWY_INLINE hn::Vec<D> ConcatenateRuns(D d, int first, const GetRun& get_run) {
  using T = hn::TFromD<D>;
  if constexpr (kLanes<D> == N) {
    return hn::LoadU(d, reinterpret_cast<const T*>(get_run(first)));
  } else if constexpr (kLanes<D> == 2 * N && N * sizeof(T) == 8) {
    // As float64 the second load merges into the vector, without a shuffle.
    const auto load = [&](int lane) HWY_ATTR {
      return *reinterpret_cast<const UnalignedDouble*>(get_run(lane));
    };
    return hn::BitCast(
        d, hn::Dup128VecFromValues(hn::Repartition<double, D>(), load(first),
                                   load(first + N)));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d,
                       ConcatenateRuns<N>(half, first + kLanes<D> / 2, get_run),
                       ConcatenateRuns<N>(half, first, get_run));
  }
}

// The same for runs of a storage type.
template <int N, class D, class GetRun>
HWY_INLINE hn::Vec<D> LoadRuns(D d, int first, const GetRun& get_run) {
  using S = std::decay_t<decltype(*get_run(0))>;
  // Not every target can combine vectors of half types.
  using Lane = std::conditional_t<sizeof(S) == 2, uint16_t, S>;
  const auto runs = ConcatenateRuns<N>(hn::Rebind<Lane, D>(), first, get_run);
  return WidenToAccumulator(d, hn::BitCast(hn::Rebind<S, D>(), runs));
}

// Lane i of `out[k]` gets `data[index[i] * kScale + k]`, for k below the even
// number N. No other values are read.
template <int N, int kScale, class D, class S, class Index>
HWY_INLINE void GatherRuns(D d, const S* data, const Index* index,
                           hn::Vec<D>* out) {
  // Shuffles within a 128-bit block are the fastest.
  constexpr int kPart = std::min<int>(N, 16 / sizeof(hn::TFromD<D>));
  VISION_OPS_UNROLL for (int next = 0; next < N; next += kPart) {
    const int first = std::min(next, N - kPart);  // The last part may overlap.
    hn::Vec<D> v[kPart];
    VISION_OPS_UNROLL for (int i = 0; i < kPart; ++i) {
      v[i] = LoadRuns<kPart>(d, i, [&](int lane) {
        return data + first + int64_t{index[lane]} * kScale;
      });
    }
    if constexpr (kPart == 2) {
      out[first] = hn::OddEven(hn::DupEven(v[1]), v[0]);
      out[first + 1] = hn::OddEven(v[1], hn::DupOdd(v[0]));
    } else {
      PerfectShuffle<kPart, false>(d, v);
      VISION_OPS_UNROLL for (int k = next - first; k < kPart; ++k)
          out[first + k] = v[k];
    }
  }
}

}  // namespace vision_ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_COMMON_CPU_GATHER_RUNS_INL_H_
