"""The kernels that a CUDA build registers, and its GPU support check. No test needs a GPU."""

import ctypes
import os
import subprocess
import sys

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import tf_vision_ops as tvo
from build_support import cuda_config
from tests.harness import OPERATOR_NAMES
from tests.integration.mock_driver import describe_machine
from tests.native_code import compile_library
from tf_vision_ops import _gpu, _plugin

pytestmark = pytest.mark.cpu_only
requires_cuda = pytest.mark.skipif(
    bool(_gpu.GPU_UNAVAILABLE_REASON), reason=_gpu.GPU_UNAVAILABLE_REASON
)


def test_plugin_follows_the_cuda_build_setting():
    assert _plugin.has_cuda() == bool(cuda_config.get_settings()["nvcc"])


@requires_cuda
def test_every_op_has_gpu_kernels():
    ops = {k.op for k in kernels.get_all_registered_kernels().kernel if "VisionOps>" in k.op}
    assert len(ops) == 2 * len(OPERATOR_NAMES)
    host_inputs = {"VisionOps>Crop": {"shape", "offsets"}, "VisionOps>CropAndResize": {"crop_size"}}
    host_inputs["VisionOps>DeformableAttention"] = {"spatial_shapes"}
    for op in ops:
        kernel_by_device = {
            k.device_type: k for k in kernels.get_registered_kernels_for_op(op).kernel
        }
        assert set(kernel_by_device) >= {"CPU", "GPU", "XLA_CPU_JIT", "XLA_GPU_JIT"}
        assert set(kernel_by_device["GPU"].host_memory_arg) == host_inputs.get(
            op.removesuffix("Grad"), set()
        )
    _plugin._native.vision_ops_xla_handlers.restype = ctypes.c_char_p
    handlers = _plugin._native.vision_ops_xla_handlers()
    assert handlers == b"Host:vision_ops CUDA:vision_ops CUDA:vision_ops_capturable "


@requires_cuda
def test_cuda_runtime_symbols_are_hidden():
    """TensorFlow loads its own CUDA runtime, possibly of another version."""
    symbols = subprocess.check_output(["nm", "--dynamic", _plugin._native._name], text=True)
    assert "vision_ops_cuda_version" in symbols
    assert [word for word in symbols.split() if word.lstrip("_").startswith("cuda")] == []


@pytest.fixture
def run_on_machine(driver_library):
    def run(program, driver, gpus):
        variables = {"LD_LIBRARY_PATH": str(driver_library.parent), "MOCK_INIT_STATUS": "100"}
        environment = os.environ | describe_machine(driver, gpus) | variables
        command = [sys.executable, "-c", program]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    return run


@requires_cuda
@pytest.mark.parametrize(
    ("driver", "gpus", "message"),
    [
        (11080, [80], "only supports CUDA 11. Update the driver"),
        (99000, [60], "this machine has 6.0. Its GPU kernels need compute capability 7.0"),
    ],
)
def test_unusable_gpu_falls_back_to_the_cpu(run_on_machine, driver, gpus, message):
    program = """
import sys, tensorflow as tf, tf_vision_ops as tvo
from tensorflow.python.framework import kernels
print("imported", file=sys.stderr, flush=True)
tf.config.get_visible_devices = lambda kind=None: ["a GPU"]
ones = tf.ones([1, 2, 2, 2])
total = tvo.warp(ones, 0 * ones).numpy().sum()
devices = {k.device_type for k in kernels.get_registered_kernels_for_op("VisionOps>Warp").kernel}
print(total, tvo.layers.Warp().supports_jit, tvo._plugin.has_cuda(), *sorted(devices))
"""
    run = run_on_machine(program, driver, gpus)
    assert run.stdout == "8.0 False True CPU XLA_CPU_JIT\n"
    assert run.stderr.count(message) == 1
    assert "cuInit was called" not in run.stderr.partition("imported")[0]


@pytest.fixture(scope="module")
def support_library(tmp_path_factory):
    """The plugin's GPU support check, for a build of CUDA 12.9 with sm_75, sm_86 and sm_90."""
    source = """
#define VISION_OPS_CUDA
#include "cc/tensorflow/gpu_support.cc"
#include "cc/tensorflow/nvidia_driver.cc"
int vision_ops::cuda::GetRuntimeVersion() { return 12090; }
std::vector<int> vision_ops::cuda::GetCompiledArchitectures() { return {75, 86, 90}; }
"""
    return compile_library(tmp_path_factory.mktemp("support") / "support.so", source)


@pytest.mark.parametrize(
    ("driver", "gpus", "supported"),
    [
        (12020, [75], True),
        (12020, [89], True),
        (12020, [80], False),
        (12020, [70], False),
        (12020, [61, 90], True),
        (12020, [], True),
        (12090, [120], True),
        (12080, [120], False),  # This driver cannot translate the PTX.
    ],
)
def test_supported_compute_capabilities(run_on_machine, support_library, driver, gpus, supported):
    program = f"""
import ctypes
get_reason = ctypes.CDLL("{support_library}").vision_ops_gpu_unavailable_reason
get_reason.restype = ctypes.c_char_p
print(get_reason().decode(), end="")
"""
    reason = run_on_machine(program, driver, gpus).stdout
    prefix = "it was built for compute capability 7.5, 8.6, 9.0, but this machine has"
    assert reason == ("" if supported else f"{prefix} {gpus[0] / 10}")


@pytest.mark.parametrize(
    ("driver", "gpu", "needs_cuda_12"), [(13000, 75, False), (12080, 90, True), (13000, 70, True)]
)
def test_warning_gives_the_rebuild_command(driver, gpu, needs_cuda_12, monkeypatch):
    monkeypatch.setattr(_plugin._native, "vision_ops_driver_version", lambda: driver)
    monkeypatch.setattr(_plugin._native, "vision_ops_compute_capability", lambda: gpu)
    setup = f"{cuda_config.CUDA_12_COMMAND} " * needs_cuda_12
    assert (
        f"    {setup}TF_VISION_OPS_CUDA=1 {sys.executable} -m pip" in _gpu._get_setup_instructions()
    )
    assert _gpu._NVCC_REQUIREMENT == cuda_config.NVCC_REQUIREMENT


@pytest.mark.parametrize("unavailable_reason", ["", "it was built without CUDA"])
def test_layers_allow_xla_only_with_a_usable_gpu(unavailable_reason, monkeypatch, recwarn):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    monkeypatch.setattr(_gpu, "GPU_UNAVAILABLE_REASON", unavailable_reason)
    _gpu.warn_once_about_unusable_gpu.cache_clear()
    assert tvo.layers.Warp().supports_jit == (not unavailable_reason)
    assert sum("runs on the CPU" in str(w.message) for w in recwarn) == bool(unavailable_reason)
