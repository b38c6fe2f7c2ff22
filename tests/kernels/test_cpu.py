"""The CPU kernels under sanitizers on each SIMD target, for NEON, and under clang-tidy."""

import subprocess
import sys

from build_support.kernel_library import build_library
from tests.kernels.launcher import SANITIZER_FLAGS, make_sanitizer_prefix, run_checks


def test_address():
    flags = SANITIZER_FLAGS + "address,undefined,float-cast-overflow"
    library = build_library("cpu", "address", KERNEL_FLAGS=flags)
    run_checks(library, make_sanitizer_prefix("libasan.so"))


def test_thread():
    library = build_library("cpu", "thread", KERNEL_FLAGS=SANITIZER_FLAGS + "thread")
    run_checks(library, make_sanitizer_prefix("libtsan.so"))


def install_arm_python(prefix):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    packages = prefix / f"lib/python{version}/site-packages"
    if (packages / "xdist").exists():
        return
    conda = ["micromamba", "create", "--yes", "--no-pyc", "--channel=conda-forge", f"-p{prefix}"]
    subprocess.run([*conda, "--platform=linux-aarch64", f"python={version}"], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", f"--target={packages}"]
    platform = "--platform=manylinux_2_28_aarch64"
    subprocess.run([*pip, platform, "ml_dtypes", "pytest-xdist"], check=True)


def test_neon():
    library = build_library("cpu", "neon", CMAKE_CXX_COMPILER="aarch64-linux-gnu-g++")
    prefix = library.parents[2] / "python"
    install_arm_python(prefix)
    # With QEMU's default CPU, which has SVE, NumPy's matrix products are wrong.
    qemu = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"]
    # In one process, since an emulated Python cannot start another.
    run_checks(library, qemu, options=[], python=prefix / "bin/python")


def test_tidy():
    # Each SIMD target has the same source.
    flags = "-O0;-DHWY_COMPILE_ONLY_STATIC"
    build_library("cpu", "tidy", KERNEL_FLAGS=flags, CMAKE_CXX_CLANG_TIDY="clang-tidy;--quiet")
