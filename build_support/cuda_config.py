"""Decides whether and how to build the CUDA kernels, for pip and Bazel alike.

As a script it prints the settings as JSON, or with the argument `requirements` what to ask pip
for. As a module it tells scikit-build-core what the build requires. It reads three variables:

TF_VISION_OPS_CUDA: 1 requires CUDA and 0 leaves it out. By default a working nvcc decides, and
    with an NVIDIA driver one is installed from PyPI if necessary.
TF_VISION_OPS_CUDA_ARCHS: compute capabilities such as "8.6,9.0", or "native".
CUDA_HOME: the toolkit to try after the nvcc on the PATH, in place of /usr/local/cuda.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

NVCC_REQUIREMENT = "cuda-toolkit[nvcc,cccl]==13.*"
# PyPI's packages of CUDA 12 contain no nvcc.
CUDA_12_COMMAND = (
    "conda create --yes --prefix ~/cuda12 --channel conda-forge cuda-nvcc=12"
    " && PATH=~/cuda12/bin:$PATH"
)

# Compute capabilities are written as 10 * major + minor.
_MIN_CAPABILITY = 70
_MIN_CAPABILITY_OF_CUDA_13 = 75
# For "native" without a supported GPU: the oldest that compiles every code path.
_FALLBACK_CAPABILITY = 80
# The kernels use no later instructions. Later architectures share its PTX, since generating
# that takes twice as long as assembling it.
_MAX_PTX_CAPABILITY = 90
# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_CAPABILITY_ATTRIBUTES = (75, 76)

# Without contraction the tap rules round as they do on the CPU.
_FLAGS = [
    "-std=c++17",
    "-O3",
    "-DNDEBUG",
    "-fmad=false",
    "--expt-relaxed-constexpr",
    "-Xfatbin=-compress-all",
    "-Xcompiler=-fPIC,-fvisibility=hidden",
]

_TRIAL_SOURCE = """
#include <cub/version.cuh>
#include <functional>
__global__ void Kernel(const __grid_constant__ int parameter) {}
int main() {}
"""


class ToolkitError(Exception):
    """Why this machine cannot compile CUDA."""


def _load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _query_driver_version() -> int:
    """The major version of the newest CUDA that the driver supports, or 0 without a driver."""
    version = ctypes.c_int()
    if driver := _load_driver():
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def _query_capabilities() -> list[int]:
    """The compute capability of each visible GPU."""
    driver, count = _load_driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    capabilities = []
    for index in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        driver.cuDeviceGet(ctypes.byref(device), index)
        for value, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
            driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
        capabilities.append(10 * major.value + minor.value)
    return capabilities


def _explain_cuda_13_mismatch() -> str:
    """Why this machine cannot run what PyPI's nvcc compiles and what to do, or "" if it can."""
    version = _query_driver_version()
    capability = max(_query_capabilities(), default=_FALLBACK_CAPABILITY)
    if capability < _MIN_CAPABILITY:
        return f"The GPU has compute capability {capability / 10}, and the kernels need 7.0."
    if 0 < version < 12:
        return f"The NVIDIA driver only supports CUDA {version}. Update it to 580 or later."
    if version == 12 or capability < _MIN_CAPABILITY_OF_CUDA_13:
        return (
            f"The {'NVIDIA driver' if version == 12 else 'GPU'} is too old for PyPI's nvcc 13. "
            f"To build with nvcc 12, run:\n\n    {CUDA_12_COMMAND} pip install ."
        )
    return ""


def _run_command(*command: str | Path) -> str:
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode:
        raise ToolkitError(f"{command[0]} failed:\n{run.stdout[-2000:]}")
    return run.stdout


def _list_nvcc_paths() -> list[str]:
    """In order of preference."""
    names = ["nvcc", f"{os.environ.get('CUDA_HOME') or '/usr/local/cuda'}/bin/nvcc"]
    for package in metadata.distributions(name="nvidia-cuda-nvcc"):
        names.append(str(package.locate_file("nvidia/cu13/bin/nvcc")))
    return list(dict.fromkeys(filter(None, map(shutil.which, names))))


