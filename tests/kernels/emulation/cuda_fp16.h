#ifndef GPU_EMULATION_CUDA_FP16_H_
#define GPU_EMULATION_CUDA_FP16_H_

using __half = _Float16;

#endif  // GPU_EMULATION_CUDA_FP16_H_
