"""Compares the kernels on this machine's devices with the same operators in stock ops."""

import tempfile
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo
from tf_vision_ops import _gpu
from tf_vision_ops._check_cases._case import Case

# The largest error for each type of features, relative to a tensor's largest magnitude.
_TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
_MODES = ("eager", "XLA")

# For each type of features: a case's inputs followed by the upstream gradient, or its output
# followed by the gradient of each input.
_TensorsByDType = dict[str, list[tf.Tensor]]


def _create_inputs(case: Case) -> _TensorsByDType:
    coordinates = [tf.constant(array, tf.float32) for array in case.coordinates]
    features = [tf.constant(array, tf.float32) for array in case.features]
    shape = case.function(*features, *coordinates).shape
    upstream = tf.constant(np.random.default_rng(1).normal(size=shape), tf.float32)
    return {
        dtype: [*(tf.cast(x, dtype) for x in features), *coordinates, tf.cast(upstream, dtype)]
        for dtype in _TOLERANCES
    }


def _differentiate(case: Case, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    *inputs, upstream = tensors
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = case.function(*inputs)
    return [output, *tape.gradient(output, inputs, upstream)]


def _run_kernels(case: Case, inputs: _TensorsByDType) -> _TensorsByDType:
    return {dtype: _differentiate(case, tensors) for dtype, tensors in inputs.items()}


def _compute_expected(case: Case, inputs: _TensorsByDType) -> _TensorsByDType:
    """In float64, from a portable SavedModel, which contains none of the plugin's ops."""
    module = tf.Module()
    signature = [tf.TensorSpec(x.shape, tf.float64) for x in inputs["float32"]]
    module.run = tf.function(partial(_differentiate, case), [signature], autograph=False)
    with tempfile.TemporaryDirectory() as directory:
        tf.saved_model.save(module, f"{directory}/native", signatures={})
        tvo.make_portable(f"{directory}/native", f"{directory}/portable")
        portable = tf.saved_model.load(f"{directory}/portable")
    return {
        dtype: portable.run([tf.cast(x, tf.float64) for x in tensors])
        for dtype, tensors in inputs.items()
    }


def _find_failures(run: Callable[[], _TensorsByDType], expected: _TensorsByDType) -> list[str]:
    """Describes the error that `run` raises, or each result that exceeds its tolerance."""
    try:
        actual = tf.nest.map_structure(lambda x: x.numpy().astype(np.float64), run())
    except tf.errors.OpError as error:
        return [f"{type(error).__name__}: {error.message}"]
    failures = []
    for dtype, tolerance in _TOLERANCES.items():
        for index, (result, reference) in enumerate(
            zip(actual[dtype], expected[dtype], strict=True)
        ):
            relative_error = np.abs(result - reference.numpy()).max() / np.abs(reference).max()
            if not relative_error <= tolerance:  # Also for NaN.
                name = f"gradient of input {index - 1}" if index else "output"
                failures.append(
                    f"{dtype} {name}: relative error {relative_error:.1e} > {tolerance:.0e}"
                )
    return failures


def _format_row(name: str, cells: list[str]) -> str:
    return (f"{name:<22}" + "".join(f"{cell:<13}" for cell in cells)).rstrip()


def check_operators(cases: Mapping[str, Case]) -> bool:
    """Prints a table of operators by device and mode, then each failure. True if there is none."""
    device_types = ["CPU"] if _gpu.has_unusable_gpu() else ["CPU", "GPU"]
    columns = [
        (device.name.removeprefix("/device:"), mode)
        for device_type in device_types
        for device in tf.config.list_logical_devices(device_type)
        for mode in _MODES
    ]
    print(_format_row("Operator", [" ".join(column) for column in columns]))
    report = []
    for name, case in cases.items():
        with tf.device("CPU:0"):
            inputs = _create_inputs(case)
            expected = _compute_expected(case, inputs)
        eager = partial(_run_kernels, case)
        functions = {"eager": eager, "XLA": tf.function(eager, jit_compile=True, autograph=False)}
        cells = []
        for device, mode in columns:
            with tf.device(device):
                failures = _find_failures(partial(functions[mode], inputs), expected)
            cells.append("FAILED" if failures else "ok")
            report += [f"{name}, {device} {mode}: {failure}" for failure in failures]
        print(_format_row(name, cells), flush=True)
    summary = f"All outputs and gradients match stock ops in {', '.join(_TOLERANCES)}."
    print("", *(report or [summary]), sep="\n")
    if _gpu.has_unusable_gpu():
        reason = _gpu.GPU_UNAVAILABLE_REASON
        print(f"No GPU was checked: the plugin runs on the CPU, because {reason}.")
    return not report
