#include "cc/kernels/common/cpu/memory.h"

#include "cc/core/integer.h"
#include "cc/kernels/common/cpu/targets.h"
#include "hwy/highway.h"

namespace vision_ops::cpu {
namespace {

constexpr int64_t kMinStreamedBytes = 24 << 20;

}  // namespace

void Prepare(const Tensor& result, const ThreadPool&) {
  AdviseHugePages(result.data, result.bytes());
}

bool ShouldStream(const Tensor& result, int64_t run_elements) {
  const int64_t size = SizeOf(result.dtype);
  return result.shape.elements() * size >= kMinStreamedBytes &&
         (reinterpret_cast<intptr_t>(result.data) | run_elements * size) %
                 kCacheLineBytes ==
             0;
}

// The threshold is halved because a copy's source occupies the cache too.
ResultWriter::ResultWriter(const Tensor& result)
    : data_(static_cast<char*>(result.data)),
      is_large_(result.bytes() >= kMinStreamedBytes / 2) {}

// 128-bit vectors saturate memory bandwidth, so this needs no dynamic dispatch.
void ResultWriter::WriteStreamed(char* to, int64_t size, const char* source) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<uint8_t, 16> d;
  const int64_t begin = -reinterpret_cast<uintptr_t>(to) % kCacheLineBytes;
  const int64_t end = size - (size - begin) % kCacheLineBytes;
  const auto* in = reinterpret_cast<const uint8_t*>(source);
  WriteCached(to, begin, source);
  for (int64_t i = begin; i < end; i += hn::Lanes(d)) {
    hn::Stream(in ? hn::LoadU(d, in + i) : hn::Zero(d), d,
               reinterpret_cast<uint8_t*>(to) + i);
  }
  WriteCached(to + end, size - end, source ? source + end : nullptr);
}

void Clear(const Tensor& tensor, const ThreadPool& pool) {
  const Tiling chunks{tensor.bytes(), 1 << 20};
  const ResultWriter writer(tensor);
  pool.ParallelFor(chunks.count(), tensor.shape.elements(), [&](int64_t i) {
    writer.Write(chunks[i].begin, chunks[i].size());
  });
}

}  // namespace vision_ops::cpu
