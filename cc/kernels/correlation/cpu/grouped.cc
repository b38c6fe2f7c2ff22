#include "cc/kernels/correlation/cpu/grouped.h"

#include <algorithm>
#include <vector>

#include "cc/kernels/common/cpu/device.h"
#include "cc/kernels/correlation/cpu/planar_simd.h"
#include "cc/kernels/correlation/cpu/strips.h"
#include "cc/kernels/correlation/cpu/tile_io.h"

namespace vision_ops::cpu {
namespace {

constexpr int64_t kL2BudgetBytes = 192 << 10;
// Of the own input's columns that are processed at a time. Longer runs suit the
// volume's memory accesses, and shorter ones the L1 cache.
constexpr int64_t kBlockBytes = 16 << 10;
// Wider groups are compute-bound, and need the tiled path's sharing of loads.
constexpr int64_t kMaxGroupChannels = 32;

int64_t GetExtent(const CorrelationAxis& axis) {
  return axis.GetDisplacementRange({0, axis.displacements}).size();
}

int64_t GetPixelBytes(const SubsampledProblem& subsampled) {
  return subsampled.group_channels *
         SizeOf(GetAccumulatorType(subsampled.problem.a.dtype));
}

// The rows that a strip reads stay in the L2 cache, unless the strip would then
// be narrow relative to its halo.
int64_t GetMaxStripWidth(const SubsampledProblem& subsampled) {
  return std::max(
      {kL2BudgetBytes / (GetExtent(subsampled.y) * GetPixelBytes(subsampled)),
       2 * GetExtent(subsampled.x), int64_t{256}});
}

template <class T>
Range PadToCacheLines(Range x) {
  return {x.begin, x.begin + RoundUp(x.size(), kCacheLineElements<T>)};
}

// The state that both directions share: the planar rows of the other input
// that the current row of the own input reads.
template <class T>
class GroupedWorker {
 protected:
  GroupedWorker(const SubsampledProblem& subsampled, int own_input)
      : subsampled_(subsampled),
        y_(subsampled.y),
        x_(subsampled.x),
        own_is_a_(own_input == 0),
        own_(subsampled.GetView(
            own_is_a_ ? subsampled.problem.a : subsampled.problem.b,
            own_input)),
        other_(subsampled.GetView(
            own_is_a_ ? subsampled.problem.b : subsampled.problem.a,
            1 - own_input)) {}

  // `rows` and `columns` are positions in the own input.
  void StartBand(int64_t n, Range rows, Range columns) {
    n_ = n;
    other_columns_ =
        x_.GetPartnerRange({columns.begin, columns.end + kCacheLineElements<T>},
                           {0, x_.displacements}, own_is_a_);
    other_pitch_ = GetOddPitch<T>(other_columns_.size());
    ring_.Reset(GetOtherRows(rows).begin, GetExtent(y_),
                other_.channels * other_pitch_);
  }

  void LoadOtherRows(int64_t own_y) {
    ring_.AdvanceTo(GetOtherRows({own_y, own_y + 1}).end,
                    [&](int64_t y, T* row) {
                      LoadPlanarRow(other_, n_, y, other_columns_, channels_,
                                    row, other_pitch_);
                    });
  }

  // The partner of own pixel (y, x) at displacement (p, q).
  const T* GetOtherPixel(int64_t y, int64_t x, int64_t p, int64_t q) const {
    const int64_t sign = own_is_a_ ? 1 : -1;
    return ring_.GetRow(y + sign * y_.GetDisplacement(p)) +
           (x + sign * x_.GetDisplacement(q) - other_columns_.begin);
  }

  // Enqueues the part of the other input's next row that corresponds to
  // `block`, which is relative to the start of the strip.
  void EnqueueOtherPrefetch(int64_t own_y, Range block) {
    const int64_t y = GetOtherRows({own_y, own_y + 1}).end;
    EnqueueImagePrefetch(other_, n_, {y, y + 1},
                         block + std::max<int64_t>(other_columns_.begin, 0),
                         channels_, prefetch_);
  }

  Range GetOtherRows(Range own_rows) const {
    return y_.GetPartnerRange(own_rows, {0, y_.displacements}, own_is_a_);
  }

  const SubsampledProblem& subsampled_;
  const CorrelationAxis &y_, &x_;
  const bool own_is_a_;
  const Image own_, other_;
  const Range channels_{0, own_.channels};
  const int64_t block_width_ =
      RoundUp(kBlockBytes / GetPixelBytes(subsampled_), 64);
  const int64_t pitch_ = GetOddPitch<T>(block_width_);
  const PlanarSimd<T> simd_ = PlanarSimd<T>::Get();
  Scratch<T> own_scratch_;
  PrefetchQueue prefetch_;
  int64_t n_, other_pitch_;

 private:
  Range other_columns_;
  RowRing<T> ring_;
};

template <class T>
class GroupedForwardWorker : GroupedWorker<T> {
 public:
  GroupedForwardWorker(const SubsampledProblem& subsampled, bool stream)
      : GroupedWorker<T>(subsampled, 0), stream_(stream) {}

