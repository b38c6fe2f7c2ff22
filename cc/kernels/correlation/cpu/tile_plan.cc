#include "cc/kernels/correlation/cpu/tile_plan.h"

#include <algorithm>
#include <cstdlib>

namespace vision_ops::cpu {

TilePlan::TilePlan(const SubsampledProblem& subsampled, int64_t height,
                   int64_t width, bool backward)
    : backward(backward), batch(subsampled.problem.size.batch) {
  const bool forward = !backward;
  const CorrelationAxis &y = subsampled.y, &x = subsampled.x;
  const Correlation& problem = subsampled.problem;
  // The forward pass recomputes the windows' halo in every tile.
  const int64_t halo_y = forward ? y.kernel - 1 : 0;
  const int64_t halo_x = x.kernel - 1;
  const int64_t stride_y = forward ? std::min(y.stride, y.kernel) : 1;
  const int64_t stride_x = forward ? x.stride : 1;

  // A planar volume is accessed in runs of a tile's width, so its tiles are
  // wide.
  const int64_t folded = subsampled.folded_groups;
  const bool is_planar = subsampled.volume.image.first.pixel_stride == 1;
  // Rows share a row of the other input only if they are `step` apart.
  int64_t tile_height = y.displacements > 1 ? 12 * std::min<int64_t>(y.step, 2)
                        : is_planar         ? 1
                                            : 2;
  tile_height = std::max(tile_height, 3 * halo_y);
  int64_t tile_width = folded > 1                          ? 1024
                       : is_planar && y.displacements == 1 ? 384
                                                           : 128;
  tile_width = std::max(tile_width, 2 * halo_x);
  int64_t tile_p = y.displacements, tile_groups = subsampled.groups;
  int64_t tile_q =
      std::min(x.displacements,
               512 * std::min<int64_t>(folded, 16) / std::abs(x.step) + 1);
  const auto exceeds = [&](int64_t max_kilobytes) {
    const double planes =
        1.0 * tile_p * tile_q * tile_groups +
        std::min<int64_t>(tile_groups * subsampled.group_channels, 96);
    return planes * (std::min(tile_height, height * stride_y) + halo_y) *
               RoundUp(std::min(tile_width, width * stride_x) + halo_x, 16) *
               SizeOf(GetAccumulatorType(problem.a.dtype)) >
           max_kilobytes * 1024;
  };
  const auto shrink = [&](int64_t& size, int64_t min_size,
                          int64_t max_kilobytes) {
    while (size > min_size && exceeds(max_kilobytes)) {
      size = std::max(min_size, CeilDiv(size, 2));
    }
  };
  const int64_t min_width =
      std::max<int64_t>(folded > 1 ? 256 : 32, 16 * halo_x / folded);
  shrink(tile_width, std::max<int64_t>(is_planar ? 128 : 64, min_width), 400);
  shrink(tile_height, std::max<int64_t>(6, 2 * halo_y), 400);
  shrink(tile_width, min_width, 600);
  // Splitting the planes makes the volume's accesses non-contiguous, so it
  // comes last.
  shrink(tile_groups, 16, 1600);
  shrink(tile_p, 3, 1600);
  shrink(tile_q, 16, 1600);
  // A few groups are transposed much faster together than in parts.
  for (int64_t* size : {&tile_p, &tile_q, &tile_groups}) shrink(*size, 1, 2000);

  columns = Tiling::MakeEven(width, tile_width / stride_x,
                             std::max<int64_t>(16 / stride_x, 1));
  p = Tiling::MakeEven(y.displacements, tile_p);
  q = Tiling::MakeEven(x.displacements, tile_q);
  groups = Tiling::MakeEven(subsampled.groups, tile_groups);
  // Small images still get a few tasks. The plan does not depend on the thread
  // count, so neither does the summation order.
  const int64_t band_count = CeilDiv(8, problem.size.batch * columns.count());
  tile_height =
      std::min(tile_height / stride_y,
               std::max({CeilDiv(height, band_count), 2 * halo_y, int64_t{6}}));
  rows = Tiling::MakeEven(height, tile_height);
}

}  // namespace vision_ops::cpu
