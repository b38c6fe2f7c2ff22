#ifndef TESTS_KERNELS_EMULATION_CUB_DEVICE_DEVICE_RADIX_SORT_CUH_
#define TESTS_KERNELS_EMULATION_CUB_DEVICE_DEVICE_RADIX_SORT_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate)
      : current(current), alternate(alternate) {}
  T* Current() const { return current; }

  T *current, *alternate;
};

struct DeviceRadixSort {
  // Stable, and by the bits below `end_bit` alone.
  template <class Key, class Value>
  static cudaError_t SortPairs(void* storage, size_t& bytes,
                               DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, int64_t count,
                               int begin_bit, int end_bit, cudaStream_t) {
    bytes = 1;
    if (storage == nullptr) return cudaSuccess;
    const auto bits = [&](int64_t i) {
      return keys.current[i] % (Key{1} << end_bit) >> begin_bit;
    };
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t a, int64_t b) { return bits(a) < bits(b); });
    for (int64_t i = 0; i < count; ++i) {
      keys.alternate[i] = keys.current[order[i]];
      values.alternate[i] = values.current[order[i]];
    }
    std::swap(keys.current, keys.alternate);
    std::swap(values.current, values.alternate);
    return cudaSuccess;
  }
};

}  // namespace cub

#endif  // TESTS_KERNELS_EMULATION_CUB_DEVICE_DEVICE_RADIX_SORT_CUH_
