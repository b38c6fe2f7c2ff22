// `correlation_lookup`: the forward pass and the three gradients.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/lookup/cpu/dot_product_table.h"
#include "cc/kernels/lookup/cpu/groups.h"
#include "cc/kernels/lookup/cpu/pyramid.h"

namespace vision_ops::cpu {
namespace {

template <class T>
class LookupEngine {
 public:
  LookupEngine(const Lookup& problem, const Tensor& volume,
               bool with_derivatives, const ThreadPool& pool)
      : problem_(problem),
        pool_(pool),
        batch_(problem.a_size.batch),
        volume_(problem.GetSizeWithChannels(problem.levels *
                                            problem.GetOutputsPerLevel()),
                problem.layout, volume),
        work_(batch_ * volume_.batch_stride *
              (2 + problem.a_size.channels / 16.0)),
        groupings_(problem.levels * batch_) {
    pool.ParallelFor(groupings_.size(),
                     32.0 * groupings_.size() * volume_.height * volume_.width,
                     [&](int64_t i) {
                       groupings_[i].Build(problem, i / batch_, i % batch_,
                                           with_derivatives);
                     });
  }

  void ComputeOutput() {
    ForEachGroup(StageA(), {0, problem_.levels}, BuildPyramid(),
                 [&](DotProductTable<T>& table, int64_t level, int64_t n) {
                   table.WriteOutputs(GetLevelOutputs(level, n));
                 });
    const int64_t outputs = problem_.GetOutputsPerLevel();
    std::vector<T> zeros(outputs),
        nans(outputs, std::numeric_limits<T>::quiet_NaN());
    double ungrouped_count = 0;
    for (const auto& grouping : groupings_)
      ungrouped_count += grouping.outside.size() + grouping.non_finite.size();
    pool_.ParallelFor(
        groupings_.size(), ungrouped_count * outputs, [&](int64_t i) {
          const auto fill = [&](const std::vector<int64_t>& pixels, T* values) {
            for (int64_t pixel : pixels) {
              CopyPixels(ViewInterleaved(values, outputs),
                         GetLevelOutputs(i / batch_, i % batch_).At(pixel), 1,
                         outputs);
            }
          };
          fill(groupings_[i].outside, zeros.data());
          fill(groupings_[i].non_finite, nans.data());
        });
  }

  // A pixel belongs to one group per level, so the next two methods process one
  // level at a time to avoid data races.

  void ComputeAGradient(const Tensor& result) {
    const Pyramid<T> b = BuildPyramid();
    const Image gradient(result, problem_.layout);
    const Image sums = GetOrAllocateInterleaved(gradient, a_scratch_);
    Clear({result.name, result.shape, kTypeOf<T>, sums.first.data}, pool_);
    for (int64_t l = 0; l < problem_.levels; ++l) {
      ForEachGroup(sums, {l, l + 1}, b,
                   [&](DotProductTable<T>& table, int64_t level, int64_t n) {
                     table.AddAGradient(GetLevelOutputs(level, n));
                   });
    }
    CopyImage(sums, gradient, pool_);
  }

  void ComputeCoordinateGradient(const Tensor& result) {
    const Image a = StageA(), gradient(result, problem_.layout);
    const Pyramid<T> b = BuildPyramid();
    Clear(result, pool_);
    for (int64_t l = 0; l < problem_.levels; ++l) {
      const T scale = std::ldexp(T{1}, -l);
      ForEachGroup(a, {l, l + 1}, b,
                   [&](DotProductTable<T>& table, int64_t level, int64_t n) {
                     table.AddCoordinateGradient(
                         GetLevelOutputs(level, n),
                         {scale, problem_.stereo ? 1 : scale},
                         gradient.At(n, 0));
                   });
    }
  }

