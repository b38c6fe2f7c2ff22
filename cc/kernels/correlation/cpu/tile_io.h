// Copies and prefetches between tensors and the scratch memory of a tile.
#ifndef CC_KERNELS_CORRELATION_CPU_TILE_IO_H_
#define CC_KERNELS_CORRELATION_CPU_TILE_IO_H_

#include <algorithm>
#include <cstdint>

#include "cc/kernels/common/cpu/copy.h"
#include "cc/kernels/common/cpu/prefetch.h"
#include "cc/kernels/correlation/cpu/tile_plan.h"

namespace vision_ops::cpu {

// Calls `body(volume, scratch, count, q)` on runs of planes that have a
// constant stride in both buffers, starting at output (i, j) and at `scratch`.
template <class Body>
void ForEachPlaneRun(const SubsampledProblem& subsampled,
                     const PlaneRange& planes, int64_t n, int64_t i, int64_t j,
                     Pixels scratch, const Body& body) {
  const Volume& volume = subsampled.volume;
  Pixels first = volume.image.At(n, i, j, planes.groups.begin);
  Range p = planes.p, q = planes.q;
  int64_t count = planes.groups.size();
  // With folded groups, each plane's row is long enough for a run of its own.
  const bool merge_displacements = subsampled.problem.groups == 1;
  if (merge_displacements) {
    first.channel_stride = volume.displacement_stride;
    count = q.size();
    q.end = q.begin + 1;
    if (count == subsampled.x.displacements) {
      count *= p.size();
      p.end = p.begin + 1;
    }
  }
  for (int64_t pi = p.begin; pi < p.end; ++pi) {
    for (int64_t qi = q.begin; qi < q.end; ++qi) {
      const int64_t displacement = pi * subsampled.x.displacements + qi;
      body(first.Advance(displacement * volume.displacement_stride), scratch,
           count, merge_displacements ? planes.q : Range{qi, qi + 1});
      scratch = scratch.At(0, count);
    }
  }
}

// Fills planar scratch memory from row `y` of `image`, with zeros outside the
// image. `pitch` is a whole number of cache lines.
template <class T>
void LoadPlanarRow(const Image& image, int64_t n, int64_t y, Range x,
                   Range channels, T* to, int64_t pitch) {
  const Range inside = x & Range{0, image.width};
  if (!Range{0, image.height}.contains(y) || inside.empty()) {
    std::fill_n(to, channels.size() * pitch, T{0});
    return;
  }
  // Whole cache lines are cleared, and the copy overwrites the excess.
  const auto clear_lines = [&](int64_t begin, int64_t end) {
    constexpr int64_t kLine = kCacheLineElements<T>;
    for (int64_t i = begin / kLine * kLine; i < end && begin < end;
         i += kLine) {
      for (int64_t c = 0; c < channels.size(); ++c)
        std::fill_n(to + c * pitch + i, kLine, T{0});
    }
  };
  clear_lines(0, inside.begin - x.begin);
  clear_lines(inside.end - x.begin, x.size());
  CopyPixels(image.At(n, y, inside.begin, channels.begin),
             ViewPlanar(to + inside.begin - x.begin, pitch), inside.size(),
             channels.size());
}

// Like LoadPlanarRow, but with contiguous channels, zero-padded to `pitch` or
// to a whole cache line, whichever is less.
template <class T>
void LoadInterleavedRow(const Image& image, int64_t n, int64_t y, Range x,
                        T* to, int64_t pitch) {
  const Range inside = x & Range{0, image.width};
  const bool is_outside = !Range{0, image.height}.contains(y) || inside.empty();
  const auto get_pixel = [&](int64_t column) {
    return to + (column - x.begin) * pitch;
  };
  if (is_outside || (pitch != image.channels &&
                     image.channels % kCacheLineElements<T> != 0)) {
    std::fill(to, get_pixel(x.end), T{0});
  } else {
    std::fill(to, get_pixel(inside.begin), T{0});
    std::fill(get_pixel(inside.end), get_pixel(x.end), T{0});
  }
  if (is_outside) return;
  CopyPixels(image.At(n, y, inside.begin),
             ViewInterleaved(get_pixel(inside.begin), pitch), inside.size(),
             image.channels);
}

// Enqueues the part of the rectangle `y` x `x` that is inside `image`.
void EnqueueImagePrefetch(const Image& image, int64_t n, Range y, Range x,
                          Range channels, PrefetchQueue& prefetch);
void EnqueueVolumePrefetch(const SubsampledProblem& subsampled,
                           const Tile& outputs, PrefetchQueue& prefetch);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_TILE_IO_H_
