// Integer arithmetic for tiles and ranges.
#ifndef CC_CORE_INTEGER_H_
#define CC_CORE_INTEGER_H_

#include <algorithm>
#include <cstdint>

namespace vision_ops {

// These hold for any `a` and a positive `b`. That is usually 1, and GPUs divide
// slowly.
constexpr int64_t FloorDiv(int64_t a, int64_t b) {
  return b == 1 ? a : a / b - (a % b < 0);
}
constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return b == 1 ? a : a / b + (a % b > 0);
}
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The integers in [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr bool empty() const { return end <= begin; }
  constexpr int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  constexpr bool contains(int64_t i) const { return begin <= i && i < end; }
  constexpr Range operator+(int64_t shift) const {
    return {begin + shift, end + shift};
  }
  // The intersection.
  constexpr Range operator&(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  // The smallest range that contains both.
  constexpr Range operator|(Range other) const {
    if (empty()) return other;
    if (other.empty()) return *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// The i for which `start + i * step` lies in `range`. `step` is not 0.
constexpr Range GetStepsInside(int64_t start, int64_t step, Range range) {
  if (step < 0) {
    start = -start;
    step = -step;
    range = {1 - range.end, 1 - range.begin};
  }
  return {CeilDiv(range.begin - start, step), CeilDiv(range.end - start, step)};
}

// [0, total) divided into tiles of `size`, the last of which may be shorter.
struct Tiling {
  int64_t total;
  int64_t size;

  // The fewest tiles of at most `limit` (rounded up to a multiple of `unit`),
  // as equal as that multiple allows.
  static Tiling MakeEven(int64_t total, int64_t limit, int64_t unit = 1) {
    const int64_t items = std::max<int64_t>(total, 1);
    const int64_t tile_count = CeilDiv(items, std::max<int64_t>(limit, 1));
    return {total, std::min(items, RoundUp(CeilDiv(items, tile_count), unit))};
  }
  int64_t count() const { return CeilDiv(total, size); }
  Range operator[](int64_t i) const {
    return {i * size, std::min(total, (i + 1) * size)};
  }
  // Removes this tiling's digit from the mixed-radix index `task`, and returns
  // that tile.
  Range PopTile(int64_t& task) const {
    const Range tile = (*this)[task % count()];
    task /= count();
    return tile;
  }
};

}  // namespace vision_ops

#endif  // CC_CORE_INTEGER_H_
