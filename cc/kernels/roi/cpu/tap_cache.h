// The samples of each box, merged into lists of taps.
#ifndef CC_KERNELS_ROI_CPU_TAP_CACHE_H_
#define CC_KERNELS_ROI_CPU_TAP_CACHE_H_

#include <cstdint>
#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/roi/cpu/box_extent.h"
#include "cc/kernels/roi/roi.h"

namespace vision_ops::cpu {

// Bin i has the taps from starts[i] to starts[i + 1].
template <class T>
struct AxisTaps {
  const Tap<T>* taps;
  const int64_t* starts;
  Range pixels;  // From the smallest to the largest.

  const Tap<T>* begin(int64_t bin) const { return taps + starts[bin]; }
  const Tap<T>* end(int64_t bin) const { return taps + starts[bin + 1]; }
};

enum class TapUse {
  // Only taps with a nonzero weight, so that a NaN pixel does not propagate to
  // other bins.
  kValues,
  // Like kValues, but the y taps are sorted by pixel, not by bin.
  kScatter,
  // Also taps whose weight is 0 but whose derivative is not.
  kDerivatives,
};

// Computes taps for one thread. Several tasks may visit a box, so the most
// recent few megabytes of taps are cached.
template <class T>
class TapCache {
 public:
  struct BoxTaps {
    AxisTaps<T> y, x;
  };

  TapCache(const RoiPooling& problem, TapUse use, bool enable_caching)
      : problem_(problem),
        use_(use),
        entry_indices_(enable_caching ? problem.output.batch : 0) {}

  // Valid until the next call.
  BoxTaps GetTaps(const BoxExtent& box);

 private:
  struct AxisEntry {
    size_t taps, starts;
    Range pixels;
  };
  struct BoxEntry {
    int64_t box;
    AxisEntry y, x;
  };
  AxisEntry AppendAxisTaps(const BoxExtent& box, Interval side, int64_t bins,
                           int64_t size);

  const RoiPooling& problem_;
  const TapUse use_;
  std::vector<Tap<T>> taps_;
  std::vector<int64_t> starts_;
  std::vector<BoxEntry> entries_;
  // Each box's most recent index in `entries_`. Empty if caching is disabled.
  std::vector<uint32_t> entry_indices_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_TAP_CACHE_H_
