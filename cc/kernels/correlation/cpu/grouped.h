// A fast path for grouped volumes whose groups are folded into x, with strides
// and a kernel size of 1. Groups have few channels, so the volume is far larger
// than the inputs. The forward pass writes it from a buffer in the L1 cache,
// and the gradients read it in place.
#ifndef CC_KERNELS_CORRELATION_CPU_GROUPED_H_
#define CC_KERNELS_CORRELATION_CPU_GROUPED_H_

#include "cc/kernels/common/cpu/thread_pool.h"
#include "cc/kernels/correlation/cpu/subsampled_problem.h"

namespace vision_ops::cpu {

bool CanUseGroupedPath(const SubsampledProblem& subsampled);

// Uses non-temporal stores if `stream`.
void RunGroupedForward(const SubsampledProblem& subsampled, bool stream,
                       const ThreadPool& pool);

// `result` is the subsampled view of the gradient of input `wrt`.
void RunGroupedBackward(const SubsampledProblem& subsampled, int wrt,
                        const Image& result, const ThreadPool& pool);

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_CORRELATION_CPU_GROUPED_H_
