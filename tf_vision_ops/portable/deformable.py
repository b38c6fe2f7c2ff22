"""The deformable operators from gathers. Unlike the kernels, these store every sample."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_vision_ops._dtypes import get_accumulator_dtype
from tf_vision_ops.portable._interpolation import (
    ImageIndex,
    Position,
    Tap,
    clamp,
    get_taps,
    interpolate_pixels,
    is_non_finite,
    keep_where,
    split_position,
)
from tf_vision_ops.portable._layout import (
    Size,
    compare_not_equal,
    create_range,
    get_sizes,
    to_channels_last,
    to_compute_format,
)
from tf_vision_ops.portable._mode import DIFFERENTIATION, Mode
from tf_vision_ops.portable._non_finite import set_nan, split_non_finite


def _sample_heads(
    value: tf.Tensor, index: ImageIndex, rows: Sequence[Tap], columns: Sequence[Tap], mode: Mode
) -> tf.Tensor:
    """Samples `[N, S, M, D]` with taps `[N, Q, M * P]`, and returns `[N, Q, M * P, D]`.

    `index` locates the map of each of the `M * P` points within one image of `[N, M, S, D]`.
    """
    batch, pixel_count, head_count, _ = get_sizes(value, 4)
    image_start = create_range(batch, tf.int32, [-1, 1, 1]) * (head_count * pixel_count)
    index = index._replace(start=image_start + index.start)
    return mode.apply_weights(
        lambda maps: interpolate_pixels(maps, index, rows, columns, mode),
        [tf.transpose(value, [0, 2, 1, 3])],
    )


def _scale_samples(samples: tf.Tensor, weights: tf.Tensor, mode: Mode) -> tf.Tensor:
    """`samples * weights`, where a weight of 0 hides a sample that is not finite."""
    if not mode.exported:
        return mode.multiply(samples, weights)
    finite_samples, is_hidden = split_non_finite(samples)
    return set_nan(is_hidden & tf.cast(weights, tf.bool), finite_samples * weights)


def deformable_attention(
    value: tf.Tensor,
    locations: tf.Tensor,
    weights: tf.Tensor,
    spatial_shapes: tf.Tensor,
    points_per_level: Sequence[int],
    method: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    dtype = value.dtype
    value = tf.cast(value, get_accumulator_dtype(dtype))
    batch, pixel_count, head_count, channels = get_sizes(value, 4)
    heights, widths = tf.unstack(tf.cast(spatial_shapes, tf.int32), 2, 1)
    level_count, _ = get_sizes(spatial_shapes, 2)
    areas = heights * widths
    violations = [
        compare_not_equal(tf.reduce_sum(areas), pixel_count),
        compare_not_equal(level_count, len(points_per_level)) if points_per_level else False,
    ]
    if (sizes := tf.get_static_value(spatial_shapes)) is not None:
        violations[0] = compare_not_equal(int(sizes.prod(1).sum()), pixel_count)
    value = mode.require(value, violations, "spatial_shapes must match value and the points")
    value = tf.reshape(value, [batch, pixel_count, head_count, channels])

    if points_per_level:
        query_count, point_axes = get_sizes(weights, 4)[1], [sum(points_per_level)]
        levels = tf.constant(np.repeat(range(len(points_per_level)), points_per_level), tf.int32)
    else:
        _, query_count, _, _, level_point_count = get_sizes(weights, 5)
        point_axes = [level_count, level_point_count]
        levels = create_range(level_count, tf.int32, [-1, 1])
        levels = tf.reshape(tf.tile(levels, [1, level_point_count]), [-1])
    point_count = math.prod(point_axes)
    shape = [batch, query_count, head_count, *point_axes]
    weights = mode.require_sizes(weights, shape, "weights must match value and spatial_shapes")
    locations = mode.require_sizes(locations, [*shape, 2], "locations must match weights")
    shape = [batch, query_count, head_count * point_count]
    locations, weights = tf.reshape(locations, [*shape, 2]), tf.reshape(weights, [*shape, 1])

    head_start = create_range(head_count, tf.int32, [-1, 1]) * pixel_count
    start = head_start + tf.gather(tf.cumsum(areas) - areas, levels)
    height, width = (tf.tile(tf.gather(x, levels), [head_count]) for x in (heights, widths))

    def get_axis_taps(coordinates: tf.Tensor, size: tf.Tensor) -> list[Tap]:
        positions = coordinates * tf.cast(size, coordinates.dtype)
        if method == "bilinear":
            return get_taps(split_position(positions - 0.5))
        ((pixel, weight),) = get_taps(split_position(positions), "nearest")
        return [Tap(clamp(pixel, 0, size - 1), weight)]

    x, y = tf.unstack(locations, 2, 3)
    index = ImageIndex(tf.reshape(start, [-1]), height, width)
    samples = _sample_heads(value, index, get_axis_taps(y, height), get_axis_taps(x, width), mode)
    samples = set_nan(is_non_finite(locations), _scale_samples(samples, weights, mode))
    samples = tf.reshape(samples, [batch * query_count * head_count, point_count, channels])
    output = tf.reshape(tf.reduce_sum(samples, 1), [batch, query_count, head_count * channels])
    return tf.cast(output, dtype)


def _get_window(
    size: Size, kernel_size: Size, stride: int, padding: int | None, dilation: int
) -> tuple[Size, Size]:
    """The output's size along one axis, and the padding before it. None means "same"."""
    extent = (kernel_size - 1) * dilation + 1
    if padding is not None:
        return (size + 2 * padding + stride - extent) // stride, padding
    output_size = (size + stride - 1) // stride
    total = (output_size - 1) * stride + extent - size
    return output_size, (total + abs(total)) // 4


