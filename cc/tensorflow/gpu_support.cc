#include "cc/tensorflow/gpu_support.h"

#include <algorithm>
#include <string>
#include <vector>

#include "cc/core/export.h"
#include "cc/kernels/common/cuda/device.h"
#include "cc/tensorflow/nvidia_driver.h"

namespace vision_ops {
namespace {

#ifdef VISION_OPS_CUDA
std::string FormatCapabilities(const std::vector<int>& capabilities) {
  std::string text;
  for (int capability : capabilities) {
    text +=
        StrCat(text.empty() ? "" : ", ", capability / 10, ".", capability % 10);
  }
  return text;
}

// Machine code runs on its own and later minor versions of a compute
// capability. The newest architecture also has PTX for all later GPUs, which
// only a driver at least as new as the compiler can translate.
bool HasCodeFor(int capability, int driver_version) {
  const std::vector<int> architectures = cuda::GetCompiledArchitectures();
  for (int architecture : architectures) {
    if (architecture / 10 == capability / 10 && architecture <= capability) {
      return true;
    }
  }
  return architectures.back() <= capability &&
         driver_version >= cuda::GetRuntimeVersion();
}

std::string FindUnavailableReason() {
  const int driver = QueryDriverVersion(), runtime = cuda::GetRuntimeVersion();
  if (driver == 0) return "";
  // A runtime works with any driver of its own major version or a later one.
  if (driver / 1000 < runtime / 1000) {
    return StrCat("it was built with CUDA ", runtime / 1000,
                  ", but the NVIDIA driver only supports CUDA ", driver / 1000);
  }
  // Kernels are registered for all GPUs or for none.
  const std::vector<int> gpus = QueryComputeCapabilities();
  if (gpus.empty() || std::any_of(gpus.begin(), gpus.end(), [&](int gpu) {
        return HasCodeFor(gpu, driver);
      })) {
    return "";
  }
  return StrCat("it was built for compute capability ",
                FormatCapabilities(cuda::GetCompiledArchitectures()),
                ", but this machine has ", FormatCapabilities(gpus));
}
#else
std::string FindUnavailableReason() { return "it was built without CUDA"; }
#endif

}  // namespace

// Why no GPU kernels are registered, or "" if they are.
VISION_OPS_EXPORT const char* vision_ops_gpu_unavailable_reason() {
  static const auto* reason = new std::string(FindUnavailableReason());
  return reason->c_str();
}

// The CUDA runtime that is built in, as 1000 * major + 10 * minor, or 0.
VISION_OPS_EXPORT int vision_ops_cuda_version() {
#ifdef VISION_OPS_CUDA
  return cuda::GetRuntimeVersion();
#else
  return 0;
#endif
}

VISION_OPS_EXPORT int vision_ops_driver_version() {
  return QueryDriverVersion();
}

// That of the machine's newest GPU, as 10 * major + minor, or 0 if unknown.
VISION_OPS_EXPORT int vision_ops_compute_capability() {
  const std::vector<int> gpus = QueryComputeCapabilities();
  return gpus.empty() ? 0 : *std::max_element(gpus.begin(), gpus.end());
}

bool SupportsGpu() { return *vision_ops_gpu_unavailable_reason() == '\0'; }

}  // namespace vision_ops
