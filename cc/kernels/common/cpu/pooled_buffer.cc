#include "cc/kernels/common/cpu/pooled_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "cc/core/integer.h"

namespace vision_ops::cpu {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;
constexpr int64_t kLargeBytes = 4 << 20;

#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kCachedMegabyte = 0;  // Reuse would hide memory errors.
#else
constexpr int64_t kCachedMegabyte = 1 << 20;
#endif

// Calls madvise on the whole huge pages of a range. A failure affects only
// speed, so it is ignored.
void AdviseWholeHugePages(void* data, int64_t bytes, int advice) {
  const auto address = reinterpret_cast<intptr_t>(data);
  const int64_t begin = RoundUp(address, kHugePageBytes);
  const int64_t end =
      FloorDiv(address + bytes, kHugePageBytes) * kHugePageBytes;
  if (end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

}  // namespace

void AdviseHugePages(void* data, int64_t bytes) {
  AdviseWholeHugePages(data, bytes, MADV_HUGEPAGE);
}

// Unused allocations, oldest first.
class PooledBuffer::FreeList {
 public:
  static FreeList& Get(int64_t bytes, Use use) {
    if (bytes < kLargeBytes && use == Use::kScratch) {
      thread_local FreeList scratch_list(16, 8 * kCachedMegabyte);
      return scratch_list;
    }
    // Never destroyed, since a result may live until the process ends.
    static auto* small_list = new FreeList(64, 64 * kCachedMegabyte);
    static auto* large_list = new FreeList(64, 512 * kCachedMegabyte);
    return bytes < kLargeBytes ? *small_list : *large_list;
  }

  // Removes the smallest allocation of at least `bytes`, or returns a null one.
  // Results can be long-lived, so the excess size is bounded.
  Allocation PopBestFit(int64_t bytes, Use use) {
    const std::lock_guard lock(mutex_);
    int64_t limit =
        std::max(use == Use::kScratch ? kLargeBytes : 0, bytes + bytes / 4);
    auto best = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->bytes < bytes || entry->bytes > limit) continue;
      best = entry;
      limit = entry->bytes;
    }
    return best == entries_.end() ? Allocation{} : Remove(best);
  }

  void Push(Allocation allocation) {
    if (allocation.bytes > max_bytes_) return;
    // The OS may reclaim these pages until they are written again.
    if (allocation.bytes >= kLargeBytes) {
      AdviseWholeHugePages(allocation.data.get(), allocation.bytes, MADV_FREE);
    }
    const std::lock_guard lock(mutex_);
    cached_bytes_ += allocation.bytes;
    while (cached_bytes_ > max_bytes_ || entries_.size() == max_entries_) {
      Remove(entries_.begin());
    }
    entries_.push_back(std::move(allocation));
  }

  bool Clear() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
    return std::exchange(cached_bytes_, 0) > 0;
  }

 private:
  // Push runs in destructors, so `entries_` must never reallocate.
  FreeList(size_t max_entries, int64_t max_bytes)
      : max_entries_(max_entries), max_bytes_(max_bytes) {
    entries_.reserve(max_entries);
  }

  Allocation Remove(std::vector<Allocation>::iterator entry) {
    Allocation removed = std::move(*entry);
    entries_.erase(entry);
    cached_bytes_ -= removed.bytes;
    return removed;
  }

  const size_t max_entries_;
  const int64_t max_bytes_;
  std::mutex mutex_;
  std::vector<Allocation> entries_;
  int64_t cached_bytes_ = 0;
};

void* PooledBuffer::Reserve(int64_t bytes) {
  bytes = RoundUp(bytes, kCacheLineBytes) + kCacheLineBytes;
  if (allocation_.data && allocation_.bytes >= bytes)
    return allocation_.data.get();
  Release();
  allocation_ = FreeList::Get(bytes, use_).PopBestFit(bytes, use_);
  if (allocation_.data) return allocation_.data.get();
  void* data;
  if (posix_memalign(
          &data, bytes < kLargeBytes ? kCacheLineBytes : kHugePageBytes, bytes))
    throw std::bad_alloc();
  allocation_.data.reset(data);
  allocation_.bytes = bytes;
  AdviseHugePages(data, bytes);
  return data;
}

bool PooledBuffer::FreeCache() {
  const bool had_small_results = FreeList::Get(0, Use::kResult).Clear();
  return FreeList::Get(kLargeBytes, Use::kResult).Clear() || had_small_results;
}

void PooledBuffer::Release() {
  if (allocation_.data)
    FreeList::Get(allocation_.bytes, use_).Push(std::exchange(allocation_, {}));
}

}  // namespace vision_ops::cpu
