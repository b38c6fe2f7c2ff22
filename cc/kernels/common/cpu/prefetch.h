// Software prefetching. A task alternates between moving memory and computing
// on it. To overlap the two, it queues the memory that it will need, and its
// arithmetic loops prefetch a few cache lines from the queue per iteration.
#ifndef CC_KERNELS_COMMON_CPU_PREFETCH_H_
#define CC_KERNELS_COMMON_CPU_PREFETCH_H_

#include <cstdint>
#include <vector>

#include "cc/core/image.h"
#include "cc/kernels/common/cpu/memory.h"

namespace vision_ops::cpu {

// Prefetches `from[distance]`, which may be out of bounds, into the L2 cache.
template <class S>
[[gnu::always_inline]] inline void PrefetchElement(const S* from,
                                                   int64_t distance) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) +
                                    distance * sizeof(S)),
      0, 2);
}

class PrefetchQueue {
 public:
  void Clear() {
    spans_.clear();
    next_ = 0;
  }

  // Does nothing if the values fill less than half of their address range.
  void Add(const Pixels& first, int64_t pixels, int64_t channels) {
    const int64_t element_bytes = SizeOf(first.dtype);
    const int64_t extent = (pixels - 1) * first.pixel_stride +
                           (channels - 1) * first.channel_stride + 1;
    if (extent > 2 * pixels * channels) return;
    const char* begin = static_cast<const char*>(first.data);
    spans_.push_back({begin, begin + extent * element_bytes});
  }

  // Returns the start of the next `line_count` cache lines to prefetch. They
  // may run past their span, which is harmless. An empty queue returns its
  // previous result.
  const char* PopLines(int64_t line_count) {
    if (next_ == spans_.size()) return last_;
    Span& span = spans_[next_];
    last_ = span.begin;
    span.begin += line_count * kCacheLineBytes;
    next_ += span.begin >= span.end;
    return last_;
  }

  // Prefetches the queue's next `line_count` cache lines, if it has any.
  [[gnu::always_inline]] void PrefetchNextLines(int64_t line_count) {
    if (next_ == spans_.size()) return;
    const char* cursor = PopLines(line_count);
    for (int64_t i = 0; i < line_count; ++i)
      PrefetchElement(cursor, i * kCacheLineBytes);
  }

  // Prefetches N cache lines into the L2 cache and advances `cursor`. GCC
  // deletes a call that is not inlined if `cursor` is not used again.
  template <int N>
  [[gnu::always_inline]] static void PrefetchLines(const char*& cursor) {
    for (int i = 0; i < N; ++i) PrefetchElement(cursor, i * kCacheLineBytes);
    cursor += N * kCacheLineBytes;
  }

 private:
  struct Span {
    const char *begin, *end;
  };

  std::vector<Span> spans_;
  size_t next_ = 0;
  const char* last_ = reinterpret_cast<const char*>(this);
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_PREFETCH_H_
