"""The Keras that `tf.keras` names: Keras 3, or `tf_keras` under `TF_USE_LEGACY_KERAS=1`."""

from typing import Any

import tensorflow as tf

keras = tf.keras


def _get_package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


PACKAGE = _get_package(keras.layers.Layer)
IS_LEGACY = PACKAGE == "tf_keras"


def check_backend(layer_name: str) -> None:
    """Raises a RuntimeError unless Keras runs on TensorFlow."""
    backend = keras.backend.backend()
    if backend != "tensorflow":
        raise RuntimeError(
            f"{layer_name} needs Keras' TensorFlow backend, got {backend!r}. Set "
            "KERAS_BACKEND=tensorflow before importing Keras or TensorFlow."
        )


def check_not_symbolic(function_name: str, name: str, value: Any) -> None:
    """Raises a TypeError if the argument `name` is a symbolic tensor of either Keras."""
    # Matches by class name, because the other Keras may not be installed.
    for cls in type(value).__mro__:
        if cls.__name__ != "KerasTensor":
            continue
        if _get_package(cls) == PACKAGE:
            raise TypeError(
                f"{function_name}: `{name}` is a symbolic Keras tensor, which only a layer "
                "accepts. Use the matching layer in `tf_vision_ops.layers`."
            )
        action = "unset TF_USE_LEGACY_KERAS" if IS_LEGACY else "set TF_USE_LEGACY_KERAS=1"
        raise TypeError(
            f"{function_name}: `{name}` is a symbolic tensor of `{_get_package(cls)}`, but "
            f"`tf_vision_ops.layers` follow `tf.keras`, which is `{PACKAGE}`. Build the model "
            f"with `tf.keras`, or {action} before importing TensorFlow."
        )
