"""Fixtures of the tests that use TensorFlow."""

import contextlib

import pytest
import tensorflow as tf
from tensorflow.python.framework import config

from tf_vision_ops import _gpu, _plugin

_GPUS = [] if _gpu.GPU_UNAVAILABLE_REASON else tf.config.list_physical_devices("GPU")
for _gpu_device in _GPUS:
    tf.config.experimental.set_memory_growth(_gpu_device, True)  # Several processes share it.
tf.config.experimental.enable_tensor_float_32_execution(False)


@pytest.fixture(autouse=True, params=["CPU", "GPU"] if _GPUS else None)
def device(request):
    """Runs each test on each kind of device."""
    name = getattr(request, "param", "CPU")
    if name == "GPU" and request.node.get_closest_marker("cpu_only"):
        pytest.skip("the test does not depend on the device")
    with tf.device(f"{name}:0") if _GPUS else contextlib.nullcontext():
        yield name


@pytest.fixture
def deterministic():
    config.enable_op_determinism()
    yield
    config.disable_op_determinism()


@pytest.fixture(params=_plugin.get_simd_targets())
def simd_target(request, device):
    if device == "GPU" and request.param_index > 0:
        pytest.skip("a GPU has no SIMD targets")
    _plugin.set_simd_target(request.param)
    assert _plugin.get_simd_targets() == [request.param]
    yield
    _plugin.set_simd_target(None)


@pytest.fixture
def set_policy():
    yield tf.keras.mixed_precision.set_global_policy
    tf.keras.mixed_precision.set_global_policy("float32")


@pytest.fixture
def assert_rejects():
    """Checks that a call raises the same error eagerly and during tracing."""

    def check(function, arguments, error, message):
        def call():
            return function(**arguments)

        for attempt in (call, tf.function(call, autograph=False).get_concrete_function):
            with pytest.raises(error, match=message):
                attempt()

    return check
