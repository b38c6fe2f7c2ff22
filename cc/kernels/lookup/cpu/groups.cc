#include "cc/kernels/lookup/cpu/groups.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace vision_ops::cpu {
namespace {

// A group's pixels of `a` stay in the L1 cache.
constexpr int64_t kMaxGroupPoints = 24;

// Along the fast axis. The region that a cell reads stays in the L2 cache for
// the next cell.
constexpr uint32_t kCellLength = 16;

// Along the slow axis. Each point computes dot products across the windows of
// its whole cell, so a cell is only wide enough that its points share loads.
uint32_t GetCellWidth(const Lookup& problem, const ImageSize& level) {
  if (problem.stereo) return 1;
  const double pixels_per_point =
      1.0 * level.height * level.width /
      (problem.a_size.height * problem.a_size.width);
  return std::max(1.0,
                  std::min<double>(std::round(2 * std::sqrt(pixels_per_point)),
                                   problem.radius + 1));
}

}  // namespace

template <class T>
void LookupGroups<T>::Build(const Lookup& problem, int64_t level, int64_t image,
                            bool with_derivatives) {
  const WindowAxes axes(problem);
  const ImageSize size = problem.GetLevelSize(level);
  // Along each axis, the positions whose windows overlap the level. This range
  // is divided into cells.
  std::array<Range, 2> overlapping;
  overlapping[axes.x] = {-axes.radius[axes.x] - 1,
                         size.width + axes.radius[axes.x]};
  overlapping[axes.y] = {-axes.radius[axes.y] - 1,
                         size.height + axes.radius[axes.y]};
  const uint32_t cell_width = GetCellWidth(problem, size);
  const int64_t cells_across = CeilDiv(overlapping[0].size(), cell_width);
  // Orders the points by cell, and then along the fast axis.
  const auto get_sort_key = [&](const Point& point) {
    const uint32_t slow = point.position[0].pixel - overlapping[0].begin;
    const uint32_t fast = point.position[1].pixel - overlapping[1].begin;
    return (fast / kCellLength * cells_across + slow / cell_width) *
               kCellLength +
           fast % kCellLength;
  };

  const Pixels coords =
      Image(problem.GetSizeWithChannels(2), problem.layout, problem.coords)
          .At(image, 0);
  const T scale_x = std::ldexp(T{1}, -level),
          scale_y = problem.stereo ? 1 : scale_x;
  const int64_t pixels = problem.a_size.height * problem.a_size.width;
  std::vector<Point> unsorted;
  unsorted.reserve(pixels);
  std::vector<int64_t> key_ends(RoundUp(overlapping[1].size(), kCellLength) *
                                cells_across);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const T* from =
        static_cast<const T*>(coords.data) + pixel * coords.pixel_stride;
    const T x = from[0], y = from[coords.channel_stride];
    Point point{pixel};
    point.position[axes.x] = SplitPosition(0, x * scale_x);
    point.position[axes.y] = SplitPosition(0, y * scale_y);
    if (overlapping[0].contains(point.position[0].pixel) &&
        overlapping[1].contains(point.position[1].pixel)) {
      unsorted.push_back(point);
      ++key_ends[get_sort_key(point)];
    } else {
      (std::isfinite(x) && std::isfinite(y) ? outside : non_finite)
          .push_back(pixel);
    }
  }
  std::exclusive_scan(key_ends.begin(), key_ends.end(), key_ends.begin(),
                      int64_t{0});
  points.resize(unsorted.size());
  for (const Point& point : unsorted)
    points[key_ends[get_sort_key(point)]++] = point;

  int64_t begin = 0;
  for (size_t key = kCellLength - 1; key < key_ends.size();
       key += kCellLength) {
    const int64_t end = key_ends[key];
    if (end == begin) continue;
    const Tiling chunks = Tiling::MakeEven(end - begin, kMaxGroupPoints, 4);
    for (int64_t chunk = 0; chunk < chunks.count(); ++chunk) {
      Group group{chunks[chunk] + begin};
      for (int64_t i = group.points.begin; i < group.points.end; ++i) {
        for (int axis = 0; axis < 2; ++axis) {
          const auto [pixel, fraction] = points[i].position[axis];
          const int64_t r = axes.radius[axis];
          group.region[axis] =
              group.region[axis] |
              Range{pixel - r,
                    pixel + r + 1 + (with_derivatives || fraction != 0)};
        }
      }
      groups.push_back(group);
    }
    begin = end;
  }
}

template struct LookupGroups<float>;
template struct LookupGroups<double>;

}  // namespace vision_ops::cpu
