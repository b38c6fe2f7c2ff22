// In `correlation_lookup` a warp works for a group of neighbouring pixels,
// whose windows mostly overlap and so share their loads.
#ifndef CC_KERNELS_LOOKUP_CUDA_GROUPS_CUH_
#define CC_KERNELS_LOOKUP_CUDA_GROUPS_CUH_

#include "cc/kernels/lookup/cuda/lookup.cuh"

namespace vision_ops::cuda {

struct Group {
  constexpr int y(int i) const { return top + (i >> column_bits); }
  constexpr int x(int i) const { return left + (i & ((1 << column_bits) - 1)); }

  int64_t n;
  int top, left, column_bits;
};

// An image's pixels in groups of 4 x 2, 4 x 4 or 8 x 4, or in stereo of one
// row.
struct Groups {
  Groups() = default;
  Groups(const ImageSize& size, int group_size, bool stereo)
      : column_bits(stereo ? __builtin_ctz(group_size) : 2 + group_size / 32),
        rows(group_size >> column_bits),
        across(CeilDiv(size.width, 1 << column_bits)),
        down(CeilDiv(size.height, rows)),
        count(size.batch * across.value() * down.value()) {}

  __device__ Group At(int64_t n) const {
    const int left = across.DivMod(n) << column_bits,
              top = down.DivMod(n) * rows;
    return {n, top, left, column_bits};
  }

  int column_bits, rows;
  Divisor64 across, down;
  int64_t count;
};

// Some pixels of a group whose windows lie close, and the area of the level
// that holds those windows.
struct Cluster {
  struct Pixel {
    int y, x;
  };

  // The area's pixels are numbered row by row.
  __device__ Pixel GetPixel(int i) const {
    // Exact, since an area has fewer than 2^16 pixels.
    const int row = (i + 0.5f) * inverse_columns;
    return {i < size ? top + row : kNoRow, left + i - row * columns};
  }

  unsigned members;
  int top, left, columns, size;
  float inverse_columns;
};

// The windows of a group of pixels of `a` on one level. The whole warp
// constructs it, with `members` in shared memory.
template <class S, int kSize>
class GroupWindows {
 public:
  __device__ GroupWindows(const DotProductTable<S>& table, const Group& group,
                          int level, WindowEntries* members)
      : table_(table),
        members_(members),
        level_(level),
        max_distance_(8 + (1 << group.column_bits)) {
    const int y = group.y(GetLane()), x = group.x(GetLane());
    const bool exists =
        GetLane() < kSize && y < table.coords.height && x < table.coords.width;
    const int64_t pixel = exists ? int64_t{y} * table.coords.width + x : 0;
    const WindowEntries window =
        table.GetEntries(level, group.n, pixel, exists);
    __syncwarp();
    if (GetLane() < kSize) members[GetLane()] = window;
    __syncwarp();
    pending_ = __ballot_sync(kAllLanes, window.top != kNoTop);
  }

  // A smooth flow gives one cluster, and a scattered one up to one per pixel.
  __device__ bool Next(Cluster& cluster) {
    if (pending_ == 0) return false;
    const WindowEntries first = members_[__ffs(pending_) - 1];
    int top = first.top, left = first.left, bottom = top, right = left;
    unsigned members = 0;
#pragma unroll 8
    for (int i = 0; i < kSize; ++i) {
      const int y = members_[i].top, x = members_[i].left;
      if (!(pending_ >> i & 1) || abs(y - first.top) > max_distance_ ||
          abs(x - first.left) > max_distance_) {
        continue;
      }
      members |= 1u << i;
      top = std::min(top, y), bottom = std::max(bottom, y);
      left = std::min(left, x), right = std::max(right, x);
    }
    pending_ &= ~members;
    top = std::max(top, 0), left = std::max(left, 0);
    const int rows =
        std::min(bottom + table_.rows, table_.height(level_)) - top;
    const int columns =
        std::min(right + table_.columns, table_.width(level_)) - left;
    cluster = {members, top, left, columns, rows * columns, 1.0f / columns};
    return true;
  }

  // That of the group's pixel i, which has no entries unless it is in
  // `cluster`.
  __device__ WindowEntries GetWindow(const Cluster& cluster, int i) const {
    WindowEntries window = members_[i];
    if (!(cluster.members >> i & 1)) window.top = kNoTop;
    return window;
  }

  // Stores each `products[i][j]` that has an entry. It belongs to the area's
  // pixel `get_area_index(i)` and the group's pixel `get_member(j)`.
  template <int kRows, int kColumns, class GetAreaIndex, class GetMember>
  __device__ void Store(const Cluster& cluster,
                        const GetAreaIndex& get_area_index,
                        const GetMember& get_member,
                        const S (&products)[kRows][kColumns]) const {
    Cluster::Pixel pixels[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      pixels[i] = cluster.GetPixel(get_area_index(i));
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const WindowEntries window = GetWindow(cluster, get_member(j));
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        table_.Store(window, pixels[i].y, pixels[i].x, products[i][j]);
      }
    }
  }

 private:
  const DotProductTable<S>& table_;
  const WindowEntries* members_;
  const int level_, max_distance_;
  unsigned pending_;
};

// For the kernels that fill the table, in which a warp has one group and level.
template <class E, int kGroupSize>
struct DotProductParams {
  using S = AccumulatorType<E>;

  DotProductParams(const Lookup& problem, const DotProductTable<S>& table,
                   bool is_b_interleaved, const Device& device)
      : table(table),
        groups(problem.a_size, kGroupSize, problem.stereo),
        group_count(groups.count),
        a(StageFeatures<E>(problem.a, problem.layout, true, device)),
        b(BuildPyramid<E>(problem, is_b_interleaved, device)) {}

  Grid GetGrid(int shared_bytes_per_warp) const {
    return MakeWarpGrid(groups.count * table.levels, shared_bytes_per_warp);
  }

  // Calls `body(group, level, windows, cluster)`.
  template <class Body>
  __device__ void ForEachCluster(WindowEntries* members,
                                 const Body& body) const {
    ForEachWarp(groups.count * table.levels, [&](int64_t level) {
      const Group group = groups.At(group_count.DivMod(level));
      GroupWindows<S, kGroupSize> windows(table, group, level, members);
      for (Cluster cluster; windows.Next(cluster);) {
        body(group, b.levels[level], windows, cluster);
      }
    });
  }

  // Pixel i of a group, or one of the image's edge if it is beyond that.
  __device__ const Pack<E>* GetPixelOfA(const Group& group, int i) const {
    return a.At(group.n, std::min(group.y(i), a.height - 1),
                std::min(group.x(i), a.width - 1));
  }

  DotProductTable<S> table;
  Groups groups;
  Divisor64 group_count;
  Level<E> a;
  Pyramid<E> b;
};

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_LOOKUP_CUDA_GROUPS_CUH_
