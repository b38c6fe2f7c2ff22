// The computation for one group of `correlation_lookup`'s pixels. The table
// holds their dot products with a region of the level or, in the backward pass,
// the gradients of those. The table is interpolated, not the features.
#ifndef CC_KERNELS_LOOKUP_CPU_DOT_PRODUCT_TABLE_H_
#define CC_KERNELS_LOOKUP_CPU_DOT_PRODUCT_TABLE_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/lookup/cpu/dot_product_simd.h"
#include "cc/kernels/lookup/cpu/groups.h"

namespace vision_ops::cpu {

template <class T>
std::array<T, 4> ComputeOuterProduct(std::array<T, 2> slow,
                                     std::array<T, 2> fast) {
  return {slow[0] * fast[0], slow[0] * fast[1], slow[1] * fast[0],
          slow[1] * fast[1]};
}

template <class T>
class DotProductTable {
 public:
  using Point = typename LookupGroups<T>::Point;
  using Group = typename LookupGroups<T>::Group;

  explicit DotProductTable(const Lookup& problem)
      : axes_(problem),
        channels_(problem.a_size.channels),
        output_count_(problem.GetOutputsPerLevel()),
        scale_(1 / std::sqrt(channels_)) {
    window_ = window_scratch_.Reserve(output_count_);
    const int64_t padded_size = (axes_.GetSize(0) + 2) * (axes_.GetSize(1) + 2);
    padded_grad_ = padded_grad_scratch_.Reserve(padded_size);
    std::fill_n(padded_grad_, padded_size, T{0});
  }

  // Collects the group's pixels of `a`, and the pixels of its region that are
  // inside `level`.
  void SetGroup(const LookupGroups<T>& grouping, const Group& group, int64_t n,
                const Image& a, const Image& level) {
    region_ = group.region;
    points_ = &grouping.points[group.points.begin];
    point_count_ = group.points.size();
    pitch_ = region_[1].size();
    region_size_ = region_[0].size() * pitch_;
    table_ = table_scratch_.Reserve(point_count_ * region_size_);
    a_.Resize(point_count_);
    T* pixels = static_cast<T*>(a.At(n, 0).data);
    for (int64_t i = 0; i < point_count_; ++i) {
      a_.pixels[i] = pixels + points_[i].pixel * channels_;
      a_.offsets[i] = i * region_size_;
    }
    CollectRegion(level, n);
    prefetch_.Clear();
  }

  // The current group's arithmetic will prefetch the pixels of `a` and the
  // outputs of `group`.
  void EnqueuePrefetches(const LookupGroups<T>& grouping, const Group& group,
                         Pixels a, Pixels outputs) {
    for (int64_t i = group.points.begin; i < group.points.end; ++i) {
      prefetch_.Add(outputs.At(grouping.points[i].pixel), 1, output_count_);
      prefetch_.Add(a.At(grouping.points[i].pixel), 1, channels_);
    }
  }

  // In the next four methods, `first` points to the level's first output
  // channel at the image's first pixel.

  void WriteOutputs(Pixels first) {
    ComputeDotProducts();
    for (int64_t i = 0; i < point_count_; ++i) {
      const auto& position = points_[i].position;
      // At an integer coordinate the pixel is read twice, in place of its
      // neighbor, which may be NaN.
      const bool use_next_row = position[0].fraction != 0,
                 use_next_column = position[1].fraction != 0;
      const T slow = use_next_row ? position[0].fraction : 0.5,
              fast = use_next_column ? position[1].fraction : 0.5;
      const Pixels output = first.At(points_[i].pixel);
      const bool in_place = IsInterleaved<T>(output);
      InterpolateWindow(
          i, use_next_row, use_next_column,
          ComputeOuterProduct<T>({1 - slow, slow},
                                 {scale_ * (1 - fast), scale_ * fast}),
          in_place ? static_cast<T*>(output.data) : window_);
      if (in_place) continue;
      CopyPixels(ViewInterleaved(window_, output_count_), output, 1,
                 output_count_);
    }
  }

