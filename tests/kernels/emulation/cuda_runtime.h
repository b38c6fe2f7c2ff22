// Just enough of CUDA to run the kernels' own sources on the CPU, for tests.
#ifndef TESTS_KERNELS_EMULATION_CUDA_RUNTIME_H_
#define TESTS_KERNELS_EMULATION_CUDA_RUNTIME_H_

#include <math.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>

#define CUDART_VERSION 0
#define VISION_OPS_CHUNK_ENTRIES 8192
#define VISION_OPS_CUDA_ARCHITECTURES 75, 80, 90
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct dim3 {
  explicit dim3(unsigned x = 0) : x(x) {}
  unsigned x;
};
inline dim3 gridDim, blockDim, blockIdx, threadIdx;

using cudaStream_t = void*;
enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorNoKernelImageForDevice
};
enum {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaMemcpyDefault,
};

namespace emulation {
// Python sets these.
extern "C" {
// Reverses the order of blocks and threads.
inline bool mirrored = false;
// The compute capability, as 10 * major + minor.
inline int architecture = 90;
}

constexpr int kMaxSharedBytes = 227 << 10;
inline int GetSharedMemoryLimit() {
  return architecture < 80   ? 64 << 10
         : architecture < 90 ? 99 << 10
                             : kMaxSharedBytes;
}

[[noreturn]] void Abort(const char* message);

cudaError_t Run(dim3 grid, dim3 block, size_t shared_bytes,
                const std::function<void()>& kernel);

constexpr int kWarp = 32;
constexpr int kMaxOperandBytes = 32;
// Waits for all lanes of the warp, which must pass the same `instruction`. That
// runs once, on the array of all lanes' operands.
void RunForWarp(const void* operand, size_t bytes,
                void (*instruction)(const void*));

template <class Operand, class Instruction>
void RunForWarp(const Operand& operand, Instruction) {
  static_assert(sizeof(Operand) <= kMaxOperandBytes);
  RunForWarp(&operand, sizeof(Operand), [](const void* lanes) {
    Instruction()(static_cast<const Operand*>(lanes));
  });
}
}  // namespace emulation

void __syncthreads();

// The kernels only use masks of all lanes.
inline void __syncwarp() {
  emulation::RunForWarp(0, [](const int*) {});
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  unsigned result = unsigned{vote};
  emulation::RunForWarp(&result, [](unsigned* const* lanes) {
    unsigned bits = 0;
    for (int i = 0; i < emulation::kWarp; ++i) bits |= *lanes[i] << i;
    for (int i = 0; i < emulation::kWarp; ++i) *lanes[i] = bits;
  });
  return result;
}
template <class T>
T __shfl_sync(unsigned, T value, int source_lane) {
  struct Operand {
    T value;
    int source_lane;
    T* result;
  };
  emulation::RunForWarp(
      Operand{value, source_lane, &value}, [](const Operand* lanes) {
        for (int i = 0; i < emulation::kWarp; ++i) {
          *lanes[i].result = lanes[lanes[i].source_lane].value;
        }
      });
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, (threadIdx.x ^ lane_mask) % emulation::kWarp);
}

template <class T>
void atomicAdd(T* sum, T value) {
  *sum += value;
}
inline void atomicAdd(float4* sum, float4 value) {
  if (emulation::architecture < 90)
    emulation::Abort("An sm_90 instruction ran on an older GPU.");
  sum->x += value.x, sum->y += value.y, sum->z += value.z, sum->w += value.w;
}
inline void atomicMax(int* most, int value) { *most = std::max(*most, value); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}
template <class T>
T __ldg(const T* source) {
  return *source;
}
template <class T>
void __stwb(T* target, T value) {
  *target = value;
}
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) {
  return uint64_t{a} * b >> 32;
}
inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

template <class Job>
cudaError_t cudaLaunchKernel(void (*kernel)(Job), dim3 grid, dim3 block,
                             void** arguments, size_t shared_bytes,
                             cudaStream_t) {
  return emulation::Run(grid, block, shared_bytes,
                        [&] { kernel(*static_cast<Job*>(arguments[0])); });
}

inline const char* cudaGetErrorString(cudaError_t) { return "invalid value"; }
inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
inline cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
inline cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor
               ? emulation::architecture / 10
               : emulation::GetSharedMemoryLimit();
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, int, int) {
  return cudaSuccess;
}
inline cudaError_t cudaMalloc(void** data, size_t bytes) {
  *data = std::malloc(bytes);
  return cudaSuccess;
}
inline cudaError_t cudaFree(void* data) {
  std::free(data);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                                   int, cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes,
                                   cudaStream_t) {
  std::memset(data, value, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

#endif  // TESTS_KERNELS_EMULATION_CUDA_RUNTIME_H_