def deform_columns(
    image: tf.Tensor,
    offsets: tf.Tensor,
    mask: Sequence[tf.Tensor],
    kernel: tf.Tensor,
    strides: Sequence[int],
    padding: Sequence[int],
    same_padding: bool,
    dilation_rate: Sequence[int],
    marks_non_finite: bool,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
    **ignored_inputs: Any,
) -> tf.Tensor:
    dtype = image.dtype
    image = to_compute_format(image, data_format)
    batch, *size, channels = get_sizes(image, 4)
    *kernel_size, group_size, _ = get_sizes(kernel, 4)
    paddings = [None, None] if same_padding else padding
    (height, top), (width, left) = map(
        _get_window, size, kernel_size, strides, paddings, dilation_rate
    )
    tap_count = math.prod(kernel_size)
    point_count = get_sizes(offsets, 4)[1 if data_format == "channels_first" else 3] // 2
    head_count = point_count // tap_count
    head_channels = channels // head_count

    def reshape_field(field: tf.Tensor, count: int, name: str) -> tf.Tensor:
        """From `[N, h, w, G * K * count]` in `data_format` to `[N, h * w, G * K, count]`."""
        expected = [batch, height, width, head_count * tap_count * count]
        message = f"{name} must match image and kernel"
        field = mode.require_sizes(to_channels_last(field, data_format), expected, message)
        return tf.reshape(field, [batch, height * width, point_count, count])

    def get_origins(axis: int, output_size: Size, taps: tf.Tensor, start: Size) -> tf.Tensor:
        outputs = create_range(output_size, tf.int32, [-1, 1, 1][: 3 - axis])
        return outputs * strides[axis] + (taps * dilation_rate[axis] - start)

    # The split comes first, because LiteRT quantizes even the input of a reshape.
    pixels, fractions = (
        tf.unstack(reshape_field(x, 2, "offsets"), 2, 3) for x in split_position(offsets)
    )
    points = tf.range(point_count)
    origins = [
        get_origins(0, height, points % tap_count // kernel_size[1], top),
        get_origins(1, width, points % kernel_size[1], left),
    ]
    rows, columns = (
        get_taps(
            Position(
                tf.reshape(
                    tf.reshape(pixel, [batch, height, width, point_count]) + origin,
                    [batch, height * width, point_count],
                ),
                fraction,
            )
        )
        for pixel, fraction, origin in zip(pixels, fractions, origins, strict=True)
    )
    pixel_count = math.prod(size)
    value = tf.reshape(image, [batch, pixel_count, head_count, head_channels])
    index = ImageIndex(points // tap_count * pixel_count, *size)
    samples = _sample_heads(value, index, rows, columns, mode)
    for weights in mask:
        samples = _scale_samples(samples, reshape_field(weights, 1, "mask"), mode)
    is_invalid = is_non_finite(reshape_field(offsets, 2, "offsets"))
    samples = (
        set_nan(is_invalid, samples) if marks_non_finite else keep_where(~is_invalid, samples, 0)
    )

    query_count, groups = batch * height * width, channels // group_size
    samples = tf.reshape(samples, [query_count, head_count, tap_count, head_channels])
    samples = tf.transpose(samples, [0, 2, 1, 3])
    samples = tf.reshape(samples, [query_count * tap_count, groups, group_size])
    samples = tf.transpose(samples, [1, 0, 2])
    return tf.cast(
        tf.reshape(samples, [groups, batch, height, width, tap_count * group_size]), dtype
    )
