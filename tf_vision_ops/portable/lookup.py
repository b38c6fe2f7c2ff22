"""The correlation lookup from gathers and matrix products."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tf_vision_ops.portable._interpolation import MAX_PIXEL, Position, clamp, keep_where
from tf_vision_ops.portable._layout import (
    create_range,
    from_compute_format,
    get_sizes,
    prevent_folding,
    to_compute_format,
)
from tf_vision_ops.portable._mode import DIFFERENTIATION, Mode
from tf_vision_ops.portable._non_finite import set_nan, split_non_finite_pixels
from tf_vision_ops.portable._points import split_point_field


def _compute_dot_products(a: tf.Tensor, b: tf.Tensor, indices: tf.Tensor, mode: Mode) -> tf.Tensor:
    """Each pixel of `a` times the pixels of `b` at its `indices`, `[N, H * W, window]`."""
    batch, height, width, channels = get_sizes(a, 4)
    a_pixel_count, window_area = height * width, indices.shape[2]
    b_pixel_count = get_sizes(b, 4)[1] * get_sizes(b, 4)[2]

    def compute_from_all_pairs() -> tf.Tensor:
        row_starts = prevent_folding(create_range(batch * height, tf.int64, [-1, 1]), a)
        rows = row_starts * tf.cast(width, tf.int64) + create_range(width, tf.int64, [-1])
        rows = tf.reshape(rows, [batch, a_pixel_count, 1])
        columns = tf.transpose(tf.reshape(b, [batch, b_pixel_count, channels]), [0, 2, 1])
        volume = mode.matmul(tf.reshape(a, [batch, a_pixel_count, channels]), columns)
        index = rows * tf.cast(b_pixel_count, tf.int64) + tf.cast(indices, tf.int64)
        return tf.gather(tf.reshape(volume, [-1]), index)

    def compute_from_windows() -> tf.Tensor:
        windows = _gather_pixels(b, indices)
        dot_products = mode.matmul(windows, tf.reshape(a, [batch, a_pixel_count, channels, 1]))
        return tf.reshape(dot_products, [batch, a_pixel_count, window_area])

    # All pairs only where they take less memory than the windows, so it stays linear in H * W.
    use_all_pairs = 2 * b_pixel_count <= window_area * channels
    if not tf.is_tensor(use_all_pairs):
        return compute_from_all_pairs() if use_all_pairs else compute_from_windows()
    return tf.cond(use_all_pairs, compute_from_all_pairs, compute_from_windows, name="dots")


def _gather_pixels(image: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`[N, P, window, C]` for `indices`, `[N, P, window]`, into each flattened image."""
    batch, height, width, channels = get_sizes(image, 4)
    starts = create_range(batch, tf.int32, [-1, 1, 1]) * (height * width)
    return tf.gather(tf.reshape(image, [batch * height * width, channels]), starts + indices)


def _halve_position(position: Position) -> Position:
    shifted = position.pixel + MAX_PIXEL  # ONNX rounds negative quotients up.
    half = shifted // 2
    parity = tf.cast(shifted - 2 * half, position.fraction.dtype)
    return Position(half - MAX_PIXEL // 2, (position.fraction + parity) / 2)


def _look_up_level(
    read_values: Callable[[tf.Tensor], tf.Tensor],
    level: tf.Tensor,
    x: Position,
    y: Position,
    radii: tuple[int, int],
    mode: Mode,
) -> tf.Tensor:
    """Interpolates, as `[N, P, outputs]`, what `read_values` gives for a window of whole pixels."""
    _, height, width, _ = get_sizes(level, 4)
    batch, point_count, _, _ = get_sizes(x.pixel, 4)
    window_width, window_height = (2 * radius + 2 for radius in radii)
    column = x.pixel + (create_range(window_width, tf.int32, [-1, 1]) - radii[0])
    row = y.pixel + (create_range(window_height, tf.int32, [1, -1]) - radii[1])
    read_x, read_y = clamp(column, 0, width - 1), clamp(row, 0, height - 1)
    values = read_values(
        tf.reshape(read_y * width + read_x, [batch, point_count, window_width * window_height])
    )
    is_inside = tf.equal(read_x, column) & tf.equal(read_y, row)
    values = keep_where(
        is_inside, tf.reshape(values, [batch, point_count, window_width, window_height]), 0
    )
    multiply = mode.multiply
    values = multiply(values[:, :, :-1], 1 - x.fraction) + multiply(values[:, :, 1:], x.fraction)
    values = multiply(values[..., :-1], 1 - y.fraction) + multiply(values[..., 1:], y.fraction)
    return tf.reshape(values, [batch, point_count, (window_width - 1) * (window_height - 1)])


def correlation_lookup(
    a: tf.Tensor,
    b: tf.Tensor,
    coords: tf.Tensor,
    radius: int,
    levels: int,
    stereo: bool,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    dtype = a.dtype
    a, b = to_compute_format(a, data_format), to_compute_format(b, data_format)
    batch, height, width, channels = get_sizes(a, 4)
    b = mode.require_sizes(b, [batch, None, None, channels], "b must have the batch of a")
    radii, pool_size = ((radius, 0), (1, 2)) if stereo else ((radius, radius), (2, 2))
    is_too_small = [
        size < k ** (levels - 1) for size, k in zip(get_sizes(b, 4)[1:3], pool_size, strict=True)
    ]
    b = mode.require(b, is_too_small, "levels must leave pixels in the last level of b")
    position, is_invalid = split_point_field(
        coords, a, data_format, mode, "coords must have the size of a"
    )
    position = tf.nest.map_structure(
        lambda t: tf.reshape(t, [batch, height * width, 1, 1]), position
    )

    def look_up(
        level: tf.Tensor, read_values: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        (x, y), outputs = position, []
        for i in range(levels):
            if i > 0:
                level = tf.nn.avg_pool2d(level, pool_size, pool_size, "VALID")
                x, y = _halve_position(x), y if stereo else _halve_position(y)
            outputs.append(
                _look_up_level(functools.partial(read_values, level), level, x, y, radii, mode)
            )
        output = tf.stack(outputs, 2)
        return tf.reshape(output, [batch, height, width, levels * output.shape[3]])

    if mode.exported:
        (a, a_flags), (b, b_flags) = split_non_finite_pixels(a), split_non_finite_pixels(b)
        is_invalid |= tf.cast(a_flags, tf.bool) | tf.cast(look_up(b_flags, _gather_pixels), tf.bool)
    volume = look_up(b, lambda level, indices: _compute_dot_products(a, level, indices, mode))
    volume = set_nan(is_invalid, volume / tf.sqrt(tf.cast(channels, a.dtype)))
    return from_compute_format(volume, 4, dtype, data_format)
