// Groups the pixels of `a` by their coordinates in one level of `b`. A cell is
// narrow along the window's slow axis, and its points are sorted along the fast
// axis. So consecutive points need nearly the same dot products, and a group is
// a banded matrix product however scattered the coordinates are.
#ifndef CC_KERNELS_LOOKUP_CPU_GROUPS_H_
#define CC_KERNELS_LOOKUP_CPU_GROUPS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "cc/core/integer.h"
#include "cc/kernels/lookup/lookup.h"

namespace vision_ops::cpu {

// The window's axes in the order of the output's channels.
struct WindowAxes {
  explicit WindowAxes(const Lookup& problem)
      : x(problem.stereo),
        y(!problem.stereo),
        radius{problem.stereo ? 0 : problem.radius, problem.radius} {}

  int64_t GetSize(int axis) const { return 2 * radius[axis] + 1; }

  const int x, y;
  const std::array<int64_t, 2> radius;
};

template <class T>
struct LookupGroups {
  struct Point {
    int64_t pixel;  // Within its image.
    std::array<Position<T>, 2> position;
  };
  struct Group {
    Range points;
    // The bounding box of the points' windows. It may extend outside the level.
    std::array<Range, 2> region;
  };

  // If `with_derivatives`, windows include the pixels whose weight is 0 but
  // whose derivative is not.
  void Build(const Lookup& problem, int64_t level, int64_t image,
             bool with_derivatives);

  std::vector<Point> points;
  std::vector<Group> groups;
  // The pixels in no group: their windows lie outside the level, or their
  // coordinates are not finite.
  std::vector<int64_t> outside, non_finite;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_LOOKUP_CPU_GROUPS_H_
