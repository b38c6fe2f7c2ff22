"""Copies a SavedModel with its graphs rewritten."""

import os
import warnings
from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.saved_model import loader_impl

from tf_vision_ops.portable._copy import (
    GRAPH_FILES,
    copy_saved_model,
    is_interrupted_copy_path,
    walk_directory,
)
from tf_vision_ops.portable._mode import Mode
from tf_vision_ops.portable._rewrite import rewrite

PathLike = str | os.PathLike[str]


def _resolve_local_path(path: PathLike) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(f"{path} is not a local path. Work on a local copy of the model.")
    return Path(path).expanduser().resolve()


def _check_variables(model: SavedModel, source: Path) -> None:
    """An interrupted download or save leaves a graph without the values of its variables."""
    nodes = [node for graph in model.meta_graphs for node in graph.object_graph_def.nodes]
    if any(node.HasField("variable") for node in nodes):
        for pattern in ("variables.index", "variables.data-*"):
            if not any((source / "variables").glob(pattern)):
                raise FileNotFoundError(f"the SavedModel in {source} lacks variables/{pattern}")


def _check_paths(source: Path, destination: Path) -> None:
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist")
    if not any((source / name).is_file() for name in GRAPH_FILES):
        raise FileNotFoundError(
            f"{source} is not a directory that contains saved_model.pb. "
            "For a Keras model, `model.export(directory)` writes one."
        )
    if any(
        destination.is_relative_to(path.resolve()) for path in (source, *walk_directory(source))
    ):
        raise ValueError(f"the destination {destination} is within the source, {source}")
    if destination.exists() and not (
        destination.is_dir()
        and all(
            is_interrupted_copy_path(path, source, destination)
            for path in walk_directory(destination)
        )
    ):
        raise FileExistsError(
            f"the destination {destination} exists, and is not an empty directory"
        )


def make_portable(source: PathLike, destination: PathLike, *, loops: bool | None = None) -> None:
    """Copies a SavedModel, with stock TensorFlow ops in place of this package's.

    The copy has the same signatures, variables, assets, values and first derivatives. It runs
    without the plugin, and converts to LiteRT and ONNX. It is slower and uses more memory.
    TensorFlow Addons' two ops are replaced too. Any other custom op gets a warning.

    Args:
        source: The SavedModel's local directory, which is only read.
        destination: A new or empty local directory for the copy. On failure it is unchanged.
        loops: Whether `prroi_pool` and adaptive `roi_align` use while loops, which are faster on
            large maps but crash LiteRT's int8 calibration. None uses them where a map's height
            or width is unknown. Default: None.

    Raises:
        OSError: If the source is not a SavedModel, or the destination is not empty.
        ValueError: If an op cannot be replaced, or the destination is within the source.

    >>> import tempfile
    >>> import tensorflow as tf
    >>> import tf_vision_ops as tvo
    >>> model = tf.Module()
    >>> model.warp = tf.function(tvo.warp, [tf.TensorSpec([1, 4, 4, c]) for c in (3, 2)])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     tf.saved_model.save(model, f"{directory}/native")
    ...     make_portable(f"{directory}/native", f"{directory}/portable")
    ...     copy = tf.saved_model.load(f"{directory}/portable")
    >>> copy.warp(tf.ones([1, 4, 4, 3]), tf.zeros([1, 4, 4, 2])).shape
    TensorShape([1, 4, 4, 3])
    """
    source, destination = _resolve_local_path(source), _resolve_local_path(destination)
    _check_paths(source, destination)
    model = loader_impl.parse_saved_model(source)
    if not model.meta_graphs:
        raise OSError(f"the SavedModel in {source} is corrupt: it contains no graph")
    _check_variables(model, source)
    mode = Mode(exported=True, loops=loops)
    if custom_ops := {op for graph in model.meta_graphs for op in rewrite(graph, mode)}:
        warnings.warn(
            f"the copy holds ops that stock TensorFlow lacks: {', '.join(sorted(custom_ops))}. "
            "It runs only where the libraries that define them are loaded.",
            stacklevel=2,
        )

    copy_saved_model(model.SerializeToString(deterministic=True), source, destination)
