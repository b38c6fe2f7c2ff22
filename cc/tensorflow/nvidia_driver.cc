#include "cc/tensorflow/nvidia_driver.h"

#include <dlfcn.h>

namespace vision_ops {
namespace {

// Calls a function of libcuda or NVML, which both return 0 on success. Returns
// false if it fails or does not exist.
template <class... Arguments>
bool CallDriver(void* library, const char* name, Arguments... arguments) {
  if (library == nullptr) return false;
  const auto function =
      reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

std::vector<int> ReadComputeCapabilities(void* nvml) {
  std::vector<int> capabilities;
  unsigned count = 0;
  if (!CallDriver(nvml, "nvmlDeviceGetCount_v2", &count)) return {};
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    int major = 0, minor = 0;
    if (!CallDriver(nvml, "nvmlDeviceGetHandleByIndex_v2", index, &device) ||
        !CallDriver(nvml, "nvmlDeviceGetCudaComputeCapability", device, &major,
                    &minor)) {
      return {};
    }
    capabilities.push_back(10 * major + minor);
  }
  return capabilities;
}

}  // namespace

int QueryDriverVersion() {
  int version = 0;
  CallDriver(dlopen("libcuda.so.1", RTLD_LAZY), "cuDriverGetVersion", &version);
  return version;
}

// libcuda reports devices only after cuInit. NVML is installed with it.
std::vector<int> QueryComputeCapabilities() {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (!CallDriver(nvml, "nvmlInit_v2")) return {};
  std::vector<int> capabilities = ReadComputeCapabilities(nvml);
  CallDriver(nvml, "nvmlShutdown");
  return capabilities;
}

}  // namespace vision_ops
