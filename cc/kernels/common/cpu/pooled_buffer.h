// Buffers that are cached for reuse. The C library returns large allocations to
// the OS immediately, and the page faults of a new one take about as long as a
// kernel takes to fill it.
#ifndef CC_KERNELS_COMMON_CPU_POOLED_BUFFER_H_
#define CC_KERNELS_COMMON_CPU_POOLED_BUFFER_H_

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace vision_ops::cpu {

// Also the size of the widest vector.
constexpr int64_t kCacheLineBytes = 64;

// A cache-line-aligned buffer with one vector of padding at its end. The
// process caches up to 512 MB of large buffers, whose pages the OS can reclaim
// under memory pressure, and 64 MB of small results. Each thread caches up to
// 8 MB of small scratch buffers.
class PooledBuffer {
 public:
  // A result is freed by another thread than the one that allocates it.
  enum class Use { kScratch, kResult };

  PooledBuffer() = default;
  explicit PooledBuffer(Use use) : use_(use) {}
  PooledBuffer(PooledBuffer&&) = default;
  ~PooledBuffer() { Release(); }

  // Returns at least `bytes` uninitialized bytes, valid until the next call.
  void* Reserve(int64_t bytes);

  // Frees the process's cached buffers. Returns whether there were any.
  static bool FreeCache();

 private:
  struct Deleter {
    void operator()(void* data) const { std::free(data); }
  };
  struct Allocation {
    std::unique_ptr<void, Deleter> data;
    int64_t bytes;
  };
  class FreeList;

  void Release();

  Use use_ = Use::kScratch;
  Allocation allocation_{};
};

template <class T>
class Scratch {
 public:
  T* Reserve(int64_t count) {
    return static_cast<T*>(buffer_.Reserve(count * sizeof(T)));
  }

 private:
  PooledBuffer buffer_;
};

void AdviseHugePages(void* data, int64_t bytes);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_POOLED_BUFFER_H_
