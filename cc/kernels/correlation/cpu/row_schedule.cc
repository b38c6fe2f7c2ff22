#include "cc/kernels/correlation/cpu/row_schedule.h"

#include <algorithm>
#include <tuple>

namespace vision_ops::cpu {

const std::vector<RowSchedule::Batch>& RowSchedule::TakeBatches() {
  std::sort(pairs_.begin(), pairs_.end(), [](const Pair& a, const Pair& b) {
    return std::tie(a.other_y, a.p) < std::tie(b.other_y, b.p);
  });
  own_offsets_.resize(pairs_.size());
  volume_offsets_.resize(pairs_.size());
  batches_.clear();
  for (size_t i = 0; i < pairs_.size(); ++i) {
    const Pair& pair = pairs_[i];
    own_offsets_[i] = pair.own_offset;
    volume_offsets_[i] = pair.volume_offset;
    if (batches_.empty() || batches_.back().other_y != pair.other_y) {
      batches_.push_back({pair.other_y,
                          {pair.p, pair.p},
                          &own_offsets_[i],
                          &volume_offsets_[i],
                          0});
    }
    batches_.back().p.end = pair.p + 1;
    ++batches_.back().count;
  }
  pairs_.clear();
  return batches_;
}

}  // namespace vision_ops::cpu
