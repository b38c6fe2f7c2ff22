// Correlation's functors, which select the fastest applicable kernels.
#include "cc/kernels/correlation/cuda/correlation.cuh"

namespace vision_ops::cuda {

void Forward(const Correlation& problem, const Tensor& result,
             const Device& device) {
  const CorrelationPass pass{problem, true, result, result};
  if (ForwardWithSeparableWindows(pass, device) ||
      ForwardOnTensorCores(pass, device) || ForwardInSimtTiles(pass, device)) {
    return;
  }
  ForwardDirectly(pass, device);
}

void Backward(const Correlation& problem, Gradient gradient,
              const Tensor& result, const Device& device) {
  const CorrelationPass pass{problem, gradient.wrt == 0, gradient.grad, result};
  if (BackwardWithSeparableWindows(pass, device) ||
      BackwardOnTensorCores(pass, device) ||
      BackwardInSimtTiles(pass, device)) {
    return;
  }
  BackwardDirectly(pass, device);
}

}  // namespace vision_ops::cuda
