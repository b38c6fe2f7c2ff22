#include "cc/kernels/roi/cpu/box_extent.h"

#include <algorithm>
#include <numeric>

namespace vision_ops::cpu {
namespace {

// A stable counting sort. Keys are less than `bucket_count`.
template <class Key>
void SortByKey(std::vector<const BoxExtent*>& boxes, int64_t bucket_count,
               const Key& get_key) {
  std::vector<int64_t> bucket_starts(bucket_count + 1);
  for (const BoxExtent* box : boxes) ++bucket_starts[get_key(*box) + 1];
  std::partial_sum(bucket_starts.begin(), bucket_starts.end(),
                   bucket_starts.begin());
  for (const BoxExtent* box : std::vector(boxes))
    boxes[bucket_starts[get_key(*box)]++] = box;
}

}  // namespace

std::vector<BoxExtent> GetSortedBoxes(const RoiPooling& problem, int level,
                                      bool by_position) {
  std::vector<BoxExtent> boxes;
  boxes.reserve(problem.output.batch);
  for (int64_t k = 0; k < problem.output.batch; ++k) {
    BoxExtent box{problem.ReadBox(k), k};
    if (level >= 0 && box.level != level) continue;
    const RoiPooling::Level& map = problem.levels[box.level];
    if (box.finite) {
      box.rows = problem.rule.GetExtent(
          {box.y, map.scale, problem.output.height, map.size.height});
      box.columns = problem.rule.GetExtent(
          {box.x, map.scale, problem.output.width, map.size.width});
    }
    boxes.push_back(box);
  }
  std::vector<const BoxExtent*> order(boxes.size());
  std::iota(order.begin(), order.end(), boxes.data());
  // Sorts along horizontal strips of the map, so that consecutive boxes share
  // cached pixels. Keys wrap around at kBucketCount, which keeps neighbors
  // together.
  constexpr int64_t kBucketCount = 512;
  const auto get_center_bucket = [](Range range, int64_t unit) {
    return (range.begin + range.end) / (2 * unit) % kBucketCount;
  };
  if (by_position) {
    SortByKey(order, kBucketCount, [&](const BoxExtent& box) {
      return get_center_bucket(box.columns, 4);
    });
    SortByKey(order, kBucketCount, [&](const BoxExtent& box) {
      return get_center_bucket(box.rows, 16);
    });
  }
  const int64_t batch = problem.list.batch;
  SortByKey(order, problem.levels.size() * batch, [&](const BoxExtent& box) {
    return box.level * batch + box.image;
  });
  if (std::is_sorted(order.begin(), order.end())) return boxes;
  std::vector<BoxExtent> sorted;
  sorted.reserve(boxes.size());
  for (const BoxExtent* box : order) sorted.push_back(*box);
  return sorted;
}

double EstimatePoolingWork(const RoiPooling& problem,
                           const std::vector<BoxExtent>& boxes) {
  double pixels = 0;
  for (const BoxExtent& box : boxes) {
    pixels += 1.0 * box.rows.size() * box.columns.size() +
              4.0 * problem.output.height * problem.output.width;
  }
  return pixels * std::max<int64_t>(problem.output.channels, 16);
}

}  // namespace vision_ops::cpu
