"""Linear interpolation in stock ops, with the kernels' one-sided derivatives on pixels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_vision_ops.portable._layout import Size, get_sizes
from tf_vision_ops.portable._mode import Mode
from tf_vision_ops.portable._non_finite import split_non_finite

# Outside any image, and a sum of three such pixels fits int32.
MAX_PIXEL = 2**29


def keep_where(condition: tf.Tensor, values: tf.Tensor, fill_value: float) -> tf.Tensor:
    return tf.where(condition, values, tf.constant(fill_value, values.dtype))


def clamp(pixel: tf.Tensor, low: Any, high: Any) -> tf.Tensor:
    # With `minimum` and `maximum`, LiteRT's converter fails at size 7: it fuses an integer Relu6.
    low, high = tf.cast(low, pixel.dtype), tf.cast(high, pixel.dtype)
    return tf.where(pixel < low, low, tf.where(pixel > high, high, pixel))


def get_sign(values: tf.Tensor) -> tf.Tensor:
    """-1, 0 or 1 as int32. LiteRT's int8 comparisons are wrong for tensors of a wide range."""
    return tf.cast(tf.sign(values), tf.int32)


def safe_divide(dividend: tf.Tensor, divisor: tf.Tensor) -> tf.Tensor:
    """For a divisor that int8 quantization may round to 0, which LiteRT treats as an error."""
    return dividend / keep_where(tf.cast(divisor, tf.bool), divisor, 1)


def is_non_finite(positions: tf.Tensor) -> tf.Tensor:
    """Whether any element along the last axis is NaN or infinite. That axis stays, with size 1."""
    return tf.reduce_any(split_non_finite(positions)[1], -1, keepdims=True)


class Position(NamedTuple):
    """An int32 pixel plus a fraction from 0 to 1, which carries the gradient."""

    pixel: tf.Tensor
    fraction: tf.Tensor

    def snap_to_pixel(self, tolerance: tf.Tensor) -> "Position":
        """Moves positions within `tolerance` of a pixel onto it, and keeps their gradient."""
        rounds_up = 1 - self.fraction <= tolerance
        error = keep_where(rounds_up | (self.fraction <= tolerance), self.fraction, 0)
        pixel = self.pixel + tf.cast(rounds_up, tf.int32)
        return Position(pixel, self.fraction - tf.stop_gradient(error))

    def clamp_to(self, size: Size) -> "Position":
        """The derivative is 0 below 0, and from the last pixel on."""
        is_interior = (self.pixel >= 0) & (self.pixel < size - 1)
        return Position(clamp(self.pixel, 0, size - 1), keep_where(is_interior, self.fraction, 0))


def split_position(position: tf.Tensor, unit: float = 1) -> Position:
    """Splits `position` into multiples of `unit`, which is a power of 2, and a remainder.

    Huge and non-finite values land on `MAX_PIXEL` or its negative. LiteRT quantizes neither
    `FloorDiv` nor `FloorMod`, so the pixel is as exact as `position` is.
    """
    constant = tf.stop_gradient(position)
    is_huge = tf.cast(abs(constant) // (MAX_PIXEL * unit), tf.bool)
    far_pixel = tf.where(get_sign(constant) < 0, -MAX_PIXEL, MAX_PIXEL)
    pixel = tf.cast(tf.floor(constant) if unit == 1 else constant // unit, tf.int32)
    fraction, _ = split_non_finite(position % unit)
    return Position(tf.where(is_huge, far_pixel, pixel), fraction)


class Tap(NamedTuple):
    """Integer pixels along one axis, and their weights."""

    pixel: tf.Tensor
    weight: tf.Tensor

    def clamp_to(self, size: Size) -> "Tap":
        """Moves pixels outside the axis inside, with weight 0."""
        clamped_pixel = clamp(self.pixel, 0, size - 1)
        return Tap(clamped_pixel, keep_where(tf.equal(clamped_pixel, self.pixel), self.weight, 0))


def get_taps(position: Position, method: str = "bilinear") -> list[Tap]:
    pixel, fraction = position
    if method == "nearest":
        return [Tap(pixel + tf.cast(fraction >= 0.5, tf.int32), tf.ones([], fraction.dtype))]
    return [Tap(pixel, 1 - fraction), Tap(pixel + 1, fraction)]


class ImageIndex(NamedTuple):
    """Where images begin in the table of all pixels, and their sizes."""

    start: tf.Tensor
    height: Size
    width: Size


def flatten_pixels(maps: Sequence[tf.Tensor]) -> tf.Tensor:
    """The table of all pixels, with one row each."""
    shapes = [get_sizes(x, 4) for x in maps]
    rows = [tf.reshape(x, [n * h * w, c]) for x, (n, h, w, c) in zip(maps, shapes, strict=True)]
    return tf.concat(rows, 0)


def interpolate_pixels(
    maps: Sequence[tf.Tensor],
    index: ImageIndex,
    rows: Sequence[Tap],
    columns: Sequence[Tap],
    mode: Mode,
) -> tf.Tensor:
    """The weighted sum of the pixels where rows and columns cross, with 0 outside.

    `index` and the taps broadcast together, and the result has channels after their axes.
    """
    table = flatten_pixels(maps)

    def sum_taps(taps: Sequence[Tap], size: Size, read_pixels: Any) -> tf.Tensor:
        clamped_taps = [tap.clamp_to(size) for tap in taps]
        terms = [
            mode.multiply(read_pixels(pixel), tf.expand_dims(w, -1)) for pixel, w in clamped_taps
        ]
        return sum(terms[1:], terms[0])

    def read_row(y: tf.Tensor) -> tf.Tensor:
        row_start = y * index.width + index.start
        return sum_taps(columns, index.width, lambda x: tf.gather(table, row_start + x))

    return sum_taps(rows, index.height, read_row)
