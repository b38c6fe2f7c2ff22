// Memory, errors and the GPUs' capabilities.
#include "cc/kernels/common/cuda/launch.cuh"

namespace vision_ops::cuda {
namespace {

int QueryCommonMajorVersion() {
  // A new GPU can run a build that holds only the PTX of an old one.
  int oldest = GetCompiledArchitectures().back() / 10, device_count;
  CheckStatus(cudaGetDeviceCount(&device_count));
  for (int device = 0; device < device_count; ++device) {
    int major;
    CheckStatus(cudaDeviceGetAttribute(
        &major, cudaDevAttrComputeCapabilityMajor, device));
    oldest = std::min(oldest, major);
  }
  return oldest;
}

}  // namespace

void CheckStatus(cudaError_t status) {
  if (status == cudaSuccess) return;
  const char* advice =
      status == cudaErrorNoKernelImageForDevice
          ? ". Rebuild tf_vision_ops with TF_VISION_OPS_CUDA_ARCHS set to this "
            "GPU's compute capability, or with TF_VISION_OPS_CUDA=0"
          : "";
  throw DeviceFailure(
      StrCat("CUDA failed: ", cudaGetErrorString(status), advice));
}

void* Allocate(int64_t bytes, const Device& device) {
  if (void* data = device.allocate(std::max<int64_t>(bytes, 1))) return data;
  throw OutOfMemory(
      StrCat("cannot allocate ", bytes, " bytes of GPU scratch memory"));
}

void Clear(void* data, int64_t bytes, const Device& device) {
  if (device.dry_run) return;
  if (bytes > 0)
    CheckStatus(cudaMemsetAsync(data, 0, bytes, GetStream(device)));
}

void Clear(const Tensor& tensor, const Device& device) {
  Clear(tensor.data, tensor.bytes(), device);
}

void Transfer(void* to, const void* from, int64_t bytes, const Device& device) {
  CheckStatus(
      cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, GetStream(device)));
  CheckStatus(cudaStreamSynchronize(GetStream(device)));
}

int GetRuntimeVersion() { return CUDART_VERSION; }

std::vector<int> GetCompiledArchitectures() {
  return {VISION_OPS_CUDA_ARCHITECTURES};
}

int GetCommonMajorVersion() {
#ifdef VISION_OPS_EMULATED
  return QueryCommonMajorVersion();  // Tests change it between calls.
#else
  static const int major = QueryCommonMajorVersion();
  return major;
#endif
}

}  // namespace vision_ops::cuda
