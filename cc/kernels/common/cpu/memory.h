// Cache-aware pitches and writes of results.
#ifndef CC_KERNELS_COMMON_CPU_MEMORY_H_
#define CC_KERNELS_COMMON_CPU_MEMORY_H_

#include <cstdint>
#include <cstring>

#include "cc/core/tensor.h"
#include "cc/kernels/common/cpu/pooled_buffer.h"
#include "cc/kernels/common/cpu/thread_pool.h"

namespace vision_ops::cpu {

template <class T>
constexpr int64_t kCacheLineElements = kCacheLineBytes / sizeof(T);

// A pitch of at least `size` that is an odd number of cache lines, so that a
// column of a buffer spreads over all cache sets.
template <class T>
constexpr int64_t GetOddPitch(int64_t size) {
  return ((size + kCacheLineElements<T> - 1) / kCacheLineElements<T> | 1) *
         kCacheLineElements<T>;
}

// Requests huge pages for a result that is about to be written.
void Prepare(const Tensor& result, const ThreadPool&);

inline void Transfer(void* to, const void* from, int64_t bytes,
                     const ThreadPool&) {
  std::memcpy(to, from, bytes);
}

// Whether to write `result` with non-temporal stores: it is so large that it
// would only evict the caches, and its runs of `run_elements` are whole,
// aligned cache lines.
bool ShouldStream(const Tensor& result, int64_t run_elements);

// Writes runs of bytes to a result, with non-temporal stores if both are large.
class ResultWriter {
 public:
  explicit ResultWriter(const Tensor& result);

  // Writes zeros if `source` is null.
  void Write(int64_t offset, int64_t size, const char* source = nullptr) const {
    is_large_&& size >= 16 * kCacheLineBytes
        ? WriteStreamed(data_ + offset, size, source)
        : WriteCached(data_ + offset, size, source);
  }

 private:
  static void WriteCached(char* to, int64_t size, const char* source) {
    source ? std::memcpy(to, source, size) : std::memset(to, 0, size);
  }
  static void WriteStreamed(char* to, int64_t size, const char* source);

  char* const data_;
  const bool is_large_;
};

// Sets every element to 0.
void Clear(const Tensor& tensor, const ThreadPool& pool);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_MEMORY_H_
