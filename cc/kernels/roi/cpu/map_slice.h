// A range of a feature map's channels in the scratch memory of the ROI
// microkernels, where a pixel's channels are contiguous. There is one set of
// channels or, with `position_sensitive`, one per bin.
#ifndef CC_KERNELS_ROI_CPU_MAP_SLICE_H_
#define CC_KERNELS_ROI_CPU_MAP_SLICE_H_

#include <cstdint>

#include "cc/core/integer.h"
#include "cc/kernels/roi/roi.h"

namespace vision_ops::cpu {

struct MapSlice {
  // The output `channels` of the bins in `bin_rows`. In the scratch memory the
  // pixels are `pixel_pitch` apart, and the sets `set_pitch`.
  MapSlice(const RoiPooling& problem, Range channels, Range bin_rows,
           int64_t pixel_pitch, int64_t set_pitch)
      : channels(channels),
        set_count(problem.GetChannelSetCount()),
        sets(set_count == 1 ? Range{0, 1}
                            : Range{bin_rows.begin * problem.output.width,
                                    bin_rows.end * problem.output.width}),
        set_pitch(set_pitch),
        pixel_pitch(pixel_pitch),
        bin_stride(set_count == 1 ? 0 : set_pitch) {}

  // Calls `body(map, scratch, pixels, channels)` on each part of `width` pixels
  // that one CopyPixels call can copy.
  template <class T, class Body>
  void ForEachRun(Pixels map, T* scratch, int64_t width,
                  const Body& body) const {
    map = map.At(0, channels.begin * set_count + sets.begin);
    const int64_t set_stride = map.channel_stride;
    map.channel_stride *= set_count;
    if (set_stride == 1 && set_count > 1) {
      // Pixels that are dense on both sides merge into one long pixel.
      const bool is_dense = pixel_pitch == channels.size() &&
                            map.pixel_stride == channels.size() * set_count;
      const int64_t run = is_dense ? width : 1;
      for (int64_t x = 0; x < width; x += run) {
        Pixels bins = map.At(x);
        bins.pixel_stride = 1;
        body(bins, ViewInterleaved(scratch + x * pixel_pitch, set_pitch),
             sets.size(), run * channels.size());
      }
      return;
    }
    for (int64_t s = 0; s < sets.size(); ++s) {
      body(map.Advance(s * set_stride),
           ViewInterleaved(scratch + s * set_pitch, pixel_pitch), width,
           channels.size());
    }
  }

  const Range channels;
  const int64_t set_count;
  const Range sets;
  const int64_t set_pitch, pixel_pitch;
  // From one bin's set to the next.
  const int64_t bin_stride;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_ROI_CPU_MAP_SLICE_H_
