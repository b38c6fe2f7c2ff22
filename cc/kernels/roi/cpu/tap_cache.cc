#include "cc/kernels/roi/cpu/tap_cache.h"

#include <algorithm>
#include <tuple>
#include <type_traits>

namespace vision_ops::cpu {
namespace {

constexpr size_t kMaxCachedBytes = 2 << 20;

}  // namespace

template <class T>
[[gnu::flatten]] typename TapCache<T>::AxisEntry TapCache<T>::AppendAxisTaps(
    const BoxExtent& box, Interval side, int64_t bins, int64_t size) {
  const size_t first_tap = taps_.size(), first_start = starts_.size();
  starts_.resize(first_start + bins + 1);
  if (!box.finite) return {first_tap, first_start, {}};
  int64_t *ends = &starts_[first_start + 1], count = 0;
  Range pixels{size, 0};
  const TapRule rule = problem_.rule;
  // With a constant, the compiler omits the derivatives that are not stored.
  const auto append = [&](auto derivatives) {
    rule.ForEachTap<T>(
        {side, problem_.levels[box.level].scale, bins, size}, {0, bins},
        derivatives, [&](const Tap<T>& tap) {
          taps_.emplace_back() =
              derivatives ? tap : Tap<T>{tap.pixel, tap.bin, tap.weight};
          ends[tap.bin] = ++count;
          pixels = {std::min<int64_t>(pixels.begin, tap.pixel),
                    std::max<int64_t>(pixels.end, tap.pixel + 1)};
        });
  };
  use_ == TapUse::kDerivatives ? append(std::true_type())
                               : append(std::false_type());
  for (int64_t bin = 0; bin < bins; ++bin)
    ends[bin] = std::max(ends[bin], ends[bin - 1]);
  return {first_tap, first_start, pixels};
}

template <class T>
typename TapCache<T>::BoxTaps TapCache<T>::GetTaps(const BoxExtent& box) {
  const auto get_box_taps = [&](const BoxEntry& entry) -> BoxTaps {
    const auto get_axis_taps = [&](const AxisEntry& axis) -> AxisTaps<T> {
      return {taps_.data() + axis.taps, &starts_[axis.starts], axis.pixels};
    };
    return {get_axis_taps(entry.y), get_axis_taps(entry.x)};
  };
  if (!entry_indices_.empty()) {
    const size_t entry_index = entry_indices_[box.index];
    if (entry_index < entries_.size() && entries_[entry_index].box == box.index)
      return get_box_taps(entries_[entry_index]);
  }
  if (entry_indices_.empty() || taps_.size() * sizeof(Tap<T>) +
                                        starts_.size() * 8 +
                                        entries_.size() * sizeof(BoxEntry) >
                                    kMaxCachedBytes) {
    taps_.clear();
    starts_.clear();
    entries_.clear();
  }
  const ImageSize& map = problem_.levels[box.level].size;
  const AxisEntry y =
      AppendAxisTaps(box, box.y, problem_.output.height, map.height);
  if (use_ == TapUse::kScatter) {
    const auto first = taps_.begin() + y.taps;
    const auto precedes = [](const Tap<T>& a, const Tap<T>& b) {
      return std::tie(a.pixel, a.bin) < std::tie(b.pixel, b.bin);
    };
    if (!std::is_sorted(first, taps_.end(), precedes))
      std::sort(first, taps_.end(), precedes);
  }
  const AxisEntry x =
      AppendAxisTaps(box, box.x, problem_.output.width, map.width);
  if (!entry_indices_.empty()) entry_indices_[box.index] = entries_.size();
  entries_.push_back({box.index, y, x});
  return get_box_taps(entries_.back());
}

template class TapCache<float>;
template class TapCache<double>;

}  // namespace vision_ops::cpu