def _select_architectures(nvcc: str, choice: str) -> list[int]:
    listed = map(int, re.findall(r"sm_(\d+)", _run_command(nvcc, "--list-gpu-code")))
    known = sorted(arch for arch in listed if arch >= _MIN_CAPABILITY)
    if choice == "native":
        # A GPU that is newer than nvcc gets the newest architecture, and uses its PTX.
        gpus = [gpu for gpu in _query_capabilities() if gpu >= known[0]] or [_FALLBACK_CAPABILITY]
        return sorted({max(arch for arch in known if arch <= gpu) for gpu in gpus})
    words = re.findall(r"[^,;\s]+", choice.replace(".", "").replace("sm_", ""))
    if not set(words) <= set(map(str, known)):
        sys.exit(f"TF_VISION_OPS_CUDA_ARCHS must be 'native' or among {known}, got {choice!r}")
    # Machine code also runs on the later GPUs of its major version.
    oldest_by_major = {arch // 10: arch for arch in reversed(known)}
    return sorted(set(map(int, words)) or oldest_by_major.values())


def _make_compile_command(nvcc: str, architectures: str) -> list[str]:
    """Machine code for each architecture, and the newest one's PTX for later GPUs.

    The plugin relies on that when it compares a GPU with `GetCompiledArchitectures`.
    """
    selected = _select_architectures(nvcc, architectures)
    codes: dict[int, list[str]] = {}
    for arch in selected:
        codes.setdefault(min(arch, _MAX_PTX_CAPABILITY), []).append(f"sm_{arch}")
    codes[max(codes)].append(f"compute_{max(codes)}")
    return [
        nvcc,
        *_FLAGS,
        # nvcc splits its options at unescaped commas.
        "-DVISION_OPS_CUDA_ARCHITECTURES=" + r"\,".join(map(str, selected)),
        *(f"-gencode=arch=compute_{arch},code=[{','.join(x)}]" for arch, x in codes.items()),
    ]


def _find_link_flags(command: list[str]) -> list[str]:
    """Links a trial program, which also shows that nvcc accepts the flags and host compiler."""
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "trial.cu")
        source.write_text(_TRIAL_SOURCE)
        log = _run_command(*command, "--verbose", source, "-o", Path(directory, "trial"))
    paths = dict.fromkeys(re.findall(r'"(-L[^"]+)(?<!stubs)"', log))
    # Whole, or TensorFlow's stubs of the same names would stand in for it.
    runtime = "-Wl,--whole-archive,-lcudart_static,--no-whole-archive"
    return [*paths, runtime, "-Wl,--exclude-libs,libcudart_static.a", "-ldl", "-lrt", "-pthread"]


def _find_toolkit(architectures: str) -> dict[str, list[str]]:
    """The settings of the first nvcc that works."""
    reasons = []
    for nvcc in _list_nvcc_paths():
        try:
            version = "".join(re.findall(r"release (\d+)", _run_command(nvcc, "--version")))
            if version not in ("12", "13"):
                raise ToolkitError(f"{nvcc} is of CUDA {version}, not 12 or 13")
            command = _make_compile_command(nvcc, architectures)
            return {"nvcc": command, "link": _find_link_flags(command)}
        except ToolkitError as reason:
            reasons.append(str(reason))
    raise ToolkitError("\n".join(reasons) or "nvcc is not installed")


def _read_switch() -> str:
    switch = os.environ.get("TF_VISION_OPS_CUDA", "")
    if switch not in ("", "0", "1"):
        sys.exit(f"TF_VISION_OPS_CUDA must be 0 or 1, got {switch!r}")
    return switch


def _read_architectures() -> str:
    return os.environ.get("TF_VISION_OPS_CUDA_ARCHS", "")


def _expects_cuda() -> bool:
    switch = _read_switch()
    return switch == "1" if switch else _query_driver_version() > 0


def get_requires_for_dynamic_metadata(_settings: Mapping[str, Any]) -> list[str]:
    """PyPI's nvcc, if the build should have CUDA and lacks a working compiler."""
    if not _expects_cuda() or _explain_cuda_13_mismatch():
        return []
    try:
        _find_toolkit(_read_architectures())
    except ToolkitError:
        return [NVCC_REQUIREMENT]
    return []


def dynamic_metadata(_settings: Mapping[str, Any], _project: Mapping[str, Any]) -> dict[str, Any]:
    """scikit-build-core requires this hook. The wheel needs nothing: its runtime is static."""
    return {}


def get_settings() -> dict[str, list[str]]:
    """The command that compiles a `.cu` file and the plugin's link flags, or empty lists."""
    switch, architectures = _read_switch(), _read_architectures()
    try:
        if switch != "0":
            return _find_toolkit(architectures)
    except ToolkitError as error:
        reason = str(error)
        if _expects_cuda():
            install = f"To get nvcc, run:\n\n    pip install '{NVCC_REQUIREMENT}'"
            reason += "\n" + (_explain_cuda_13_mismatch() or install)
        if switch == "1":
            sys.exit(f"TF_VISION_OPS_CUDA is 1, but {reason}")
        print(f"Building without CUDA, since {reason}", file=sys.stderr)
    return {"nvcc": [], "link": []}


if __name__ == "__main__":
    print(*get_requires_for_dynamic_metadata({}) if sys.argv[1:] else [json.dumps(get_settings())])
