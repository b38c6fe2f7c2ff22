"""Shape helpers, and conversion to and from `channels_last`, in which the stock forms compute."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_vision_ops._dtypes import get_accumulator_dtype

# A Python integer where it is known, and otherwise a tensor.
Size = Any


def to_channels_last(image: tf.Tensor, data_format: str, rank: int = 4) -> tf.Tensor:
    if data_format == "channels_last":
        return image
    return tf.transpose(image, [0, *range(2, rank), 1])


def to_compute_format(image: tf.Tensor, data_format: str, rank: int = 4) -> tf.Tensor:
    """An image as `[N, H, W, C]`, or a volume likewise, in its accumulator type."""
    return to_channels_last(tf.cast(image, get_accumulator_dtype(image.dtype)), data_format, rank)


def from_compute_format(
    output: tf.Tensor, rank: int, dtype: tf.DType, data_format: str
) -> tf.Tensor:
    """A `channels_last` result in the caller's type and layout."""
    if data_format == "channels_first":
        output = tf.transpose(output, [0, rank - 1, *range(1, rank - 1)])
    return tf.cast(output, dtype)


def get_sizes(tensor: tf.Tensor, rank: int) -> list[Size]:
    static = tensor.shape.with_rank(rank).as_list()
    return [tf.shape(tensor)[i] if size is None else size for i, size in enumerate(static)]


def create_range(size: Size, dtype: tf.DType, shape: Sequence[int]) -> tf.Tensor:
    """0, 1, ..., size - 1, along the axis where `shape` has -1."""
    return tf.reshape(tf.cast(tf.range(size), dtype), shape)


def prevent_folding(indices: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    """Adds a zero that depends on `image`, so converters cannot fold `indices` into constants."""
    is_nonzero = tf.reduce_any(tf.cast(image[:1, :1, :1, :1], tf.bool))
    return indices + tf.minimum(tf.cast(is_nonzero, indices.dtype), 0)


def compare_not_equal(a: Size, b: Size) -> Size:
    """`a != b`, which for a tensor compares identities in TensorFlow 1's graph mode."""
    return tf.not_equal(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else a != b
