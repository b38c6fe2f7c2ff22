"""Sampling operators from gathers, and `splat` from segment sums."""

import itertools
import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_vision_ops.portable._axis_rule import AxisRule
from tf_vision_ops.portable._interpolation import (
    ImageIndex,
    Position,
    Tap,
    get_taps,
    interpolate_pixels,
    is_non_finite,
    keep_where,
    safe_divide,
)
from tf_vision_ops.portable._layout import (
    Size,
    compare_not_equal,
    create_range,
    from_compute_format,
    get_sizes,
    to_compute_format,
)
from tf_vision_ops.portable._mode import DIFFERENTIATION, Mode
from tf_vision_ops.portable._non_finite import set_nan, split_non_finite
from tf_vision_ops.portable._points import split_point_field, split_points


def _sample(
    image: tf.Tensor, positions: Sequence[Position], rule: AxisRule, mode: Mode
) -> tf.Tensor:
    """`[N, P, Q, C]` at positions `[N, P, Q]` along x, y and perhaps z."""
    batch, *sizes, channels = get_sizes(image, len(positions) + 2)
    columns, rows, *other_axes = map(rule.compute_taps, positions, sizes[::-1])
    *_, height, width = sizes
    starts = create_range(batch, tf.int32, [-1, 1, 1]) * math.prod(sizes)

    def interpolate(maps: Sequence[tf.Tensor]) -> tf.Tensor:
        def read_slice(start: tf.Tensor) -> tf.Tensor:
            return interpolate_pixels(maps, ImageIndex(start, height, width), rows, columns, mode)

        if not other_axes:
            return read_slice(starts)
        terms = [
            mode.multiply(read_slice(starts + z * (height * width)), tf.expand_dims(weight, -1))
            for z, weight in (tap.clamp_to(sizes[0]) for tap in other_axes[0])
        ]
        return sum(terms[1:], terms[0])

    if other_axes:
        image = tf.reshape(image, [batch, sizes[0] * height, width, channels])
    return mode.apply_weights(interpolate, [image])


def _sample_points(
    image: tf.Tensor,
    points: tf.Tensor,
    name: str,
    convert_to_pixels: Callable[[tf.Tensor, Sequence[Size]], tf.Tensor],
    rule: AxisRule,
    data_format: str,
    mode: Mode,
) -> tf.Tensor:
    """Samples at the absolute positions `points`, which is the input `name`."""
    last_size = points.shape[-1] if points.shape.rank else None
    axis_count = image.shape.rank - 2 if image.shape.rank else last_size or 2
    image = to_compute_format(image, data_format, axis_count + 2)
    batch, *sizes, channels = get_sizes(image, axis_count + 2)
    points_batch, width = (points.shape[axis] or tf.shape(points)[axis] for axis in (0, -1))
    violations = [compare_not_equal(points_batch, batch), compare_not_equal(width, axis_count)]
    message = f"{name} must have the batch of image and end in {axis_count}"
    image = mode.require(image, violations, message)
    point_axes = tf.shape(points)[1:-1]

    def reshape_points(tensor: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tensor, [batch, 1, tf.reduce_prod(point_axes), axis_count])

    positions = split_points(convert_to_pixels(points, sizes[::-1]), reshape_points, axis_count)
    samples = set_nan(is_non_finite(reshape_points(points)), _sample(image, positions, rule, mode))
    output_shape = [[batch], point_axes, [channels]]
    if data_format == "channels_first":
        samples = tf.transpose(samples, [0, 3, 1, 2])
        output_shape = [[batch], [channels], point_axes]
    return tf.reshape(samples, tf.concat(output_shape, 0))