  void AddCoordinateGradient(Pixels first, std::array<T, 2> scale_xy,
                             Pixels result) {
    ComputeDotProducts();
    for (int64_t i = 0; i < point_count_; ++i) {
      const auto& [pixel, position] = points_[i];
      const T* grad =
          ReadInterleaved(first.At(pixel), 1, output_count_, grad_scratch_)
              .first;
      const T slow = position[0].fraction, fast = position[1].fraction;
      for (int axis = 0; axis < 2; ++axis) {
        InterpolateWindow(
            i, true, true,
            axis == 0 ? ComputeOuterProduct<T>({-1, 1}, {1 - fast, fast})
                      : ComputeOuterProduct<T>({1 - slow, slow}, {-1, 1}),
            window_);
        const int channel = axis == axes_.y;
        *static_cast<T*>(result.At(pixel, channel).data) +=
            scale_ * scale_xy[channel] *
            std::transform_reduce(grad, grad + output_count_, window_, T{0});
      }
    }
  }

  // Adds to the collected pixels of `a`'s gradient, given the level's.
  void AddAGradient(Pixels first) {
    ComputeTableGradient(first);
    // Whole lines that stay in the L1 cache, and few enough that most points'
    // windows contain most of them.
    const int64_t block_size =
        line_size_ * std::clamp<int64_t>(24 / line_size_, 1, 12);
    ForEachBlock(block_size, [&](Range points, Range block) {
      simd_.accumulate_gradient(
          {a_.Slice(points), b_.Slice(block), channels_, table_, &prefetch_});
    });
  }

  // Adds to the collected pixels of the level's gradient that lie in [begin,
  // end), given those of `a`. The others are redirected to scratch memory, not
  // removed, so that no sum's terms depend on that range.
  void AddBGradient(Pixels first, const T* begin, const T* end) {
    ComputeTableGradient(first);
    PackPoints();
    T* discarded = discarded_scratch_.Reserve(channels_);
    std::fill_n(discarded, channels_, T{0});
    ForEachBlock(kTilePixels, [&](Range points, Range block) {
      bool is_owned = false;
      for (int64_t k = block.begin; k < block.end; ++k) {
        T*& pixel = b_.pixels[k];
        if (pixel < begin || pixel >= end) pixel = discarded;
        is_owned |= pixel != discarded;
      }
      if (!is_owned) return;
      simd_.accumulate_gradient(
          {b_.Slice(block), a_.Slice(points), channels_, table_, &prefetch_});
    });
  }

 private:
  struct PixelStorage {
    void Resize(int64_t size) {
      pixels.resize(size);
      offsets.resize(size);
    }
    PixelList<T> Slice(Range indices) const {
      return {&pixels[indices.begin], &offsets[indices.begin], indices.size()};
    }

    std::vector<T*> pixels;
    std::vector<int64_t> offsets;
  };

  // Lists the pixels in the order of the fast axis, like the points.
  void CollectRegion(const Image& level, int64_t n) {
    std::array<Range, 2> inside = region_;
    std::array<int64_t, 2> stride;
    inside[axes_.y] = inside[axes_.y] & Range{0, level.height};
    inside[axes_.x] = inside[axes_.x] & Range{0, level.width};
    stride[axes_.y] = level.row_stride;
    stride[axes_.x] = channels_;
    line_size_ = std::max<int64_t>(inside[0].size(), 1);
    b_.Resize(inside[0].size() * inside[1].size());
    covering_points_.resize(b_.pixels.size());
    T* pixels = static_cast<T*>(level.At(n, 0).data);
    const auto count_points_before = [&](int64_t count, int64_t position) {
      while (count < point_count_ &&
             points_[count].position[1].pixel < position)
        ++count;
      return count;
    };
    Range points;
    int64_t k = 0;
    for (int64_t fast = inside[1].begin; fast < inside[1].end; ++fast) {
      points = {count_points_before(points.begin, fast - axes_.radius[1] - 1),
                count_points_before(points.end, fast + axes_.radius[1] + 1)};
      for (int64_t slow = inside[0].begin; slow < inside[0].end; ++slow, ++k) {
        b_.pixels[k] = pixels + slow * stride[0] + fast * stride[1];
        b_.offsets[k] =
            (slow - region_[0].begin) * pitch_ + fast - region_[1].begin;
        covering_points_[k] = points;
      }
    }
  }

