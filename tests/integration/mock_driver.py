"""A mock of libcuda and NVML."""

from tests.native_code import compile_library

# It reports the machine that the environment describes.
_SOURCE = r"""
#include <cstdio>
#include <cstdlib>
#include <string>
int Read(std::string name) { return getenv(name.c_str()) ? atoi(getenv(name.c_str())) : 0; }
int GetCapability(long index) { return Read("MOCK_GPU_" + std::to_string(index)); }
extern "C" {
int cuDriverGetVersion(int* version) { *version = Read("MOCK_DRIVER"); return 0; }
int cuInit(int) { fputs("cuInit was called\n", stderr); return Read("MOCK_INIT_STATUS"); }
int cuDeviceGetCount(int* count) { for (*count = 0; GetCapability(*count);) ++*count; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? GetCapability(device) / 10 : GetCapability(device) % 10;
  return 0;
}
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(int* count) { return cuDeviceGetCount(count); }
int nvmlDeviceGetHandleByIndex_v2(int index, long* device) { *device = index; return 0; }
int nvmlDeviceGetCudaComputeCapability(long device, int* major, int* minor) {
  return cuDeviceGetAttribute(major, 75, device) | cuDeviceGetAttribute(minor, 76, device);
}
}
"""


def describe_machine(driver, gpus):
    return {"MOCK_DRIVER": str(driver)} | {f"MOCK_GPU_{i}": str(g) for i, g in enumerate(gpus)}


def compile_driver(directory):
    library = compile_library(directory / "libcuda.so.1", _SOURCE)
    library.with_name("libnvidia-ml.so.1").symlink_to(library)
    return library
