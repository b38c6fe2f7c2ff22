// The order in which a tile's rows are paired with the other input's rows.
#ifndef CC_KERNELS_CORRELATION_CPU_ROW_SCHEDULE_H_
#define CC_KERNELS_CORRELATION_CPU_ROW_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "cc/core/integer.h"

namespace vision_ops::cpu {

// Groups a tile's (own row, vertical displacement) pairs by the row of the
// other input that they read.
class RowSchedule {
 public:
  struct Pair {
    int64_t other_y, p, own_offset, volume_offset;
  };
  struct Batch {
    int64_t other_y;
    Range p;
    const int64_t* own_offsets;
    const int64_t* volume_offsets;
    int64_t count;
  };

  void Add(const Pair& pair) { pairs_.push_back(pair); }
  // Groups and removes the added pairs. The result is valid until the next
  // call.
  const std::vector<Batch>& TakeBatches();

 private:
  std::vector<Pair> pairs_;
  std::vector<int64_t> own_offsets_, volume_offsets_;
  std::vector<Batch> batches_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_ROW_SCHEDULE_H_
