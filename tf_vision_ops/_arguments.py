"""Converts the public functions' arguments to tensors and op attributes.

Only types are checked here. Values and shapes are checked once, by the plugin.
"""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
import tensorflow as tf

from tf_vision_ops import _gpu
from tf_vision_ops._dtypes import get_accumulator_dtype
from tf_vision_ops._keras import check_not_symbolic

TensorLike = Any
Pair: TypeAlias = int | Sequence[int] | tf.TensorShape

_FLOAT_DTYPES = (tf.float32, tf.float16, tf.bfloat16, tf.float64)
_HALF_DTYPES = (tf.float16, tf.bfloat16)
_IMAGE_DTYPES = (*_FLOAT_DTYPES, tf.uint8, tf.bool)
_PYTHON_NUMBERS = frozenset({int, float, bool})


def is_list(value: Any) -> bool:
    """Whether `value` is a tuple or list, or Keras' or TensorFlow's wrapper of one."""
    if isinstance(value, (list, tuple)):  # Several times faster than the abstract class.
        return True
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def _has_only_python_numbers(values: Sequence[Any]) -> bool:
    """Whether the nested list `values` holds no tensor, array or other object."""
    types = set(map(type, values))
    if types == {list}:
        return _has_only_python_numbers(list(itertools.chain.from_iterable(values)))
    return types <= _PYTHON_NUMBERS


def _select_integer_dtype(values: Sequence[int]) -> tf.DType:
    return tf.int32 if max(map(abs, values), default=0) < 2**31 else tf.int64


