// Replaces cc/kernels/common/cuda/ptx.cuh, by coming first on the include path.
#ifndef TESTS_KERNELS_EMULATION_CC_KERNELS_COMMON_CUDA_PTX_CUH_
#define TESTS_KERNELS_EMULATION_CC_KERNELS_COMMON_CUDA_PTX_CUH_

#include <cuda_pipeline.h>
#include <cuda_runtime.h>

#include <array>
#include <bit>
#include <cstdint>

namespace emulation {

// The index of a lane's `element` in a column-major 16 x 16 matrix A, in the
// transpose (8 x 16) of B, and in the 16 x 8 accumulator. These are the values
// of ALayout, BLayout and CLayout in CUTLASS's MMA_Traits for m16n8k16.
constexpr int GetIndexInA(int lane, int element) {
  return lane / 4 + element / 2 % 2 * 8 +
         16 * (lane % 4 * 2 + element % 2 + element / 4 * 8);
}
constexpr int GetIndexInB(int lane, int element) {
  return lane / 4 + 8 * (lane % 4 * 2 + element % 2 + element / 2 * 8);
}
constexpr int GetIndexInAccumulator(int lane, int element) {
  return lane / 4 + element / 2 * 8 + 16 * (lane % 4 * 2 + element % 2);
}

inline void RequireAmpere() {
  if (architecture < 80) Abort("An sm_80 instruction ran on an older GPU.");
}

}  // namespace emulation

namespace vision_ops::cuda {

template <class T>
void MultiplyMatrices(const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high,
                      float (&sums)[4]) {
  using namespace emulation;
  struct Registers {
    std::array<T, 8> a;
    std::array<T, 4> b;
    float* sums;
  };
  RequireAmpere();
  const Registers own{
      std::bit_cast<std::array<T, 8>>(a),
      std::bit_cast<std::array<T, 4>>(std::array{b_low, b_high}), sums};
  RunForWarp(own, [](const Registers* lanes) {
    float left[16 * 16], right[8 * 16];
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int i = 0; i < 8; ++i) {
        left[GetIndexInA(lane, i)] = float(lanes[lane].a[i]);
        if (i < 4) right[GetIndexInB(lane, i)] = float(lanes[lane].b[i]);
      }
    }
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const int index = GetIndexInAccumulator(lane, i);
        float sum = lanes[lane].sums[i];
        for (int k = 0; k < 16; ++k) {
          sum += left[index % 16 + 16 * k] * right[index / 16 + 8 * k];
        }
        lanes[lane].sums[i] = sum;
      }
    }
  });
}

template <bool kTranspose>
void LoadMatrices(const void* row, uint32_t (&matrices)[4]) {
  using namespace emulation;
  struct Registers {
    const uint16_t* row;
    uint32_t* matrices;
  };
  RequireAmpere();
  if (uintptr_t(row) % 16) Abort("ldmatrix needs rows aligned to 16 bytes.");
  const Registers own{static_cast<const uint16_t*>(row), matrices};
  RunForWarp(own, [](const Registers* lanes) {
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const auto read = [&](int column) -> uint32_t {
          return kTranspose ? lanes[8 * i + column].row[lane / 4]
                            : lanes[8 * i + lane / 4].row[column];
        };
        lanes[lane].matrices[i] = read(lane % 4 * 2) | read(lane % 4 * 2 + 1)
                                                           << 16;
      }
    }
  });
}

template <class T>
void StoreSharedIf(bool condition, T* target, T value) {
  if (condition) *target = value;
}

inline void CopyAsync(void* target, const void* source, bool is_inside) {
  emulation::RequireAmpere();
  __pipeline_memcpy_async(target, source, 16, is_inside ? 0 : 16);
}

}  // namespace vision_ops::cuda

#endif  // TESTS_KERNELS_EMULATION_CC_KERNELS_COMMON_CUDA_PTX_CUH_
