// A fast path for the common cost volume: strides and a kernel size of 1, no
// groups, and enough channels to vectorize along them. Each row of the
// volume is computed at once and stored directly in the result.
#ifndef CC_KERNELS_CORRELATION_CPU_INTERLEAVED_FORWARD_H_
#define CC_KERNELS_CORRELATION_CPU_INTERLEAVED_FORWARD_H_

#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/correlation/cpu/subsampled_problem.h"

namespace vision_ops::cpu {

bool CanUseInterleavedForward(const SubsampledProblem& subsampled);

void RunInterleavedForward(const SubsampledProblem& subsampled,
                           const ThreadPool& pool);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_INTERLEAVED_FORWARD_H_
