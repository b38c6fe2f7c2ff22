"""The sampling operators' taps along one axis, as in cc/kernels/sampling/axis_rule.h."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_vision_ops.portable._interpolation import (
    MAX_PIXEL,
    Position,
    Tap,
    clamp,
    get_taps,
    keep_where,
)
from tf_vision_ops.portable._layout import Size


def _compute_cubic_weights(fraction: tf.Tensor, a: float = -0.75) -> list[tf.Tensor]:
    t, u = fraction, 1 - fraction
    near_weights = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, u)]
    return [a * t * u * u, *near_weights, a * u * t * t]


@dataclasses.dataclass(frozen=True)
class AxisRule:
    """Turns positions in pixels into taps. Those that are still outside the axis count as 0.

    Attributes:
        method: The operator's option.
        padding: The operator's option.
        is_grid: Whether ties and the first pixel follow `grid_sample`'s conventions.
        edge: 1 if the mirrors are half a pixel outside the outermost pixels, and otherwise 0.
    """

    method: str
    padding: str
    is_grid: bool = False
    edge: int = 0

    def compute_taps(self, position: Position, size: Size) -> list[Tap]:
        if self.method == "bicubic":
            return [
                Tap(self._pad_pixel(position.pixel + k, size), weight)
                for k, weight in enumerate(_compute_cubic_weights(position.fraction), -1)
            ]
        if self.padding == "reflection":
            position = self._mirror(position, size)
        if self.padding != "zeros":
            position = position.clamp_to(size)
        if not self.is_grid:
            return get_taps(position, self.method)
        pixel, fraction = position
        if self.method == "nearest":
            is_odd = tf.cast((pixel + 2 * MAX_PIXEL) % 2, tf.bool)
            rounds_up = (fraction > 0.5) | ((fraction >= 0.5) & is_odd)
            return [Tap(pixel + tf.cast(rounds_up, tf.int32), tf.ones([], fraction.dtype))]
        if self.padding != "zeros":  # The derivative is 0 on the first pixel.
            fraction = keep_where((pixel > 0) | tf.cast(fraction, tf.bool), fraction, 0)
        return get_taps(Position(pixel, fraction))

    def _fold_pixel(self, pixel: tf.Tensor, size: Size) -> tuple[tf.Tensor, Any]:
        """Returns the pixel's index in the first period or its mirror image, and which it is."""
        span = clamp(tf.convert_to_tensor(size - 1 + self.edge), 1, MAX_PIXEL)
        period = 2 * span
        shifted = pixel + period * (MAX_PIXEL // period + 2)  # ONNX rounds negative quotients up.
        pixel = shifted - period * (shifted // period)
        is_mirrored = pixel >= span
        return tf.where(is_mirrored, period - self.edge - pixel, pixel), is_mirrored

    def _pad_pixel(self, pixel: tf.Tensor, size: Size) -> tf.Tensor:
        if self.padding == "reflection":
            pixel, _ = self._fold_pixel(pixel, size)
        return pixel if self.padding == "zeros" else clamp(pixel, 0, size - 1)

    def _mirror(self, position: Position, size: Size) -> Position:
        pixel, is_mirrored = self._fold_pixel(position.pixel, size)
        fraction = position.fraction
        borrows = is_mirrored & tf.cast(fraction, tf.bool)
        signed_fraction = tf.where(is_mirrored, -fraction, fraction)
        return Position(
            pixel - tf.cast(borrows, tf.int32), signed_fraction + tf.cast(borrows, fraction.dtype)
        )
