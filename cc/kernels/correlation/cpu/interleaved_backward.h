// A fast path for the gradients of the common cost volume: a
// kernel size of 1, no groups, `channels_last`, and an output of the input's
// size. It vectorizes along the channels, which avoids the planar path's
// transposes. With few displacements those cost as much as the arithmetic.
#ifndef CC_KERNELS_CORRELATION_CPU_INTERLEAVED_BACKWARD_H_
#define CC_KERNELS_CORRELATION_CPU_INTERLEAVED_BACKWARD_H_

#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/correlation/cpu/subsampled_problem.h"

namespace vision_ops::cpu {

bool CanUseInterleavedBackward(const SubsampledProblem& subsampled,
                               const Image& result);

// `result` is the subsampled view of the gradient of input `wrt`.
void RunInterleavedBackward(const SubsampledProblem& subsampled, int wrt,
                            const Image& result, const ThreadPool& pool);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_INTERLEAVED_BACKWARD_H_
