"""XLA finds the ops whenever they are loaded, and compiles each call for the right handler."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import config

import tf_vision_ops as tvo
from tf_vision_ops import _gpu

pytestmark = pytest.mark.cpu_only
COMPILES_FOR_GPU = not _gpu.GPU_UNAVAILABLE_REASON and tf.test.is_built_with_cuda()
requires_cuda = pytest.mark.skipif(
    not COMPILES_FOR_GPU, reason="XLA has no GPU kernels for the ops"
)

IMAGE = tf.TensorSpec([1, 8, 8, 4])


@pytest.mark.parametrize("arguments", [[], [tvo.plugin_path()]], ids=["import", "load_op_library"])
def test_xla_works_if_the_plugin_loads_after_other_ops(arguments):
    script = Path(__file__).with_name("late_import.py")
    platforms = subprocess.check_output([sys.executable, script, *arguments], text=True)
    assert platforms.split() == (["CPU", "GPU"] if COMPILES_FOR_GPU else ["CPU"])


def test_each_custom_call_receives_its_real_attribute_exactly():
    values = [0.1, -1 / 3, -0.0, 1e300, np.inf, -np.inf, np.nan]

    @tf.function(jit_compile=True, autograph=False)
    def extrapolate(image, boxes):
        return [tvo.crop_and_resize(image, boxes, [0], 1, extrapolation_value=v) for v in values]

    crops = extrapolate(tf.ones([1, 2, 2, 1], tf.float64), tf.constant([[5.0] * 4], tf.float64))
    assert [repr(crop.numpy().item()) for crop in crops] == list(map(repr, values))


def compile_for_gpu(function, *specs):
    """The custom call's target, and the bytes of its scratch result or None."""
    compiled = tf.function(function, jit_compile=True, autograph=False)
    hlo = compiled.experimental_get_compiler_ir(*specs)(stage="hlo", platform_name="GPU")
    (call,) = re.findall(r' = (.*) custom-call\(.*custom_call_target="(vision_ops\w*)"', hlo)
    scratch = re.search(r"u8\[(\d+)\]", call[0])
    return call[1], scratch and int(scratch[1])


@requires_cuda
def test_static_calls_are_capturable_and_get_their_scratch_as_a_result():
    def pool(image, boxes):
        return tvo.roi_align(image, boxes, 3)

    target, small_scratch = compile_for_gpu(pool, IMAGE, tf.TensorSpec([10, 4]))
    assert target == "vision_ops_capturable"
    _, large_scratch = compile_for_gpu(pool, IMAGE, tf.TensorSpec([1000, 4]))
    assert large_scratch > 10 * small_scratch


@requires_cuda
def test_a_capturable_call_records_determinism(deterministic, request):
    def compile_sampling():
        function = tf.function(lambda x: tvo.warp(x, x[..., :2]), jit_compile=True)
        return function.experimental_get_compiler_ir(IMAGE)(stage="hlo", platform_name="GPU")

    tf.random.set_seed(0)  # TensorFlow runs a random op to find the default device.
    request.addfinalizer(lambda: tf.random.set_seed(None))
    assert "deterministic = true" in compile_sampling()
    config.disable_op_determinism()
    assert "deterministic = false" in compile_sampling()


@requires_cuda
@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda x, boxes: tvo.roi_align(x, boxes[boxes[:, 0] > 0], 3), tf.TensorSpec([5, 4])),
        (
            lambda x, start: tvo.crop(x, shape=(2, 2), offsets=tf.cast(start, "int32")),
            tf.TensorSpec([2]),
        ),
        (lambda x, boxes: tvo.roi_align(x, boxes, 3), tf.TensorSpec([0, 4])),
    ],
    ids=["data-dependent size", "run-time offsets", "empty result"],
)
def test_calls_that_synchronize_or_launch_nothing_are_not_capturable(function, spec):
    assert compile_for_gpu(function, IMAGE, spec) == ("vision_ops", None)
