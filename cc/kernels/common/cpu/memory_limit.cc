// The file formats are those of cgroups(7) and proc_pid_mountinfo(5).
#include "cc/kernels/common/cpu/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

namespace vision_ops::cpu {
namespace {

struct CgroupVersion {
  const char* file_system;
  // As listed in /proc/PID/cgroup. Version 2 has one unnamed hierarchy.
  const char* controller;
  const char* limit_file;
};

constexpr CgroupVersion kVersions[] = {
    {"cgroup", "memory", "/memory.limit_in_bytes"},
    {"cgroup2", "", "/memory.max"}};

bool ContainsItem(const std::string& comma_list, const std::string& item) {
  return ("," + comma_list + ",").find("," + item + ",") != std::string::npos;
}

// The process's cgroup, relative to the hierarchy's root, or "".
std::string ReadCgroupPath(const std::string& proc_directory,
                           const CgroupVersion& version) {
  std::ifstream file(proc_directory + "/cgroup");
  std::string id, controllers, path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (ContainsItem(controllers, version.controller)) return path;
  }
  return "";
}

// Reads `limit_file` in `mount_point + path` and each parent up to
// `mount_point`. A missing file or the value "max" is no limit.
int64_t ReadSmallestLimit(const std::string& mount_point, std::string path,
                          const char* limit_file) {
  int64_t smallest = INT64_MAX;
  for (;; path.resize(path.rfind('/'))) {
    if (int64_t limit;
        std::ifstream(mount_point + path + limit_file) >> limit) {
      smallest = std::min(smallest, limit);
    }
    if (path.empty()) return smallest;
  }
}

}  // namespace

int64_t ReadCgroupMemoryLimit(const std::string& proc_directory) {
  int64_t limit = INT64_MAX;
  std::ifstream mounts(proc_directory + "/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream stream(line);
    const std::vector<std::string> fields(
        std::istream_iterator<std::string>(stream), {});
    // The type follows a variable number of optional fields and a separator.
    const auto separator = std::find(fields.begin(), fields.end(), "-");
    if (fields.size() < 10 || fields.end() - separator < 2) continue;
    for (const CgroupVersion& version : kVersions) {
      if (separator[1] != version.file_system) continue;
      // A container may mount only the subtree at `root`.
      const std::string root = fields[3] == "/" ? "" : fields[3];
      const std::string path = ReadCgroupPath(proc_directory, version);
      if (path.empty() || (path + "/").rfind(root + "/", 0) != 0) continue;
      limit =
          std::min(limit, ReadSmallestLimit(fields[4], path.substr(root.size()),
                                            version.limit_file));
    }
  }
  return limit;
}

int64_t GetMemoryLimit() {
  static const int64_t limit =
      std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                        ReadCgroupMemoryLimit("/proc/self"));
  return limit;
}

}  // namespace vision_ops::cpu
