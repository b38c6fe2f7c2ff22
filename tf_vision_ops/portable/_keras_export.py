"""Traces stock ops while Keras exports to a format that cannot hold the plugin's ops."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tf_vision_ops.portable._mode import Mode

# Keras has no export hook: it traces the model's ordinary call and passes the graph to a converter.
_EXPORTERS = {
    ("keras.src.export.onnx", "export_onnx"),
    ("keras.src.export.litert", "export_litert"),
}


def is_exporting() -> bool:
    """Whether `model.export(format="onnx")` or `format="litert"` is tracing the caller."""
    return not tf.executing_eagerly() and any(
        (frame.f_globals.get("__name__"), frame.f_code.co_name) in _EXPORTERS
        for frame, _ in traceback.walk_stack(None)
    )


def trace_stock_form(
    stock_form: Callable[..., tf.Tensor],
    plugin_op: Callable[..., tf.Tensor],
    arguments: Mapping[str, Any],
) -> tf.Tensor:
    """Calls `stock_form`. In a graph of its own, `plugin_op` checks it and infers the shape."""

    def create_placeholder(value: Any) -> Any:
        if not tf.is_tensor(value):
            return value
        constant = tf.get_static_value(value) if value.dtype.is_integer else None
        if constant is None:
            return tf.raw_ops.Placeholder(dtype=value.dtype, shape=value.shape)
        return tf.constant(constant)

    with tf.Graph().as_default():
        shape = plugin_op(**tf.nest.map_structure(create_placeholder, arguments)).shape
    inputs = {key: value for key, value in arguments.items() if key != "name"}
    with tf.name_scope("portable"):
        output = stock_form(**inputs, mode=Mode(exported=True, loops=None))
    output.set_shape(shape)
    return output
