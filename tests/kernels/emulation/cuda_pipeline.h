#ifndef TESTS_KERNELS_EMULATION_CUDA_PIPELINE_H_
#define TESTS_KERNELS_EMULATION_CUDA_PIPELINE_H_

#include <cstddef>

// A copy overwrites its target with NaN at once, and arrives only when it is
// waited for. Its last `zero_bytes` are zeros, and are not read.
void __pipeline_memcpy_async(void* to, const void* from, size_t bytes,
                             size_t zero_bytes = 0);
void __pipeline_commit();
void __pipeline_wait_prior(size_t batches);

#endif  // TESTS_KERNELS_EMULATION_CUDA_PIPELINE_H_
