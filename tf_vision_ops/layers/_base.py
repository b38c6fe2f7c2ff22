"""The base class of the layers."""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tf_vision_ops import _gpu
from tf_vision_ops._arguments import is_list
from tf_vision_ops._keras import IS_LEGACY, check_backend, keras

register = keras.utils.register_keras_serializable(package="tf_vision_ops")


def to_json_value(value: Any) -> Any:
    """Converts shapes, arrays and sequences in an option to JSON-serializable types."""
    if isinstance(value, tf.TensorShape):
        return tuple(value)
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return tuple(map(to_json_value, value)) if is_list(value) else value


def disable_autograph(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the signature too: `tf_keras` passes `training` to a `call` that has `**kwargs`."""
    wrapper: Callable[..., Any] = tf.autograph.experimental.do_not_convert(method)
    vars(wrapper)["__signature__"] = inspect.signature(method)
    return wrapper


class OperatorLayer(keras.layers.Layer):
    """A layer that calls one function on a list of tensors.

    A subclass's constructor only forwards its `locals()`: its options, which become attributes and
    the config, and Keras' own arguments as `kwargs`. The function's remaining parameters, except
    `name`, are the layer's inputs. Those with a default are optional.
    """

    # Takes the inputs and the options by name. Its name is the layer's default name.
    _function: ClassVar[Callable[..., tf.Tensor]]
    # The number of leading inputs that are features, which follow the dtype policy.
    _feature_input_count: ClassVar[int] = 1
    # The inputs that are traced as int32 when only their shapes are given.
    _integer_input_names: ClassVar[Sequence[str]] = ()

    def __init__(self, arguments: dict[str, Any]) -> None:
        check_backend(type(self).__name__)
        options = {k: v for k, v in arguments.items() if k not in ("self", "__class__")}
        kwargs = options.pop("kwargs")
        if kwargs.get("name") is None:
            prefix = self._function.__name__
            kwargs["name"] = f"{prefix}_{keras.backend.get_uid(prefix) - 1}".removesuffix("_0")
        # Keras would downcast boxes and coordinates together with the features.
        super().__init__(**{**kwargs, "autocast": False})
        self._should_cast_features = kwargs.get("autocast", True)
        if "data_format" in options and options["data_format"] is None:
            options["data_format"] = keras.backend.image_data_format()
        inputs = self._get_input_parameters(options)
        self.input_names = tuple(parameter.name for parameter in inputs)
        self._required_input_count = sum(x.default is x.empty for x in inputs)
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, to_json_value(value))
        # Keras compiles with XLA by default where it sees a GPU, and XLA cannot fall back
        # to a CPU kernel as ordinary graphs do.
        self.supports_jit = not _gpu.has_unusable_gpu()
        self._trace_call(self._get_unknown_input_specs())  # Validates the options.

    @classmethod
    def _get_input_parameters(cls, option_names: Collection[str]) -> list[inspect.Parameter]:
        return [
            parameter
            for name, parameter in inspect.signature(cls._function).parameters.items()
            if name not in (*option_names, "name") and parameter.kind != parameter.VAR_KEYWORD
        ]

    def _get_unknown_input_specs(self) -> Any:
        """Specs of unknown shape, which are valid with any valid options."""
        return self._create_input_specs([None] * self._required_input_count)

    def _create_input_specs(self, shapes: Sequence[Any]) -> list[Any]:
        def create_spec(name: str, shape: Any) -> Any:
            if shape and is_list(to_json_value(shape[0])):
                return [create_spec(name, level) for level in shape]
            dtype = tf.int32 if name in self._integer_input_names else tf.float32
            return tf.TensorSpec(shape, dtype)

        return list(map(create_spec, self.input_names, shapes))

    def _get_options(self) -> dict[str, Any]:
        return {name: to_json_value(getattr(self, name)) for name in self._option_names}

    def _cast_features(self, features: Any) -> Any:
        if is_list(features):
            return [self._cast_features(item) for item in features]
        if not (self._should_cast_features and tf.is_tensor(features)):
            return features
        dtype, compute_dtype = tf.as_dtype(features.dtype), self.compute_dtype
        needs_cast = dtype.is_floating and dtype.name != compute_dtype
        return tf.cast(features, compute_dtype) if needs_cast else features

    def build(self, input_shape: Any) -> None:
        """There are no weights."""

    def _convert_inputs(self, inputs: Any) -> dict[str, Any]:
        """The inputs by name, with the features in the compute dtype."""
        tensors = list(inputs) if is_list(inputs) else [inputs]
        if not self._required_input_count <= len(tensors) <= len(self.input_names):
            raise ValueError(
                f"{type(self).__name__} must be called on the list "
                f"[{', '.join(self.input_names)}], got {len(tensors)} input(s)"
            )
        count = self._feature_input_count
        tensors[:count] = self._cast_features(tensors[:count])
        return dict(zip(self.input_names, tensors, strict=False))

    @disable_autograph
    def call(self, inputs: Any) -> tf.Tensor:
        return self._function(**self._convert_inputs(inputs), **self._get_options())

    def _call_without_variables(self, inputs: Any) -> tf.Tensor:
        """A tensor of the output's shape and dtype, in a graph that cannot read variables."""
        return self.call(inputs)

    def _trace_call(self, specs: Any) -> tf.Tensor:
        with tf.Graph().as_default():
            inputs = tf.nest.map_structure(
                lambda spec: tf.raw_ops.Placeholder(dtype=spec.dtype, shape=spec.shape), specs
            )
            return self._call_without_variables(inputs)

    def compute_output_spec(self, inputs: Any) -> Any:
        """The symbolic output under Keras 3. `tf_keras` traces `call` instead."""
        output = self._trace_call(inputs)
        is_ragged = any(getattr(x, "ragged", False) for x in tf.nest.flatten(inputs))
        return keras.KerasTensor(tuple(output.shape), output.dtype.name, ragged=is_ragged)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...] | tf.TensorShape:
        shapes = input_shape if is_list(to_json_value(input_shape[0])) else [input_shape]
        output_shape = self._trace_call(self._create_input_specs(shapes)).shape
        return output_shape if IS_LEGACY else tuple(output_shape)

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), **self._get_options()}
        return config if self._should_cast_features else {**config, "autocast": False}
