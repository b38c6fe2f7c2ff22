// The tiling of correlation's forward and backward passes. A task copies its
// tile into scratch memory that fits the L2 cache, computes there, and copies
// the result back.
#ifndef CC_KERNELS_CORRELATION_CPU_TILE_PLAN_H_
#define CC_KERNELS_CORRELATION_CPU_TILE_PLAN_H_

#include <cstdint>
#include <optional>

#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/correlation/cpu/subsampled_problem.h"

namespace vision_ops::cpu {

// Ranges of vertical displacements, horizontal displacements and groups. In
// scratch memory each combination is one plane, with `p` varying slowest.
struct PlaneRange {
  Range p, q, groups;

  int64_t count() const { return p.size() * q.size() * groups.size(); }
};

struct Tile {
  int64_t n;
  Range rows, columns;
  PlaneRange planes;
};

struct TilePlan {
  // Tiles `height` x `width` outputs or, if `backward`, pixels of an input's
  // gradient.
  TilePlan(const SubsampledProblem& subsampled, int64_t height, int64_t width,
           bool backward);

  // A backward task sums over all displacements.
  int64_t GetTaskCount() const {
    return batch * rows.count() * columns.count() * groups.count() *
           (backward ? 1 : p.count() * q.count());
  }
  Tile GetTile(int64_t task) const {
    const PlaneRange planes{backward ? Range{0, p.total} : p.PopTile(task),
                            backward ? Range{0, q.total} : q.PopTile(task),
                            groups.PopTile(task)};
    const Range x = columns.PopTile(task), y = rows.PopTile(task);
    return {task, y, x, planes};
  }

  template <class Worker>
  void ForEachTile(TaskQueue& tasks, Worker& worker) const {
    tasks.ForEachWithLookahead([&](int64_t task, int64_t next_task) {
      worker.Run(GetTile(task), next_task < 0
                                    ? std::nullopt
                                    : std::optional(GetTile(next_task)));
    });
  }

  const bool backward;
  const int64_t batch;
  Tiling rows, columns, p, q, groups;
};

// Calls `body(channels, groups)` on blocks of the channels of `groups`. One row
// of a block fits the L1 cache.
template <class Body>
void ForEachChannelBlock(const SubsampledProblem& subsampled, Range groups,
                         const Body& body) {
  const int64_t size = subsampled.group_channels;
  const Tiling blocks = Tiling::MakeEven(groups.size() * size, 96, 16);
  for (int64_t i = 0; i < blocks.count(); ++i) {
    const Range block = blocks[i] + groups.begin * size;
    body(block, Range{block.begin / size, CeilDiv(block.end, size)});
  }
}

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_TILE_PLAN_H_