  // Calls `body(points, block)` on blocks of the level's collected pixels, with
  // the points whose windows may contain any of them.
  template <class Body>
  void ForEachBlock(int64_t block_size, const Body& body) const {
    const Tiling blocks{static_cast<int64_t>(b_.pixels.size()), block_size};
    for (int64_t i = 0, count = blocks.count(); i < count; ++i) {
      const Range block = blocks[i],
                  points = {covering_points_[block.begin].begin,
                            covering_points_[block.end - 1].end};
      if (!points.empty()) body(points, block);
    }
  }

  // Replaces the pixels of `a` by a contiguous, zero-padded copy. In the image
  // their addresses often map to the same few sets of the L1 cache.
  void PackPoints() {
    const int64_t pitch = RoundUp(channels_, kCacheLineElements<T>);
    T* packed = packed_scratch_.Reserve(point_count_ * pitch);
    for (T*& pixel : a_.pixels) {
      std::fill(std::copy_n(pixel, channels_, packed), packed + pitch, T{0});
      pixel = packed;
      packed += pitch;
    }
  }

  void ComputeDotProducts() {
    if (static_cast<int64_t>(b_.pixels.size()) < region_size_)
      std::fill_n(table_, point_count_ * region_size_, T{0});
    PackPoints();
    ForEachBlock(simd_.tile_width, [&](Range points, Range block) {
      simd_.compute_dot_products(
          {a_.Slice(points), b_.Slice(block), channels_, table_, &prefetch_});
    });
  }

  void ComputeTableGradient(Pixels first) {
    std::fill_n(table_, point_count_ * region_size_, T{0});
    const int64_t rows = axes_.GetSize(0), columns = axes_.GetSize(1),
                  pitch = columns + 2;
    for (int64_t i = 0; i < point_count_; ++i) {
      Pixels grad = first.At(points_[i].pixel);
      grad.pixel_stride = columns * grad.channel_stride;
      CopyPixels(grad, ViewInterleaved(padded_grad_ + pitch + 1, pitch), rows,
                 columns);
      // The adjoint of interpolation is interpolation with mirrored weights
      // over a zero-padded window.
      const T slow = points_[i].position[0].fraction,
              fast = points_[i].position[1].fraction;
      simd_.interpolate(
          {padded_grad_, pitch, 1, pitch,
           ComputeOuterProduct<T>({slow, 1 - slow},
                                  {scale_ * fast, scale_ * (1 - fast)}),
           rows + (slow != 0), columns + (fast != 0), GetWindowOrigin(i),
           pitch_});
    }
  }

  // The first entry of point i's window.
  T* GetWindowOrigin(int64_t i) const {
    const auto get_start = [&](int axis) {
      return points_[i].position[axis].pixel - axes_.radius[axis] -
             region_[axis].begin;
    };
    return table_ + i * region_size_ + get_start(0) * pitch_ + get_start(1);
  }

  void InterpolateWindow(int64_t i, bool use_next_row, bool use_next_column,
                         std::array<T, 4> weights, T* to) {
    simd_.interpolate({GetWindowOrigin(i), pitch_, use_next_column,
                       use_next_row * pitch_, weights, axes_.GetSize(0),
                       axes_.GetSize(1), to, axes_.GetSize(1)});
  }

  const WindowAxes axes_;
  const int64_t channels_, output_count_;
  const T scale_;
  const DotProductSimd<T> simd_ = DotProductSimd<T>::Get();
  Scratch<T> table_scratch_, window_scratch_, padded_grad_scratch_,
      grad_scratch_, packed_scratch_, discarded_scratch_;
  PrefetchQueue prefetch_;
  T *window_, *padded_grad_;

  // The current group. `table_` is [point][slow axis][fast axis].
  const Point* points_;
  std::array<Range, 2> region_;
  int64_t point_count_, pitch_, region_size_;
  PixelStorage a_, b_;
  int64_t line_size_;  // The pixels of `b_` at one position on the fast axis.
  std::vector<Range> covering_points_;  // For each pixel of `b_`.
  T* table_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_LOOKUP_CPU_DOT_PRODUCT_TABLE_H_