class Arguments:
    """Converters whose errors name the function and the argument."""

    def __init__(self, function_name: str) -> None:
        self.function_name = function_name
        _gpu.warn_once_about_unusable_gpu()  # Every function starts here.

    def raise_type_error(self, name: str, expected: str, actual: Any) -> NoReturn:
        raise TypeError(f"{self.function_name}: `{name}` must be {expected}, got {actual}")

    def convert_tensor(self, name: str, value: TensorLike) -> tf.Tensor:
        """A tensor of the dtype that `value`, or each element of a list, already has."""
        if isinstance(value, tf.Tensor):
            return value
        dtypes = self._get_element_dtypes(name, value)
        if len(dtypes) > 1:
            self.raise_type_error(name, "of one type", " and ".join(sorted(x.name for x in dtypes)))
        return self._convert_to_tensor(name, value, next(iter(dtypes), None))

    def _get_element_dtypes(self, name: str, value: TensorLike) -> set[tf.DType]:
        """The dtypes of the tensors and arrays in a nested list. Python numbers have none.

        `tf.convert_to_tensor` casts such elements to its `dtype_hint`, so callers check them first.
        """
        if not is_list(value) or _has_only_python_numbers(value):
            return set()
        elements = tf.nest.flatten(value)
        distinct = {(type(x), x.dtype): x for x in elements if hasattr(x, "dtype")}
        return {self.convert_tensor(name, element).dtype for element in distinct.values()}

    def _convert_to_tensor(
        self, name: str, value: TensorLike, dtype_hint: tf.DType | None
    ) -> tf.Tensor:
        """`dtype_hint` is the dtype of a list, or of a Python number."""
        if isinstance(value, tf.Tensor):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype == object:  # As from a pandas table with columns of several types.
                value = value.tolist()
        elif isinstance(value, tf.RaggedTensor):
            self.raise_type_error(name, "a dense tensor", f"a RaggedTensor of shape {value.shape}")
        elif not is_list(value):
            check_not_symbolic(self.function_name, name, value)
        try:
            return tf.convert_to_tensor(
                value, dtype_hint=None if hasattr(value, "dtype") else dtype_hint
            )
        except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
            error_type = TypeError if isinstance(error, TypeError) else ValueError
            raise error_type(f"{self.function_name}: `{name}` is not a tensor: {error}") from None

    def convert_features(self, **values: TensorLike) -> dict[str, tf.Tensor]:
        """Floating-point tensors of one type."""
        tensors = {name: self.convert_tensor(name, value) for name, value in values.items()}
        for name, tensor in tensors.items():
            if tensor.dtype not in _FLOAT_DTYPES:
                self.raise_type_error(
                    name, "float16, bfloat16, float32 or float64", tensor.dtype.name
                )
        self._check_same_dtype(tensors)
        return tensors

    def convert_images(self, values: Mapping[str, TensorLike]) -> list[tf.Tensor]:
        """Floating-point, integer or bool tensors of one dtype, cast if the kernels lack it."""
        tensors = {name: self.convert_tensor(name, value) for name, value in values.items()}
        self._check_same_dtype(tensors)
        name, first = next(iter(tensors.items()))
        if first.dtype in _IMAGE_DTYPES:
            return list(tensors.values())
        if not first.dtype.is_integer:
            self.raise_type_error(name, "floating-point, integer or bool", first.dtype.name)
        return [tf.cast(tensor, tf.float32) for tensor in tensors.values()]

    def _check_same_dtype(self, tensors: Mapping[str, tf.Tensor]) -> None:
        (first_name, first), *others = tensors.items()
        for name, tensor in others:
            if tensor.dtype != first.dtype:
                self.raise_type_error(
                    name, f"{first.dtype.name} like `{first_name}`", tensor.dtype.name
                )

    def convert_coordinates(
        self, name: str, value: TensorLike, features: tf.Tensor, *, allow_half: bool = False
    ) -> tf.Tensor:
        """Boxes, coordinates or a flow, in the accumulator dtype of `features`."""
        dtype = get_accumulator_dtype(features.dtype)
        if isinstance(value, tf.Tensor) and value.dtype == dtype:
            return value
        for element_dtype in self._get_element_dtypes(name, value):
            self._check_coordinate_dtype(name, element_dtype, allow_half)
        tensor = self._convert_to_tensor(name, value, dtype)
        if tensor.dtype == dtype:
            return tensor
        self._check_coordinate_dtype(name, tensor.dtype, allow_half)
        return tf.cast(tensor, dtype)

    def _check_coordinate_dtype(self, name: str, dtype: tf.DType, allow_half: bool) -> None:
        if dtype in _HALF_DTYPES and not allow_half:
            raise TypeError(
                f"{self.function_name}: `{name}` must be float32 or float64, got {dtype.name}, "
                "which has already rounded the positions (bfloat16 turns 1001 into 1000). Under "
                "mixed precision, pass `autocast=False` to the enclosing layer or model and "
                f'`dtype="float32"` to the layers that compute `{name}`. If the rounding is '
                "harmless, cast to float32 yourself."
            )
        if not (dtype.is_floating or dtype.is_integer):
            self.raise_type_error(name, "real numbers", dtype.name)

    def convert_integers(self, name: str, value: TensorLike) -> tf.Tensor:
        """An int32 or int64 tensor."""
        if not isinstance(value, tf.Tensor):
            value = self._cast_whole_numbers(name, value)
            for dtype in self._get_element_dtypes(name, value):
                self._check_integer_dtype(name, dtype)
            value = self._convert_to_tensor(name, value, tf.int64)
        if value.dtype in (tf.int32, tf.int64):
            return value
        self._check_integer_dtype(name, value.dtype)
        return tf.cast(value, tf.int64)

    def _check_integer_dtype(self, name: str, dtype: tf.DType) -> None:
        if not dtype.is_integer:
            self.raise_type_error(name, "integers", dtype.name)

    def _cast_whole_numbers(self, name: str, value: Any) -> Any:
        """Casts a floating-point NumPy array to int64 as `tf.image` does, but never truncates."""
        if not (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
            return value
        is_whole = (value == np.floor(value)) & (abs(value) < np.float64(2**63))
        if not is_whole.all():
            self.raise_type_error(name, "integers", value[~is_whole][0])
        return value.astype(np.int64)

    def convert_to_list(self, name: str, value: Any) -> Any:
        """A `TensorShape` or NumPy array as Python numbers. Other values are returned unchanged."""
        if isinstance(value, tf.TensorShape):
            if value.rank is None:
                self.raise_type_error(name, "integers", "a TensorShape of unknown rank")
            return value.as_list()
        return value.tolist() if isinstance(value, np.ndarray) else value

    def convert_sizes(self, name: str, value: TensorLike) -> tf.Tensor:
        """Converts an integer or a short list of integers, any of which may be a tensor.

        The result is int32 unless an element needs or has int64. The kernels read it on the host,
        and on a GPU TensorFlow keeps only int32 tensors there: int64 would synchronize the stream.
        """
        tensor = self._stack_sizes(name, value)
        # Shape inference reads these as a shape, and would fail without naming the argument.
        static_value = None if tf.executing_eagerly() else tf.get_static_value(tensor)
        if static_value is not None and np.ndim(static_value) == 1 and (static_value < -1).any():
            raise ValueError(
                f"{self.function_name}: `{name}` must not be negative, got {static_value.min()}"
            )
        return tensor

    def _stack_sizes(self, name: str, value: TensorLike) -> tf.Tensor:
        if isinstance(value, (np.ndarray, tf.TensorShape)):
            value = self.convert_to_list(name, self._cast_whole_numbers(name, value))
        if not is_list(value):
            if hasattr(value, "dtype") and not isinstance(value, np.generic):
                return self.convert_integers(name, value)
            size = self.check_integer(name, value)
            return tf.constant(size, _select_integer_dtype([size]))
        if _has_only_python_numbers(value) or not any(map(tf.is_tensor, value)):
            sizes = [self.check_integer(name, item) for item in value]
            return tf.constant(sizes, _select_integer_dtype(sizes))
        items = [self._stack_sizes(name, item) for item in value]
        if any(item.dtype == tf.int64 for item in items):
            items = [tf.cast(item, tf.int64) for item in items]
        return tf.stack(items)

    def check_integer(self, name: str, value: Any) -> int:
        if type(value) is not int:
            value = tf.compat.dimension_value(self.convert_to_list(name, value))
            if not isinstance(value, int | np.integer) or isinstance(value, bool):
                self.raise_type_error(name, "an integer", repr(value))
        if abs(int(value)) >= 2**63:
            raise ValueError(f"{self.function_name}: `{name}` is out of range, got {value}")
        return int(value)

    def check_pair(self, name: str, value: Pair) -> list[int]:
        if type(value) is int:
            return [self.check_integer(name, value)] * 2
        value = self.convert_to_list(name, value)
        values: Any = value if is_list(value) else (value, value)
        if len(values) != 2:
            raise ValueError(
                f"{self.function_name}: `{name}` must be one integer or (along y, along x), "
                f"got {value}"
            )
        return [self.check_integer(name, item) for item in values]

    def check_bool(self, name: str, value: Any) -> bool:
        if not isinstance(value, (int, np.bool_, np.integer)) or value not in (0, 1):
            self.raise_type_error(name, "True or False", repr(value))
        return bool(value)

    def format_number(self, name: str, value: Any) -> str:
        """A real number as a string, since a float attribute would round it to float32."""
        if not isinstance(value, (float, int, numbers.Real)) or isinstance(value, bool):
            self.raise_type_error(name, "a number", repr(value))
        return repr(float(value))

    def check_string(self, name: str, value: Any) -> str:
        if isinstance(value, str):
            return value
        if not isinstance(value, bytes):
            self.raise_type_error(name, "a string", repr(value))
        return value.decode(errors="replace")
