// The levels of `correlation_lookup`, and their gradients.
#ifndef CC_KERNELS_LOOKUP_CPU_PYRAMID_H_
#define CC_KERNELS_LOOKUP_CPU_PYRAMID_H_

#include <cstdint>
#include <vector>

#include "cc/kernels/common/cpu/staging.h"
#include "cc/kernels/lookup/lookup.h"

namespace vision_ops::cpu {

template <class T>
class Pyramid {
 public:
  // `base` is `b` or its gradient. The levels are uninitialized.
  Pyramid(const Lookup& problem, const Tensor& base, const ThreadPool& pool)
      : base_(base, problem.layout),
        pool_(pool),
        block_height_(problem.stereo ? 1 : 2),
        scratch_(problem.levels) {
    levels_.push_back(GetOrAllocateInterleaved(base_, scratch_[0]));
    for (int64_t l = 1; l < problem.levels; ++l) {
      levels_.push_back(AllocateImage(problem.GetLevelSize(l), scratch_[l]));
    }
  }

  const Image& operator[](int64_t level) const { return levels_[level]; }

  // Fills the levels from the base by average pooling.
  void BuildLevels() {
    CopyImage(base_, levels_[0], pool_);
    for (size_t l = 1; l < levels_.size(); ++l) {
      ForEachBlock(
          l, [](T* mean, const T* top, const T* bottom, int64_t channels) {
            for (int64_t c = 0; c < channels; ++c) {
              mean[c] = ((top[c] + top[c + channels]) +
                         (bottom[c] + bottom[c + channels])) /
                        4;
            }
          });
    }
  }

  // The adjoint of BuildLevels: sums the levels' gradients into the base.
  void ReduceToBase() {
    for (size_t l = levels_.size() - 1; l > 0; --l) {
      ForEachBlock(l, [](const T* mean, T* top, T* bottom, int64_t channels) {
        for (T* pixel : {top, top + channels, bottom, bottom + channels}) {
          for (int64_t c = 0; c < channels; ++c) pixel[c] += mean[c] / 4;
        }
      });
    }
    CopyImage(levels_[0], base_, pool_);
  }

 private:
  // Calls `body` on each pixel of `level` and the left pixels of its 2 x 2
  // block in the previous level. In stereo the block's two rows are the same.
  template <class Body>
  void ForEachBlock(size_t level, const Body& body) const {
    const Image &coarse = levels_[level], &fine = levels_[level - 1];
    pool_.ParallelFor(
        coarse.batch * coarse.height, 1.0 * fine.batch * fine.batch_stride,
        [&](int64_t task) {
          const int64_t n = task / coarse.height, y = task % coarse.height;
          T* mean = static_cast<T*>(coarse.At(n, y).data);
          T* top = static_cast<T*>(fine.At(n, y * block_height_).data);
          T* bottom = top + (block_height_ - 1) * fine.row_stride;
          for (int64_t i = 0; i < coarse.row_stride; i += coarse.channels) {
            body(mean + i, top + 2 * i, bottom + 2 * i, coarse.channels);
          }
        });
  }

  const Image base_;
  const ThreadPool& pool_;
  const int64_t block_height_;
  std::vector<Scratch<T>> scratch_;
  std::vector<Image> levels_;
};

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_LOOKUP_CPU_PYRAMID_H_