def resample(
    image: tf.Tensor,
    coords: tf.Tensor,
    Toutput: tf.DType,
    method: str,
    padding: str,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    rule = AxisRule(method, padding)
    samples = _sample_points(image, coords, "coords", lambda x, _: x, rule, data_format, mode)
    return tf.cast(samples, Toutput)


def grid_sample(
    image: tf.Tensor,
    grid: tf.Tensor,
    Toutput: tf.DType,
    method: str,
    padding: str,
    align_corners: bool,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    rule = AxisRule(method, padding, is_grid=True, edge=0 if align_corners else 1)

    def convert_to_pixels(points: tf.Tensor, sizes: Sequence[Size]) -> tf.Tensor:
        return points * (tf.cast(tf.stack(sizes) - 1 + rule.edge, points.dtype) / 2) - rule.edge / 2

    # This way two ops read `grid + 1`. LiteRT would compute a sole reader in place, and then
    # calibrate that tensor with the range of the product.
    samples = _sample_points(image, grid + 1, "grid", convert_to_pixels, rule, data_format, mode)
    return tf.cast(samples, Toutput)


def _locate_flow(
    flow: tf.Tensor, image: tf.Tensor, rank: int, data_format: str, mode: Mode
) -> tuple[list[Position], tf.Tensor]:
    """`split_point_field`, with each pixel's own position added."""
    offsets, is_invalid = split_point_field(
        flow, image, data_format, mode, "flow must have the size of image", rank
    )
    sizes = get_sizes(image, rank)[-2:0:-1]
    return [
        Position(pixel + create_range(size, tf.int32, [-1, *[1] * axis]), fraction)
        for axis, ((pixel, fraction), size) in enumerate(zip(offsets, sizes, strict=True))
    ], is_invalid


def warp(
    image: tf.Tensor,
    flow: tf.Tensor,
    Toutput: tf.DType,
    method: str,
    padding: str,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    rank = image.shape.rank or flow.shape.rank or 4
    image = to_compute_format(image, data_format, rank)
    positions, is_invalid = _locate_flow(flow, image, rank, data_format, mode)
    rule = AxisRule(method, padding)
    if rank == 4:
        samples = _sample(image, positions, rule, mode)
    else:
        batch, depth, height, width, _ = shape = get_sizes(image, rank)
        positions = tf.nest.map_structure(
            lambda x: tf.reshape(x, [batch, depth * height, width]), positions
        )
        samples = tf.reshape(_sample(image, positions, rule, mode), shape)
    return from_compute_format(set_nan(is_invalid, samples), rank, Toutput, data_format)


def _get_scatter_taps(
    position: Position, origin: tf.Tensor, size: Size
) -> list[tuple[Tap, tf.Tensor]]:
    """Each tap, and whether it is inside the axis. Those outside move to `origin`, with weight 0.

    At the border they would collide, and ONNX pads every sum to the length of the longest.
    """
    taps = []
    for pixel, weight in get_taps(position):
        is_inside = (pixel >= 0) & (pixel < size)
        tap = Tap(tf.where(is_inside, pixel, origin), keep_where(is_inside, weight, 0))
        taps.append((tap, is_inside))
    return taps


def splat(
    image: tf.Tensor,
    flow: tf.Tensor,
    weights: Sequence[tf.Tensor],
    normalize: bool,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    dtype = image.dtype
    image = to_compute_format(image, data_format)
    batch, height, width, _ = get_sizes(image, 4)
    (x, y), is_invalid = _locate_flow(flow, image, 4, data_format, mode)
    factors = tf.cast(~is_invalid, image.dtype)
    for given in weights:
        shape = [batch, height, width, 1]
        given = mode.require_sizes(
            to_compute_format(given, data_format), shape, "weights must have the size of image"
        )
        # A weight that is not finite counts as a NaN pixel of weight 1.
        given, is_nan = split_non_finite(tf.reshape(given, shape))
        factors *= given + tf.cast(is_nan, image.dtype)
        image = set_nan(is_nan, image)
    starts = create_range(batch, tf.int32, [-1, 1, 1]) * (height * width)
    rows = _get_scatter_taps(y, create_range(height, tf.int32, [-1, 1]), height)
    columns = _get_scatter_taps(x, create_range(width, tf.int32, [-1]), width)
    pixel_count = batch * height * width

    def scatter(values: tf.Tensor) -> tf.Tensor:
        channels, sums = get_sizes(values, 4)[3], []
        for (row, has_row), (column, has_column) in itertools.product(rows, columns):
            terms = values
            for tap in (row, column):
                terms = mode.multiply(terms, tf.expand_dims(tap.weight, -1))
            if not mode.exported:  # A moved tap must not pass its pixel's NaN to a derivative.
                terms = keep_where(tf.expand_dims(has_row & has_column, -1), terms, 0)
            indices = tf.reshape(starts + row.pixel * width + column.pixel, [pixel_count])
            terms = tf.reshape(terms, [pixel_count, channels])
            sums.append(tf.math.unsorted_segment_sum(terms, indices, pixel_count))
        return tf.reshape(sum(sums[1:], sums[0]), [batch, height, width, channels])

    output = mode.apply_weights(lambda maps: scatter(mode.multiply(maps[0], factors)), [image])
    if normalize:
        totals = scatter(factors)
        output = keep_where(tf.cast(totals, tf.bool), safe_divide(output, totals), 0)
    return from_compute_format(output, 4, dtype, data_format)
