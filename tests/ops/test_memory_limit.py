"""The size check respects a container's memory limit. The cgroup files are temporary ones."""

import ctypes
import os
import subprocess
import sys

import pytest

from tests.native_code import compile_library

pytestmark = [pytest.mark.cpu_only, pytest.mark.xdist_group("memory_limit")]

UNLIMITED = 2**63 - 1
V1_UNLIMITED = 2**63 - 4096


@pytest.fixture(scope="module")
def read_limit(tmp_path_factory):
    source = """
#include "cc/kernels/common/cpu/memory_limit.cc"
extern "C" int64_t Read(const char* path) { return vision_ops::cpu::ReadCgroupMemoryLimit(path); }
"""
    library = ctypes.CDLL(compile_library(tmp_path_factory.mktemp("cgroup") / "limit.so", source))
    library.Read.restype = ctypes.c_int64
    return lambda directory: library.Read(bytes(directory))


def write_cgroups(directory, membership, file_system, mount_root, files):
    """Makes `directory` a mock of /proc/self, with a hierarchy mounted beneath it."""
    (directory / "cgroup").write_text(membership + "\n")
    (directory / "mountinfo").write_text(
        "22 1 8:1 / / rw,relatime - ext4 /dev/sda1 rw\n"
        f"30 22 0:26 {mount_root} {directory}/mount rw shared:9 - {file_system} none rw\n"
    )
    for name, value in files.items():
        path = directory / "mount" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")


@pytest.mark.parametrize(
    ("membership", "file_system", "mount_root", "files", "expected"),
    [
        pytest.param("0::/", "cgroup2", "/", {"memory.max": 5000}, 5000, id="v2 namespace"),
        pytest.param("0::/", "cgroup2", "/", {"memory.max": "max"}, UNLIMITED, id="v2 unlimited"),
        pytest.param(
            "0::/pod/a:b/task",
            "cgroup2",
            "/",
            {"pod/memory.max": 3000, "pod/a:b/memory.max": 7000, "pod/a:b/task/memory.max": "max"},
            3000,
            id="v2 ancestor",
        ),
        pytest.param(
            "5:cpu,cpuacct:/other\n4:hugetlb,memory:/job\n0::/other",
            "cgroup",
            "/",
            {
                "memory.limit_in_bytes": V1_UNLIMITED,
                "job/memory.limit_in_bytes": 2**33,
                "other/memory.limit_in_bytes": 1,
            },
            2**33,
            id="v1 host",
        ),
        pytest.param(
            "4:memory:/docker/id",
            "cgroup",
            "/docker/id",
            {"memory.limit_in_bytes": 6000},
            6000,
            id="v1 subtree",
        ),
        pytest.param(
            "4:memory:/docker/id2",
            "cgroup",
            "/docker/id",
            {"memory.limit_in_bytes": 6000},
            UNLIMITED,
            id="v1 subtree of another process",
        ),
        pytest.param("", "tmpfs", "/", {"memory.max": 1}, UNLIMITED, id="no cgroups"),
    ],
)
def test_cgroup_limit_is_parsed(
    read_limit, tmp_path, membership, file_system, mount_root, files, expected
):
    write_cgroups(tmp_path, membership, file_system, mount_root, files)
    assert read_limit(tmp_path) == expected


def test_output_beyond_the_limit_is_an_error(tmp_path):
    write_cgroups(tmp_path, "0::/", "cgroup2", "/", {"memory.max": 10**8})
    redirect = f"""
#include <dlfcn.h>
#include <cstdio>
#include <string>
extern "C" FILE* fopen64(const char* name, const char* mode) {{
  std::string path = name;
  if (path == "/proc/self/cgroup" || path == "/proc/self/mountinfo")
    path.replace(0, sizeof("/proc/self") - 1, "{tmp_path}");
  return reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"))(path.c_str(), mode);
}}"""
    program = """
import pytest, tensorflow as tf, tf_vision_ops as tvo
def resize(size):
    return tvo.crop_and_resize(tf.ones([1, 2, 2, 1]), [[0.0, 0, 1, 1]], [0], size)
with tf.device("CPU"):
    for function in (resize, tf.function(resize, jit_compile=True, autograph=False)):
        assert function(2000).shape == (1, 2000, 2000, 1)
        with pytest.raises(tf.errors.OpError, match="does not fit in memory"):
            function(5001)
"""
    preload = compile_library(tmp_path / "redirect.so", redirect)
    environment = os.environ | {"LD_PRELOAD": str(preload)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