  // Each task owns a band of one level's rows and adds the groups in their
  // order, so the sums do not depend on the bands.
  void ComputeBGradient(const Tensor& result) {
    const Image a = StageA();
    Pyramid<T> sums(problem_, result, pool_);
    const int y_axis = WindowAxes(problem_).y;
    const int64_t band_count =
        CeilDiv(2 * pool_.GetThreadCount(work_), groupings_.size());
    pool_.RunWorkers(
        groupings_.size() * band_count, work_, [&](TaskQueue& tasks) {
          DotProductTable<T> table(problem_);
          for (int64_t task; tasks.TryPop(task);) {
            const int64_t i = task / band_count, level = i / batch_,
                          n = i % batch_;
            const Image& image = sums[level];
            const Range rows =
                Tiling{image.height,
                       CeilDiv(image.height, band_count)}[task % band_count];
            if (rows.empty()) continue;
            T* begin = static_cast<T*>(image.At(n, rows.begin).data);
            T* end = begin + rows.size() * image.row_stride;
            std::fill(begin, end, T{0});
            const auto& groups = groupings_[i].groups;
            for (size_t g = 0; g < groups.size(); ++g) {
              if ((groups[g].region[y_axis] & rows).empty()) continue;
              table.SetGroup(groupings_[i], groups[g], n, a, image);
              EnqueuePrefetches(a, i, g + 1, table);
              table.AddBGradient(GetLevelOutputs(level, n), begin, end);
            }
          }
        });
    sums.ReduceToBase();
  }

 private:
  Image StageA() {
    return ReadInterleaved(Image(problem_.a, problem_.layout), a_scratch_,
                           pool_);
  }
  Pyramid<T> BuildPyramid() const {
    Pyramid<T> b(problem_, problem_.b, pool_);
    b.BuildLevels();
    return b;
  }
  Pixels GetLevelOutputs(int64_t level, int64_t n) const {
    return volume_.At(n, 0, 0, level * problem_.GetOutputsPerLevel());
  }

  // For group `g` of grouping `i`, if there is one.
  void EnqueuePrefetches(const Image& a, int64_t i, size_t g,
                         DotProductTable<T>& table) const {
    if (g >= groupings_[i].groups.size()) return;
    table.EnqueuePrefetches(groupings_[i], groupings_[i].groups[g],
                            a.At(i % batch_, 0),
                            GetLevelOutputs(i / batch_, i % batch_));
  }

  // Calls `body(table, level, n)` in parallel, with `table` set to each group.
  template <class Body>
  void ForEachGroup(const Image& a, Range levels, const Pyramid<T>& b,
                    const Body& body) const {
    std::vector<std::pair<int64_t, Range>> group_ranges;
    for (int64_t i = levels.begin * batch_; i < levels.end * batch_; ++i) {
      const Tiling groups = Tiling::MakeEven(groupings_[i].groups.size(), 24);
      for (int64_t k = 0; k < groups.count(); ++k)
        group_ranges.emplace_back(i, groups[k]);
    }
    pool_.RunWorkers(
        group_ranges.size(), work_ * levels.size() / problem_.levels,
        [&](TaskQueue& tasks) {
          DotProductTable<T> table(problem_);
          tasks.ForEachWithLookahead([&](int64_t task, int64_t next_task) {
            const auto [i, groups] = group_ranges[task];
            const int64_t level = i / batch_, n = i % batch_;
            for (int64_t g = groups.begin; g < groups.end; ++g) {
              table.SetGroup(groupings_[i], groupings_[i].groups[g], n, a,
                             b[level]);
              if (g + 1 < groups.end) {
                EnqueuePrefetches(a, i, g + 1, table);
              } else if (next_task >= 0) {
                const auto [next_i, next_groups] = group_ranges[next_task];
                EnqueuePrefetches(a, next_i, next_groups.begin, table);
              }
              body(table, level, n);
            }
          });
        });
  }

  const Lookup& problem_;
  const ThreadPool& pool_;
  const int64_t batch_;
  const Image volume_;  // The output or its gradient.
  const double work_;
  std::vector<LookupGroups<T>> groupings_;  // By level, then image.
  Scratch<T> a_scratch_;
};

}  // namespace

void Forward(const Lookup& problem, const Tensor& result,
             const ThreadPool& pool) {
  WithAccumulator(result.dtype, [&](auto zero) {
    LookupEngine<decltype(zero)>(problem, result, false, pool).ComputeOutput();
  });
}

void Backward(const Lookup& problem, Gradient gradient, const Tensor& result,
              const ThreadPool& pool) {
  WithAccumulator(result.dtype, [&](auto zero) {
    LookupEngine<decltype(zero)> engine(problem, gradient.grad,
                                        gradient.wrt == 2, pool);
    if (gradient.wrt == 0) return engine.ComputeAGradient(result);
    if (gradient.wrt == 1) return engine.ComputeBGradient(result);
    engine.ComputeCoordinateGradient(result);
  });
}

}  // namespace vision_ops::cpu