  void Run(int64_t n, Range rows, Range columns) {
    const CorrelationAxis &y = this->y_, &x = this->x_;
    this->StartBand(n, rows + y.origin, columns + x.origin);
    const int64_t pitch = this->pitch_, no_offset = 0;
    T* own = this->own_scratch_.Reserve(this->own_.channels * pitch);
    T* sums = sums_scratch_.Reserve(passes_.size * pitch);
    const Volume& volume = this->subsampled_.volume;
    const Tiling blocks{columns.size(), this->block_width_};
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const int64_t own_y = i + y.origin;
      this->LoadOtherRows(own_y);
      for (int64_t k = 0; k < blocks.count(); ++k) {
        const Range block = blocks[k] + columns.begin,
                    own_x = PadToCacheLines<T>(block + x.origin);
        LoadPlanarRow(this->own_, n, own_y, own_x, this->channels_, own, pitch);
        this->prefetch_.Clear();
        EnqueueImagePrefetch(this->own_, n, {own_y + 1, own_y + 2}, own_x,
                             this->channels_, this->prefetch_);
        this->EnqueueOtherPrefetch(own_y, blocks[k]);
        Pixels to = volume.image.At(n, i, block.begin);
        to.channel_stride = volume.displacement_stride;
        for (int64_t p = 0; p < y.displacements; ++p) {
          for (int64_t pass = 0; pass < passes_.count(); ++pass) {
            const Range q = passes_[pass];
            const Pixels planes = to.At(0, p * x.displacements + q.begin);
            for (int64_t j = 0; !stream_ && j < q.size(); ++j)
              this->prefetch_.Add(planes.At(0, j), block.size(), 1);
            this->simd_.compare(
                {this->GetOtherPixel(own_y, own_x.begin, p, q.begin),
                 this->other_pitch_, x.step, own, &no_offset, pitch, sums,
                 &no_offset, pitch, 1, q.size(), this->own_.channels,
                 own_x.size(), this->subsampled_.problem.multiply,
                 &this->prefetch_},
                /*accumulate=*/false);
            CopyPixels(ViewPlanar(sums, pitch), planes, block.size(), q.size(),
                       {this->subsampled_.problem.GetScale(), 1, 0, stream_});
          }
        }
      }
    }
  }

 private:
  const bool stream_;
  // A pass is one register tile wide.
  const Tiling passes_ = Tiling::MakeEven(this->x_.displacements, 9);
  Scratch<T> sums_scratch_;
};

template <class T>
class GroupedBackwardWorker : GroupedWorker<T> {
 public:
  GroupedBackwardWorker(const SubsampledProblem& subsampled, int wrt,
                        const Image& result)
      : GroupedWorker<T>(subsampled, wrt), result_(result) {}

  void Run(int64_t n, Range rows, Range columns) {
    this->StartBand(n, rows, columns);
    const int64_t size = result_.channels * this->pitch_;
    sums_ = sums_scratch_.Reserve(size);
    own_pixels_ = this->own_scratch_.Reserve(size);
    const Tiling blocks{columns.size(), this->block_width_};
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      this->LoadOtherRows(y);
      for (int64_t k = 0; k < blocks.count(); ++k) {
        const Range block = blocks[k] + columns.begin;
        const Range x = PadToCacheLines<T>(block);
        std::fill_n(sums_, size, T{0});
        if (!this->subsampled_.problem.multiply)
          LoadPlanarRow(this->own_, n, y, x, this->channels_, own_pixels_,
                        this->pitch_);
        this->prefetch_.Clear();
        this->EnqueueOtherPrefetch(y, blocks[k]);
        EnqueueImagePrefetch(result_, n, {y, y + 1}, block, this->channels_,
                             this->prefetch_);
        const bool is_last = block.end == columns.end;
        for (int64_t p = 0; p < this->y_.displacements; ++p) {
          for (int64_t i = 0; i < passes_.count(); ++i) {
            EnqueueWeightPrefetch(y + is_last,
                                  blocks[is_last ? 0 : k + 1] + columns.begin,
                                  p, passes_[i]);
            AccumulatePlanes(y, x, p, passes_[i]);
          }
        }
        CopyPixels(ViewPlanar(sums_, this->pitch_),
                   result_.At(n, y, block.begin), block.size(),
                   result_.channels, {this->subsampled_.problem.GetScale()});
      }
    }
  }

 private:
  // The output that pairs own position `position` at displacement `index`.
  int64_t GetOutput(const CorrelationAxis& axis, int64_t position,
                    int64_t index) const {
    return position - axis.origin -
           (this->own_is_a_ ? 0 : axis.GetDisplacement(index));
  }

