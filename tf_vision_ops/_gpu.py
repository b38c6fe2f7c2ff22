"""Warns when TensorFlow sees a GPU that the plugin cannot use."""

import ctypes
import functools
import warnings

import tensorflow as tf

from tf_vision_ops._plugin import _native
from tf_vision_ops._rebuild import format_rebuild_instructions

_native.vision_ops_gpu_unavailable_reason.restype = ctypes.c_char_p

# As in build_support/cuda_config.py, which is not installed.
_NVCC_REQUIREMENT = "cuda-toolkit[nvcc,cccl]==13.*"
_CUDA_12_COMMAND = (
    "conda create --yes --prefix ~/cuda12 --channel conda-forge cuda-nvcc=12"
    " && PATH=~/cuda12/bin:$PATH"
)

# Why the plugin registered no GPU kernels, or "" if it registered them.
GPU_UNAVAILABLE_REASON: str = _native.vision_ops_gpu_unavailable_reason().decode()


def has_unusable_gpu() -> bool:
    """Whether the ops run on the CPU although TensorFlow has a GPU."""
    return bool(GPU_UNAVAILABLE_REASON and tf.config.get_visible_devices("GPU"))


def describe_cuda() -> str:
    """The CUDA versions of the plugin's runtime and of the NVIDIA driver."""
    runtime_version, driver_version = (
        f"{version // 1000}.{version % 1000 // 10}" if version else "none"
        for version in (_native.vision_ops_cuda_version(), _native.vision_ops_driver_version())
    )
    return f"CUDA runtime: {runtime_version}, CUDA driver: {driver_version}"


def _get_setup_instructions() -> str:
    """The steps that enable the GPU kernels on this machine, or the requirement that it fails."""
    driver_version = _native.vision_ops_driver_version() // 1000
    compute_capability = _native.vision_ops_compute_capability() / 10
    if 0 < compute_capability < 7:
        return "Its GPU kernels need compute capability 7.0 or later."
    if 0 < driver_version < 12:
        return "Update the driver to 580 or later."
    if driver_version == 12 or 0 < compute_capability < 7.5:
        return "This machine needs nvcc 12. " + format_rebuild_instructions(
            f"{_CUDA_12_COMMAND} TF_VISION_OPS_CUDA=1 "
        )
    return format_rebuild_instructions("TF_VISION_OPS_CUDA=1 ", [_NVCC_REQUIREMENT])


@functools.cache
def warn_once_about_unusable_gpu() -> None:
    """Not called at import, when programs may still configure their visible GPUs."""
    if has_unusable_gpu():
        warnings.warn(
            f"tf_vision_ops runs on the CPU, not the GPU, because {GPU_UNAVAILABLE_REASON}. "
            f"{_get_setup_instructions()}",
            RuntimeWarning,
            stacklevel=1,
        )
