"""Parses every shape and format of boxes, and reshapes the result to match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_vision_ops.portable._interpolation import (
    MAX_PIXEL,
    Position,
    clamp,
    is_non_finite,
    keep_where,
    split_position,
)
from tf_vision_ops.portable._layout import Size, compare_not_equal, get_sizes
from tf_vision_ops.portable._mode import Mode
from tf_vision_ops.portable._non_finite import set_nan, split_non_finite

# A scale's multiples of the inverse of this are applied in integer arithmetic.
_FIXED_POINT_ONE = 2**24
LENGTH_UNIT = 2.0**-16


class Side(NamedTuple):
    """The boxes along one axis of their maps. Every field is `[K, 1, 1]`.

    `low` and `high` are relative to the nearby int32 pixel `origin`, so that their rounding error
    follows the size of the boxes and not that of the map. The `rounded` ends are absolute, and
    rounded as the kernels round them to count samples.
    """

    origin: tf.Tensor
    low: tf.Tensor
    high: tf.Tensor
    rounded_low: tf.Tensor
    rounded_high: tf.Tensor


class Edge(NamedTuple):
    """Twice a coordinate, as int64 `integer_part` plus `fractional_part`, and as a rounded sum."""

    integer_part: tf.Tensor
    fractional_part: tf.Tensor
    rounded: tf.Tensor


def get_length(low: Edge, high: Edge) -> tf.Tensor:
    """The int64 length in steps of `LENGTH_UNIT`, from 0 to 2³¹ so that an area cannot overflow."""
    fractional_part = tf.stop_gradient(high.fractional_part - low.fractional_part) // (
        2 * LENGTH_UNIT
    )
    integer_part = (high.integer_part - low.integer_part) * round(0.5 / LENGTH_UNIT)
    return clamp(integer_part + tf.cast(fractional_part, tf.int64), 0, tf.constant(2**31, tf.int64))


def scale_side(low: Edge, high: Edge, scales: Sequence[float], level: tf.Tensor) -> Side:
    """Moves each box onto the map of its `level`, which is `[K, 1, 1]`."""
    dtype, half_scales = low.fractional_part.dtype, np.divide(scales, 2)
    multipliers = np.minimum(np.round(half_scales * _FIXED_POINT_ONE), 2**30)
    remainders = half_scales - multipliers / _FIXED_POINT_ONE
    scale, remainder = (tf.gather(tf.constant(x, dtype), level) for x in (half_scales, remainders))
    multiplier = tf.gather(multipliers.astype(np.int64), level)
    rounded_low, rounded_high = (tf.stop_gradient(edge.rounded) * scale for edge in (low, high))
    start = clamp(low.integer_part * multiplier, 0, MAX_PIXEL // 2 * _FIXED_POINT_ONE)
    # As a constant, neither this nor its inverse would survive quantization.
    divisor = tf.cast(tf.minimum(start, 0) + _FIXED_POINT_ONE, dtype)
    origin = tf.cast(tf.cast(start, dtype) // divisor, tf.int32)

    def get_offset(edge: Edge) -> tf.Tensor:
        fixed_point = edge.integer_part * multiplier - tf.cast(origin, tf.int64) * _FIXED_POINT_ONE
        fractional_part = edge.fractional_part * scale
        if remainders.any():
            fractional_part += tf.cast(edge.integer_part, dtype) * remainder
        return tf.cast(fixed_point, dtype) / divisor + fractional_part

    return Side(origin, get_offset(low), get_offset(high), rounded_low, rounded_high)


class Boxes:
    """`image` is the `[K, 1, 1]` batch indices. `per_image` is R for boxes known to be `[N, R, 4]`.

    A box that is not finite, or has no image in the batch, reads image 0 and gives NaN.
    """

    def __init__(
        self, boxes: tf.Tensor, box_indices: Sequence[tf.Tensor], batch: Size, mode: Mode
    ) -> None:
        rank = boxes.shape.rank
        self._axes = tf.shape(boxes)[:-1]
        self._boxes = boxes = _check_shape(boxes, bool(box_indices), batch, mode)
        # There may be no boxes, and LiteRT and ONNX mishandle empty tensors.
        self._padding_count = None
        if mode.exported and (rank is None or not boxes.shape[-2]):
            self._padding_count = tf.minimum(batch, 1)
        pixels, fractions = self._split = split_position(boxes)
        self._shape = shape = tf.shape(self._pad(pixels))
        pixels = self._to_rows(pixels)
        self.count = get_sizes(pixels, 2)[0]
        self.per_image = get_sizes(self._pad(boxes), 3)[1] if rank == 3 else None

        if box_indices:
            (index,) = box_indices
            index = mode.require_sizes(index, [self._axes[0]], "box_indices must match boxes")
            index = (
                index if self._padding_count is None else tf.pad(index, [[0, self._padding_count]])
            )
        else:
            per_image = tf.maximum(shape[-2], 1)
            has_rows = tf.equal(self.count, batch * per_image)
            row_index = keep_where(has_rows, tf.range(self.count) // per_image, -1)
            is_whole = ~tf.cast(self._to_rows(fractions)[:, 0], tf.bool)
            index = tf.where(
                tf.equal(shape[-1], 5), keep_where(is_whole, pixels[:, 0], -1), row_index
            )
        has_image = (index >= 0) & (index < tf.cast(batch, index.dtype))
        self.image = tf.reshape(
            tf.cast(keep_where(has_image, index, 0), tf.int32), [self.count, 1, 1]
        )
        is_invalid = ~has_image | is_non_finite(self._to_rows(boxes))[:, 0]
        self._is_invalid = tf.reshape(is_invalid, [self.count, 1, 1, 1])

    def _pad(self, tensor: tf.Tensor) -> tf.Tensor:
        if self._padding_count is None:
            return tensor
        rank = tensor.shape.rank or tf.rank(tensor)
        return tf.pad(tensor, tf.pad([[0, self._padding_count]], [[rank - 2, 1], [0, 0]]))

    def _to_rows(self, tensor: tf.Tensor) -> tf.Tensor:
        width = tensor.shape[-1] or tf.shape(tensor)[-1]
        return tf.reshape(self._pad(tensor), [-1, width])

    def _to_columns(self, tensor: tf.Tensor) -> list[tf.Tensor]:
        rows = self._to_rows(tensor)
        # LiteRT cannot split int64.
        return [tf.reshape(rows[:, i], [self.count, 1, 1]) for i in range(-4, 0)]

    def get_edges(self, box_format: str) -> list[tuple[Edge, Edge]]:
        """The finite low and high edges, along y and then along x."""

        def to_doubled_corners(boxes: tf.Tensor) -> list[tf.Tensor]:
            a, b, c, d = self._to_columns(boxes)
            if box_format == "center_xywh":
                return [2 * b - d, 2 * b + d, 2 * a - c, 2 * a + c]
            if box_format == "xywh":
                c, d = a + c, b + d
            return [2 * end for end in ((a, c, b, d) if box_format == "yxyx" else (b, d, a, c))]

        pixel, fraction = self._split
        finite_boxes, _ = split_non_finite(self._boxes)
        clamped_boxes = tf.where(
            abs(pixel) < MAX_PIXEL, finite_boxes, tf.cast(pixel, fraction.dtype)
        )
        parts = map(to_doubled_corners, (tf.cast(pixel, tf.int64), fraction, clamped_boxes))
        y1, y2, x1, x2 = map(Edge, *parts)
        return [(y1, y2), (x1, x2)]

    def split_columns(self, unit: float) -> list[Position]:
        """The four coordinates as multiples of `unit`, each `[K, 1, 1]`."""
        pixels, fractions = map(self._to_columns, split_position(self._boxes, unit))
        return list(map(Position, pixels, fractions))

    def create_output(self, pooled: tf.Tensor, dtype: tf.DType, data_format: str) -> tf.Tensor:
        """The operator's output from `[K, h, w, C]`."""
        pooled = set_nan(self._is_invalid, pooled)
        if data_format == "channels_first":
            pooled = tf.transpose(pooled, [0, 3, 1, 2])
        box_shape = get_sizes(pooled, 4)[1:]
        output = tf.reshape(pooled, tf.concat([self._shape[:-1], box_shape], 0))
        if self._padding_count is not None:
            shape = tf.concat([self._axes, box_shape], 0)
            output = tf.slice(output, tf.zeros_like(shape), shape)
        return tf.cast(output, dtype)


def _check_shape(boxes: tf.Tensor, has_indices: bool, batch: Size, mode: Mode) -> tf.Tensor:
    rank = boxes.shape.rank or tf.rank(boxes)
    length, width = (boxes.shape[axis] or tf.shape(boxes)[axis] for axis in (0, -1))
    # `box_indices` requires [K, 4] boxes.
    max_rank, max_width = (2, 4) if has_indices else (3, 7 - rank)
    violations = [rank < 2, rank > max_rank, width < 4, width > max_width]
    boxes = mode.require(boxes, violations, "boxes must be K_4 or K_5 or N_R_4")
    if boxes.shape.rank == 2:
        return boxes
    mismatch = compare_not_equal(length * (rank - 2), batch * (rank - 2))
    return mode.require(boxes, [mismatch], "boxes must have the batch of features")
