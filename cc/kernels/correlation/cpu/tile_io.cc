#include "cc/kernels/correlation/cpu/tile_io.h"

namespace vision_ops::cpu {

void EnqueueImagePrefetch(const Image& image, int64_t n, Range y, Range x,
                          Range channels, PrefetchQueue& prefetch) {
  y = y & Range{0, image.height};
  x = x & Range{0, image.width};
  for (int64_t row = y.begin; row < y.end && !x.empty(); ++row) {
    prefetch.Add(image.At(n, row, x.begin, channels.begin), x.size(),
                 channels.size());
  }
}

void EnqueueVolumePrefetch(const SubsampledProblem& subsampled,
                           const Tile& outputs, PrefetchQueue& prefetch) {
  const auto& [n, rows, columns, planes] = outputs;
  const int64_t width = columns.size();
  if (width == 0 || subsampled.problem.layout == Layout::kChannelsFirst) return;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    ForEachPlaneRun(subsampled, planes, n, i, columns.begin, {},
                    [&](const Pixels& volume, const Pixels&, int64_t count,
                        Range) { prefetch.Add(volume, width, count); });
  }
}

}  // namespace vision_ops::cpu
