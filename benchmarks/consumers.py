"""Converts and runs a portable SavedModel as others would, in processes without tf_vision_ops.

The tests use it too. Each runtime is imported only by the process that needs it.
"""

import dataclasses
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray[Any, Any]]
Model = Callable[[Arrays], Arrays]


@dataclasses.dataclass
class Report:
    outputs: list[Arrays]
    # The minimum processor time of a call, on one thread, and the process's peak resident memory.
    seconds: float
    peak_bytes: int


def _convert_to_litert(
    directory: Path, dtype: str = "float32", calls: Sequence[Arrays] = ()
) -> None:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_saved_model(str(directory))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if dtype != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if dtype == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if dtype == "int8":
        converter.representative_dataset = lambda: iter(calls)
    directory.with_suffix(".tflite").write_bytes(converter.convert())


def _convert_to_onnx(directory: Path) -> None:
    from tf2onnx import convert

    sys.argv[1:] = [
        "--saved-model",
        str(directory),
        "--output",
        str(directory.with_suffix(".onnx")),
    ]
    convert.main()


def _load_tensorflow(directory: Path, plugin: str | None = None) -> Model:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    if plugin:
        tf.load_op_library(plugin)
    loaded = tf.saved_model.load(directory)
    return lambda inputs: {
        name: output.numpy()
        for name, output in loaded.signatures["serving_default"](**inputs).items()
    }


def _load_litert(directory: Path) -> Model:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(directory.with_suffix(".tflite")), num_threads=1)
    signature = interpreter.get_signature_runner()
    input_indices = {
        name: details["index"] for name, details in signature.get_input_details().items()
    }
    results = {name: details["index"] for name, details in signature.get_output_details().items()}
    del signature  # While it lives, the interpreter will not allocate.

    def call(inputs: Arrays) -> Arrays:
        """As `signature` would, but that cannot read an empty output."""
        for name, array in inputs.items():
            interpreter.resize_tensor_input(input_indices[name], array.shape)
        interpreter.allocate_tensors()
        for name, array in inputs.items():
            interpreter.set_tensor(input_indices[name], array)
        interpreter.invoke()
        shapes = {each["index"]: each["shape"] for each in interpreter.get_output_details()}
        return {
            name: interpreter.get_tensor(i) if shapes[i].all() else np.empty(shapes[i])
            for name, i in results.items()
        }

    return call


def _load_onnxruntime(directory: Path) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(directory.with_suffix(".onnx"), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


_CONVERTERS: dict[str, Callable[[Path], None]] = {
    "LiteRT": _convert_to_litert,
    "onnxruntime": _convert_to_onnx,
}
RUNTIMES: dict[str, Callable[..., Model]] = {
    "TensorFlow": _load_tensorflow,
    "LiteRT": _load_litert,
    "onnxruntime": _load_onnxruntime,
}


def _convert(runtime: str, directories: Sequence[Path]) -> None:
    for directory in directories:
        _CONVERTERS[runtime](directory)


def _run(
    runtime: str, directory: Path, calls: Sequence[Arrays], repeats: int, options: dict[str, str]
) -> tuple[Any, ...]:
    model = RUNTIMES[runtime](directory, **options)
    outputs, times = [], []
    for inputs in calls:
        for _ in range(repeats):
            start = time.process_time()
            result = model(inputs)
            times.append(time.process_time() - start)
        outputs.append(result)
    # Unlike `getrusage`, this does not start at the parent's peak.
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return outputs, min(times), int(kilobytes) * 1024


def _call_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    request = pickle.dumps((function.__name__, arguments))
    process = subprocess.run([sys.executable, "-I", __file__], input=request, capture_output=True)
    if process.returncode:
        raise RuntimeError(process.stderr.decode())
    return pickle.loads(process.stdout)


def convert(runtime: str, directories: Sequence[Path]) -> None:
    """Writes what `runtime` reads beside each SavedModel."""
    if runtime in _CONVERTERS:
        _call_in_subprocess(_convert, runtime, directories)


def quantize(directory: Path, dtype: str, calls: Sequence[Arrays]) -> int:
    """Converts for LiteRT to float16, or to int8 calibrated on `calls`. Returns the file size."""
    _call_in_subprocess(_convert_to_litert, directory, dtype, calls)
    return directory.with_suffix(".tflite").stat().st_size


def run(
    runtime: str, directory: Path, calls: Sequence[Arrays], repeats: int = 1, **options: str
) -> Report:
    """Loads the converted model once, and makes each of the calls."""
    return Report(*_call_in_subprocess(_run, runtime, directory, calls, repeats, options))


def _serve() -> None:
    name, arguments = pickle.load(sys.stdin.buffer)
    reply, sys.stdout = sys.stdout.buffer, sys.stderr
    pickle.dump(globals()[name](*arguments), reply)
    assert "tf_vision_ops" not in sys.modules


if __name__ == "__main__":
    _serve()
