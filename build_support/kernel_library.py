"""Builds and calls the kernels without TensorFlow, through cc/binding."""

import ctypes
import os
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it gives NumPy the type "bfloat16")
import numpy as np

ROOT = Path(__file__).parents[1]
# In the order of `DType`.
_DTYPES = ["uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
# The options that are inputs of their op, and the shape to which each is broadcast.
_HOST_INPUTS = {"crop_size": (2,), "shape": (), "offsets": (), "spatial_shapes": ()}


def get_library_path(name: str, root: Path = ROOT) -> Path:
    return root / "build/kernels" / name / "cc/binding/libkernels.so"


def build_library(backend: str, name: str = "", root: Path = ROOT, **variables: str) -> Path:
    """Builds the checkout `root` in the build directory `name`, with further CMake `variables`."""
    library = get_library_path(name or backend, root)
    variables |= {"KERNEL_BACKEND": backend, "Python_EXECUTABLE": sys.executable}
    definitions = [f"-D{key}={value}" for key, value in variables.items()]
    # A virtual environment has the tools beside its Python.
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for arguments in (["-GNinja", f"-S{root}", *definitions, "-B"], ["--build"]):
        subprocess.run(["cmake", *arguments, library.parents[2]], env=environment, check=True)
    return library


class Buffer(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("dtype_index", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("dims", ctypes.c_int64 * 8),
    )

    def __init__(self, address: int, dtype: str, shape: Sequence[int], owner: Any = None) -> None:
        super().__init__(b"", address, _DTYPES.index(dtype), len(shape), tuple(shape))
        self.dtype, self._owner = dtype, owner

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])


class _Request(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_char_p),
        ("buffers", ctypes.POINTER(Buffer)),
        *((f"{kind}_count", ctypes.c_int) for kind in ("option", "operand", "result")),
        ("arena", ctypes.c_void_p),
        ("arena_bytes", ctypes.c_int64),
        ("deterministic", ctypes.c_bool),
        ("alternate_schedule", ctypes.c_bool),
        ("emulated_architecture", ctypes.c_int),
    )


class Library(ctypes.CDLL):
    @property
    def is_cpu(self) -> bool:
        return hasattr(self, "vision_ops_simd_target")

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self, name)
        function.restype = ctypes.c_char_p
        if message := function(*arguments):
            raise RuntimeError(message.decode())

    def upload(self, values: Any, dtype: str, misalign: bool = False) -> Buffer:
        """The buffer ends where its allocation does, so that sanitizers detect an overrun."""
        array = np.array(values, dtype, order="C")
        offset, handle, address = array.itemsize * misalign, ctypes.c_void_p(), ctypes.c_void_p()
        size = ctypes.c_int64(offset + array.nbytes)
        self.call("Allocate", size, ctypes.byref(handle), ctypes.byref(address))
        buffer = Buffer((address.value or 0) + offset, dtype, array.shape)
        weakref.finalize(buffer, self.call, "Free", handle)
        self.call("Copy", ctypes.c_void_p(buffer.data), array.ctypes, ctypes.c_int64(array.nbytes))
        return buffer

    def download(self, buffer: Buffer) -> np.ndarray[Any, Any]:
        array = np.empty(buffer.shape, buffer.dtype)
        self.call("Copy", array.ctypes, ctypes.c_void_p(buffer.data), ctypes.c_int64(array.nbytes))
        return array


def _make_host_buffer(value: Any, dtype: str) -> Buffer:
    if isinstance(value, str):
        value, dtype = [*value.encode(), 0], "uint8"
    array = np.array(value, dtype)
    return Buffer(array.ctypes.data, dtype, array.shape, array)


class Call:
    """A function's op, or with `wrt` its gradient op, whose last input is "grad"."""

    def __init__(
        self,
        library: Library,
        function: str,
        inputs: Sequence[tuple[str, Buffer]],
        options: Mapping[str, Any],
        wrt: int | None = None,
    ) -> None:
        self._library, self._function = library, function.encode()
        self._options, self.operands = [], list(inputs)
        for name, value in {**options, "wrt": wrt}.items():
            if name in _HOST_INPUTS and not isinstance(value, str | None):
                array = np.add(value, np.zeros(_HOST_INPUTS[name], np.int64))
                self.operands.append((name, _make_host_buffer(array, "int64")))
            elif value is not None:
                self._options.append((name, _make_host_buffer(value, "float64")))
        for name, buffer in self._options + self.operands:
            buffer.name = name.encode()

    def _make_request(
        self, operands: list[Buffer], results: Sequence[Buffer], **fields: Any
    ) -> Any:
        buffers = [*(x for _, x in self._options + self.operands), *operands, *results]
        counts = len(self._options), len(self.operands) + len(operands), len(results)
        array = (Buffer * len(buffers))(*buffers)
        return ctypes.byref(_Request(self._function, array, *counts, **fields))

    def infer_result_shapes(self) -> list[tuple[int, ...]]:
        """One shape, or for a joint gradient those of several inputs, from index `wrt` on."""
        results, count = (Buffer * len(self.operands))(), ctypes.c_int()
        request = self._make_request([], [])
        self._library.call("InferResultShapes", request, results, ctypes.byref(count))
        return [result.shape for result in results[: count.value]]

    def launch(self, *results: Buffer, sizes: Buffer | None = None, **fields: Any) -> None:
        """`sizes` is XLA's operand for padded inputs. `fields` are the last ones of a request."""
        request = self._make_request(
            [sizes] if sizes else [], results, **{"emulated_architecture": 90} | fields
        )
        self._library.call("Launch", request)
