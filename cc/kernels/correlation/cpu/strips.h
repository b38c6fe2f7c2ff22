// The fast paths for strides and a kernel size of 1 divide an image into
// vertical strips. A task moves down a band of a strip, one row at a time.
#ifndef CC_KERNELS_CORRELATION_CPU_STRIPS_H_
#define CC_KERNELS_CORRELATION_CPU_STRIPS_H_

#include <algorithm>
#include <cstdint>

#include "cc/core/image.h"
#include "cc/core/integer.h"
#include "cc/kernels/common/cpu/memory.h"

namespace vision_ops::cpu {

// The bound on the data that one row of a strip reads from scratch memory.
constexpr int64_t kMaxStripBytes = 4 << 20;

struct StripPlan {
  // Strips are between half of `max_width` and `max_width + alignment` wide,
  // unless the image is narrower. Bands shorter than `min_height` would spend
  // too long on their halo.
  struct Limits {
    int64_t max_width, alignment, min_height;
  };

  // No sum depends on the tiling, so the tiling may depend on `thread_count`.
  StripPlan(const ImageSize& size, const Limits& limits, int64_t thread_count)
      : size(size),
        alignment(limits.alignment),
        strip_count(CeilDiv(size.width, limits.max_width)),
        bands(Tiling::MakeEven(
            size.height,
            std::max(
                limits.min_height,
                CeilDiv(size.height, CeilDiv(8 * thread_count,
                                             size.batch * strip_count))))) {}

  int64_t GetTaskCount() const {
    return size.batch * bands.count() * strip_count;
  }

  // Calls `worker.Run(n, rows, columns)` for this thread's tasks.
  template <class Worker>
  void ForEachBand(TaskQueue& tasks, Worker&& worker) const {
    const auto get_start = [&](int64_t strip) {
      return std::min(size.width,
                      RoundUp(size.width * strip / strip_count, alignment));
    };
    for (int64_t task; tasks.TryPop(task);) {
      const Range rows = bands.PopTile(task);
      const int64_t strip = task % strip_count;
      worker.Run(task / strip_count, rows,
                 {get_start(strip), get_start(strip + 1)});
    }
  }

  const ImageSize size;
  const int64_t alignment, strip_count;
  const Tiling bands;
};

// A ring buffer for the most recent rows of a strip, so each is staged once.
template <class T>
class RowRing {
 public:
  // Holds `row_count` rows of `row_size` elements, starting with row `first`.
  void Reset(int64_t first, int64_t row_count, int64_t row_size) {
    first_ = end_ = first;
    row_count_ = row_count;
    pitch_ = GetOddPitch<T>(row_size);
    data_ = scratch_.Reserve(row_count * pitch_);
  }

  // Calls `load(y, row)` on each row before `end` that has not been loaded.
  template <class Load>
  void AdvanceTo(int64_t end, const Load& load) {
    for (; end_ < end; ++end_) load(end_, GetRow(end_));
  }

  T* GetRow(int64_t y) const {
    return data_ + (y - first_) % row_count_ * pitch_;
  }

 private:
  Scratch<T> scratch_;
  T* data_;
  int64_t first_, end_, row_count_, pitch_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_STRIPS_H_
