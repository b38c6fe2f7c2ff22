"""Splits `(x, y)` or `(x, y, z)` coordinates into positions, one for each axis."""

from collections.abc import Callable

import tensorflow as tf

from tf_vision_ops._dtypes import get_accumulator_dtype
from tf_vision_ops.portable._interpolation import Position, is_non_finite, split_position
from tf_vision_ops.portable._layout import get_sizes, to_channels_last
from tf_vision_ops.portable._mode import Mode


def split_points(
    points: tf.Tensor, reshape_points: Callable[[tf.Tensor], tf.Tensor], axis_count: int
) -> list[Position]:
    """The x, y and perhaps z of each point.

    `reshape_points` reshapes a tensor like `points` to end in `axis_count` coordinates. It is
    applied after the split, because LiteRT quantizes even the input of a reshape.
    """
    points = tf.cast(points, get_accumulator_dtype(points.dtype))
    parts = (tf.unstack(reshape_points(x), axis_count, -1) for x in split_position(points))
    return list(map(Position, *parts))


def split_point_field(
    field: tf.Tensor, image: tf.Tensor, data_format: str, mode: Mode, message: str, rank: int = 4
) -> tuple[list[Position], tf.Tensor]:
    """`split_points` for a point at each pixel of `image`.

    It also returns whether each point is not finite, on a last axis of size 1.
    """
    shape = [*get_sizes(image, rank)[:-1], rank - 2]

    def reshape_points(tensor: tf.Tensor) -> tf.Tensor:
        tensor = mode.require_sizes(to_channels_last(tensor, data_format, rank), shape, message)
        return tf.reshape(tensor, shape)

    return split_points(field, reshape_points, rank - 2), is_non_finite(reshape_points(field))
