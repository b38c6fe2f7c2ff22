#ifndef TESTS_KERNELS_EMULATION_CUDA_BF16_H_
#define TESTS_KERNELS_EMULATION_CUDA_BF16_H_

#include <bit>
#include <cstdint>

struct __nv_bfloat16 {
  __nv_bfloat16() = default;
  // To the nearest, and ties to even.
  explicit __nv_bfloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

  uint16_t bits;
};

#endif  // TESTS_KERNELS_EMULATION_CUDA_BF16_H_
