"""Loads the compiled plugin, which registers the ops."""

import ctypes
import itertools
from importlib import metadata

import tensorflow as tf

from tf_vision_ops._rebuild import format_rebuild_instructions

# Not `__file__`: Python started in the checkout imports the sources, which have no plugin.
_PACKAGE_DIRECTORY = metadata.distribution("tf_vision_ops").locate_file("tf_vision_ops")
_PATH = str(_PACKAGE_DIRECTORY / "_vision_ops.so")

BUILD_TENSORFLOW_VERSION = (_PACKAGE_DIRECTORY / "tensorflow_version.txt").read_text()


def _make_import_error(reason: str) -> ImportError:
    return ImportError(
        f"tf_vision_ops was built for TensorFlow {BUILD_TENSORFLOW_VERSION}, {reason}. "
        + format_rebuild_instructions()
    )


# TensorFlow's C++ ABI changes with each minor version.
if BUILD_TENSORFLOW_VERSION.split(".")[:2] != tf.__version__.split(".")[:2]:
    raise _make_import_error(f"but {tf.__version__} is installed")
try:
    library = tf.load_op_library(_PATH)
except tf.errors.NotFoundError as error:
    raise _make_import_error(f"but its plugin does not load here: {error.message}") from None

_native = ctypes.CDLL(_PATH)
_native.vision_ops_simd_target.restype = ctypes.c_char_p
_native.vision_ops_get_input_role.restype = ctypes.c_char_p


def plugin_path() -> str:
    """Locates the compiled plugin, for `tf.load_op_library` where this package is not installed.

    Returns:
        The absolute path of the shared library.

    >>> plugin_path().endswith("_vision_ops.so")
    True
    """
    return _PATH


def get_input_role(op_name: str, input_name: str) -> str:
    """The role that an op declares for an input, such as "features" or "coordinates"."""
    role: bytes | None = _native.vision_ops_get_input_role(op_name.encode(), input_name.encode())
    if role is None:
        raise KeyError(f"{op_name} has no input named {input_name}")
    return role.decode()


def get_simd_targets() -> list[str]:
    """The usable SIMD targets, starting with the one in use."""
    names = map(_native.vision_ops_simd_target, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def set_simd_target(name: str | None) -> None:
    """For tests: restricts the kernels to the target `name`. None enables all targets again."""
    _native.vision_ops_use_simd_target((name or "").encode())


def has_cuda() -> bool:
    """Whether the plugin contains GPU kernels, whether or not the driver can run them."""
    return bool(_native.vision_ops_cuda_version())