  // The volume's gradient for own pixel (y, x), from displacement (p, q) on.
  // Its channels are the horizontal displacements.
  Pixels GetWeights(int64_t y, int64_t x, int64_t p, int64_t q) const {
    const Volume& volume = this->subsampled_.volume;
    Pixels weights =
        volume.image
            .At(this->n_, GetOutput(this->y_, y, p), GetOutput(this->x_, x, q))
            .Advance((p * this->x_.displacements + q) *
                     volume.displacement_stride);
    weights.channel_stride =
        volume.displacement_stride - (this->own_is_a_ ? 0 : this->x_.step);
    return weights;
  }

  // The own positions of `x` that have an output at displacement `q`.
  Range GetWeightedColumns(Range x, int64_t q) const {
    return x & (Range{0, this->x_.outputs} + -GetOutput(this->x_, 0, q));
  }
  bool HasWeightedRow(int64_t y, int64_t p) const {
    return Range{0, this->y_.outputs}.contains(GetOutput(this->y_, y, p));
  }

  void EnqueueWeightPrefetch(int64_t y, Range x, int64_t p, Range q) {
    if (!HasWeightedRow(y, p)) return;
    for (int64_t i = q.begin; i < q.end; ++i) {
      const Range inside = GetWeightedColumns(x, i);
      if (inside.empty()) continue;
      this->prefetch_.Add(GetWeights(y, inside.begin, p, i), inside.size(), 1);
    }
  }

  void AccumulatePlanes(int64_t y, Range x, int64_t p, Range q) {
    if (!HasWeightedRow(y, p)) return;
    const bool is_inside = GetWeightedColumns(x, q.begin).size() == x.size() &&
                           GetWeightedColumns(x, q.end - 1).size() == x.size();
    Pixels weights;
    if (is_inside && result_.dtype() == kTypeOf<T>) {
      weights = GetWeights(y, x.begin, p, q.begin);
    } else {
      T* staged = weights_scratch_.Reserve(q.size() * this->pitch_);
      weights = ViewPlanar(staged, this->pitch_);
      if (is_inside) {
        CopyPixels(GetWeights(y, x.begin, p, q.begin), weights, x.size(),
                   q.size());
      } else {
        std::fill_n(staged, q.size() * this->pitch_, T{0});
        for (int64_t i = q.begin; i < q.end; ++i) {
          const Range inside = GetWeightedColumns(x, i);
          if (inside.empty()) continue;
          CopyPixels(GetWeights(y, inside.begin, p, i),
                     weights.At(inside.begin - x.begin, i - q.begin),
                     inside.size(), 1);
        }
      }
    }
    const int64_t no_offset = 0;
    this->simd_.accumulate_gradient(
        {this->GetOtherPixel(y, x.begin, p, q.begin), this->other_pitch_,
         this->own_is_a_ ? this->x_.step : -this->x_.step, own_pixels_,
         &no_offset, this->pitch_, static_cast<T*>(weights.data), &no_offset,
         weights.channel_stride, 1, q.size(), result_.channels, x.size(),
         this->subsampled_.problem.multiply, &this->prefetch_},
        sums_);
  }

  const Image& result_;
  // A pass's weights, and those that it prefetches, stay in the L2 cache.
  const Tiling passes_ = Tiling::MakeEven(this->x_.displacements, 48);
  Scratch<T> sums_scratch_, weights_scratch_;
  T *sums_, *own_pixels_;  // Both are [channel][pitch].
};

template <template <class> class Worker, class... Arguments>
void RunGrouped(const SubsampledProblem& subsampled, const Image& image,
                const ThreadPool& pool, const Arguments&... arguments) {
  const double work = subsampled.EstimateWork();
  const StripPlan plan(
      image, {GetMaxStripWidth(subsampled), 16, GetExtent(subsampled.y)},
      pool.GetThreadCount(work));
  WithAccumulator(image.dtype(), [&](auto zero) {
    pool.RunWorkers(plan.GetTaskCount(), work, [&](TaskQueue& tasks) {
      plan.ForEachBand(tasks, Worker<decltype(zero)>(subsampled, arguments...));
    });
  });
}

}  // namespace

bool CanUseGroupedPath(const SubsampledProblem& subsampled) {
  const CorrelationAxis &y = subsampled.y, &x = subsampled.x;
  return subsampled.folded_groups > 1 && subsampled.is_pointwise() &&
         subsampled.group_channels <= kMaxGroupChannels &&
         1.0 * GetExtent(y) * GetPixelBytes(subsampled) *
                 (GetMaxStripWidth(subsampled) + GetExtent(x)) <=
             kMaxStripBytes;
}

void RunGroupedForward(const SubsampledProblem& subsampled, bool stream,
                       const ThreadPool& pool) {
  RunGrouped<GroupedForwardWorker>(subsampled, subsampled.volume.image, pool,
                                   stream);
}

void RunGroupedBackward(const SubsampledProblem& subsampled, int wrt,
                        const Image& result, const ThreadPool& pool) {
  RunGrouped<GroupedBackwardWorker>(subsampled, result, pool, wrt, result);
}

}  // namespace vision_ops::cpu
