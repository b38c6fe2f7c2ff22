// Kernel launches, grid-stride loops and warp utilities.
#ifndef CC_KERNELS_COMMON_CUDA_LAUNCH_CUH_
#define CC_KERNELS_COMMON_CUDA_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <cstdint>

#include "cc/core/integer.h"
#include "cc/kernels/common/cuda/device.h"
#include "cc/kernels/common/cuda/divisor.cuh"

namespace vision_ops::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int64_t kMaxBlocks = INT32_MAX;

extern __shared__ uint4 shared_memory[];

void CheckStatus(cudaError_t status);
void Clear(void* data, int64_t bytes, const Device& device);

inline cudaStream_t GetStream(const Device& device) {
  return static_cast<cudaStream_t>(device.stream);
}

template <class T>
T* AllocateScratch(int64_t count, const Device& device) {
  return static_cast<T*>(Allocate(count * sizeof(T), device));
}

// The maximum shared memory of a block, in bytes.
inline int GetSharedMemoryLimit() {
  int device, bytes;
  CheckStatus(cudaGetDevice(&device));
  CheckStatus(cudaDeviceGetAttribute(
      &bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  return bytes;
}

// The major compute capability that the build and all visible GPUs support.
// That is the same on each device, because XLA reserves scratch before it
// selects one.
int GetCommonMajorVersion();

inline bool HasTensorCores() { return GetCommonMajorVersion() >= 8; }
inline bool HasVectorAtomics() { return GetCommonMajorVersion() >= 9; }

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

template <class Params>
void Launch(void (*kernel)(Params), Grid grid, Params params,
            const Device& device) {
  if (device.dry_run) return;
  // Always the same value, because another host thread may be about to launch.
  if (grid.shared_bytes > 48 << 10) {
    CheckStatus(cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
        GetSharedMemoryLimit()));
  }
  void* arguments[] = {&params};
  CheckStatus(cudaLaunchKernel(kernel, dim3(grid.blocks), dim3(grid.threads),
                               arguments, grid.shared_bytes,
                               GetStream(device)));
}

// ForEach and ForEachWarp are grid-stride loops, so they accept any count.
constexpr int kBlockThreads = 128;

inline Grid MakeGrid(int64_t count) {
  return {std::min(CeilDiv(count, kBlockThreads), kMaxBlocks), kBlockThreads};
}

inline Grid MakeWarpGrid(int64_t count, int shared_bytes_per_warp = 0) {
  Grid grid = MakeGrid(count * kWarp);
  grid.shared_bytes = kBlockThreads / kWarp * shared_bytes_per_warp;
  return grid;
}

template <class Body>
__device__ void ForEach(int64_t count, const Body& body) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += threads) {
    body(i);
  }
}

// All lanes of a warp get the same index.
template <class Body>
__device__ void ForEachWarp(int64_t count, const Body& body) {
  ForEach(count * kWarp, [&](uint64_t i) { body(i / kWarp); });
}

__device__ inline int GetLane() { return threadIdx.x % kWarp; }

// Within the block. The shuffle tells the compiler that all lanes agree.
__device__ inline int GetWarpIndex() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
}

// This warp's part of the shared memory that MakeWarpGrid reserved.
template <class Storage>
__device__ Storage& GetWarpStorage() {
  return reinterpret_cast<Storage*>(shared_memory)[threadIdx.x / kWarp];
}

// The sum over each run of `lanes`, a power of two. The whole warp must call
// it.
template <class S>
__device__ S SumOverLanes(S value, int lanes = kWarp) {
  for (int mask = 1; mask < lanes; mask *= 2) {
    value += __shfl_xor_sync(kAllLanes, value, mask);
  }
  return value;
}

template <class S, int kCount>
__device__ void SumOverLanes(S (&values)[kCount], int lanes) {
#pragma unroll 1
  for (int mask = 1; mask < lanes; mask *= 2) {
#pragma unroll
    for (S& value : values) value += __shfl_xor_sync(kAllLanes, value, mask);
  }
}

// Like Divisor64::DivMod, but slower, for a divisor that is not precomputed.
constexpr int64_t DivMod(int64_t& index, int64_t divisor) {
  const int64_t quotient = FloorDiv(index, divisor);
  const int64_t remainder = index - quotient * divisor;
  index = quotient;
  return remainder;
}

}  // namespace vision_ops::cuda

#endif  // CC_KERNELS_COMMON_CUDA_LAUNCH_CUH_
