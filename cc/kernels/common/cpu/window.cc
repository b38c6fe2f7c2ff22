#include "cc/kernels/common/cpu/window.h"

#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/common/cpu/memory.h"
#include "cc/kernels/common/window.h"

namespace vision_ops::cpu {
namespace {

class ParallelWindowRuns : WindowRuns {
 public:
  ParallelWindowRuns(const Tensor& tensor, const Offsets& offsets,
                     const Tensor& window)
      : WindowRuns(tensor, offsets, window), window_bytes_(window.bytes()) {}

  // Calls `body(window_offset, tensor_offset, size, next_offset)` in parallel
  // on every segment of every run, all in bytes. `next_offset` is the next
  // segment's `tensor_offset`, or `end` for the last segment.
  template <class Body>
  void ForEach(int64_t end, const ThreadPool& pool, const Body& body) const {
    const Tiling chunks{window_bytes_, 256 << 10};
    pool.ParallelFor(chunks.count(), end / 4.0, [&](int64_t task) {
      const Range range = chunks[task];
      std::vector<int64_t> index;
      int64_t run = range.begin / length, run_offset = start;
      for (const Axis& axis : axes) {
        index.push_back(run % axis.size);
        run_offset += index.back() * axis.stride;
        run /= axis.size;
      }
      int64_t offset_in_run = range.begin % length;
      for (int64_t window_offset = range.begin; window_offset < range.end;) {
        const int64_t tensor_offset = run_offset + offset_in_run;
        const int64_t size =
            std::min(length - offset_in_run, range.end - window_offset);
        offset_in_run += size;
        if (offset_in_run == length) {
          offset_in_run = 0;
          for (size_t axis_index = 0; axis_index < axes.size(); ++axis_index) {
            run_offset += axes[axis_index].stride;
            if (++index[axis_index] < axes[axis_index].size) break;
            run_offset -= axes[axis_index].size * axes[axis_index].stride;
            index[axis_index] = 0;
          }
        }
        body(window_offset, tensor_offset, size,
             window_offset + size == window_bytes_
                 ? end
                 : run_offset + offset_in_run);
        window_offset += size;
      }
    });
  }

 private:
  const int64_t window_bytes_;
};

}  // namespace

void ReadWindow(const Tensor& tensor, const Offsets& offsets,
                const Tensor& window, const ThreadPool& pool) {
  const auto* in = static_cast<const char*>(tensor.data);
  const ResultWriter writer(window);
  ParallelWindowRuns(tensor, offsets, window)
      .ForEach(window.bytes(), pool,
               [&](int64_t window_offset, int64_t tensor_offset, int64_t size,
                   int64_t) {
                 writer.Write(window_offset, size, in + tensor_offset);
               });
}

void PadWindow(const Tensor& window, const Offsets& offsets,
               const Tensor& tensor, const ThreadPool& pool) {
  const auto* in = static_cast<const char*>(window.data);
  const ResultWriter writer(tensor);
  // A small window leaves long gaps, which are cleared in parallel instead.
  const bool sparse = window.shape.elements() <= tensor.shape.elements() / 4;
  if (sparse) Clear(tensor, pool);
  ParallelWindowRuns(tensor, offsets, window)
      .ForEach(tensor.bytes(), pool,
               [&](int64_t window_offset, int64_t tensor_offset, int64_t size,
                   int64_t next_offset) {
                 writer.Write(tensor_offset, size, in + window_offset);
                 if (sparse) return;
                 if (window_offset == 0) writer.Write(0, tensor_offset);
                 writer.Write(tensor_offset + size,
                              next_offset - tensor_offset - size);
               });
}

}  // namespace vision_ops::cpu
