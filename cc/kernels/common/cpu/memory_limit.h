// The memory limit of this process.
#ifndef CC_KERNELS_COMMON_CPU_MEMORY_LIMIT_H_
#define CC_KERNELS_COMMON_CPU_MEMORY_LIMIT_H_

#include <cstdint>
#include <string>

namespace vision_ops::cpu {

// The smallest memory limit, in bytes, of a process's cgroup and its visible
// ancestors, in cgroup v1 and v2. INT64_MAX if none is set or readable.
int64_t ReadCgroupMemoryLimit(const std::string& proc_directory);

// The smaller of the physical memory and this process's cgroup limit, in bytes,
// as of the first call.
int64_t GetMemoryLimit();

}  // namespace vision_ops::cpu

#endif  // CC_KERNELS_COMMON_CPU_MEMORY_LIMIT_H_
