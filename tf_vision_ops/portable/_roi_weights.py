"""The weights of the pooling operators along one axis.

A rule takes a side of the boxes, the number of bins, the map's size and a range of int32 pixels,
`[K or 1, 1, T]`. It returns their weights, `[K, bins, T]`. Cell `c` is the
interval from pixel `c` to pixel `c + 1`.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_vision_ops.portable._interpolation import (
    MAX_PIXEL,
    Position,
    Tap,
    clamp,
    get_sign,
    get_taps,
    keep_where,
    safe_divide,
    split_position,
)
from tf_vision_ops.portable._layout import Size, create_range, get_sizes
from tf_vision_ops.portable._roi_boxes import Side

WeightRule = Callable[[Side, int, Size, tf.Tensor], tf.Tensor]


def _get_tolerance(side: Side) -> tf.Tensor:
    """The rounding error of a position between the ends, which the kernels compute in float64.

    A position that near a pixel counts as on it, so that whole-number boxes give no weight to
    the next pixel, and keep the samples on the map's border.
    """
    epsilon = float(np.finfo(side.low.dtype.as_numpy_dtype).eps)
    return tf.stop_gradient(tf.minimum((abs(side.low) + abs(side.high) + 1) * epsilon, 2.0**-10))


def _to_map_position(side: Side, offset: tf.Tensor) -> Position:
    """The position on the map that is `offset` from the side's origin."""
    pixel, fraction = split_position(offset).snap_to_pixel(_get_tolerance(side))
    return Position(side.origin + pixel, fraction)


def _get_boundaries(pixel: tf.Tensor) -> tf.Tensor:
    """The `T + 3` ends of the `T + 1` cells that touch `pixel`, and of a padding cell."""
    return tf.concat([pixel[:, :, :1] - 1, pixel, pixel[:, :, -1:] + [1, 2]], 2)


def _distribute_cells(cumulative_mass: tf.Tensor, centroid: tf.Tensor) -> tf.Tensor:
    """Splits each cell's share of a bin between its two pixels.

    The weights are differences of a cumulative sum, so they add up to 1 after quantization too.
    """
    mass = cumulative_mass[:, :, 1:] - cumulative_mass[:, :, :-1]
    cumulative_weight = cumulative_mass[:, :, 1:] - mass * centroid
    # An extra difference of 1 gives the weights the int8 scale of the sum, so none is rounded.
    length = get_sizes(mass, 3)[2] - 1
    is_used = tf.range(length) < length - 1
    upper, lower = cumulative_weight[:, :, 1:], cumulative_weight[:, :, :-1]
    return (keep_where(is_used, upper, 1) - keep_where(is_used, lower, 0))[:, :, :-1]


def compute_integral_weights(side: Side, bins: int, _size: Size, pixel: tf.Tensor) -> tf.Tensor:
    """The rule of `prroi_pool`."""
    dtype, length = side.low.dtype, side.high - side.low
    edges = _to_map_position(
        side, side.low + length * (create_range(bins + 1, dtype, [-1, 1]) / bins)
    )
    start, end = (Position(*(x[:, part] for x in edges)) for part in np.s_[:-1, 1:])
    crossings, offset = end.pixel - start.pixel, _get_boundaries(pixel) - start.pixel
    is_valid = get_sign(length) > 0
    is_crossed = (offset > 0) & (offset <= crossings)
    bin_length = tf.cast(keep_where(crossings > 0, crossings, 0), dtype) + (
        end.fraction - start.fraction
    )
    distance = keep_where(
        is_crossed, tf.cast(keep_where(is_crossed, offset, 0), dtype) - start.fraction, 0
    )
    proportion = safe_divide(distance, keep_where(crossings > 0, bin_length, 1))
    cumulative_mass = tf.where(is_crossed, proportion, tf.cast(is_valid & (offset > 0), dtype))
    cell = offset[:, :, :-1]
    piece_start = keep_where(tf.equal(cell, 0), start.fraction, 0)
    piece_end = keep_where(tf.equal(cell, crossings), end.fraction, 1)
    return _distribute_cells(
        keep_where(is_valid, cumulative_mass, 0), (piece_start + piece_end) / 2
    )


def _get_sampled_interval(side: Side, aligned: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The start and the length of what `roi_align` samples."""
    length = side.high - side.low
    if aligned:
        return side.low - 0.5, length
    return side.low, keep_where(split_position(length).pixel >= 1, length, 1)


def _count_samples(side: Side, bins: int, aligned: bool) -> tf.Tensor:
    """The samples per bin. The count jumps, so it follows the kernels' rounding."""
    shift = 0.5 if aligned else 0
    integer_part, fractional_part = split_position(
        (side.rounded_high - shift) - (side.rounded_low - shift)
    )
    # Only quantization, which is far coarser for the absolute ends, makes this clamp take effect.
    nearest = split_position(side.high - side.low + 0.5).pixel
    ceiling = clamp(integer_part + get_sign(fractional_part), nearest, nearest + 1)
    return (clamp(ceiling, 0 if aligned else 1, MAX_PIXEL) + (bins - 1)) // bins


def compute_sample_taps(
    side: Side, bins: int, size: Size, sampling_ratio: int, aligned: bool
) -> list[Tap]:
    """The taps of `roi_align`'s samples, `[K, bins, sampling_ratio]`, before their mean."""
    start, length = _get_sampled_interval(side, aligned)
    total = bins * sampling_ratio
    proportion = (create_range(total, start.dtype, [bins, sampling_ratio]) + 0.5) / total
    sample = _to_map_position(side, start + length * proportion)
    ceiling = sample.pixel + get_sign(sample.fraction)
    is_inside = (sample.pixel >= -1) & (ceiling <= size)
    return [Tap(pixel, keep_where(is_inside, w, 0)) for pixel, w in get_taps(sample.clamp_to(size))]


def compute_fixed_weights(
    side: Side, bins: int, size: Size, pixel: tf.Tensor, sampling_ratio: int, aligned: bool
) -> tf.Tensor:
    """The rule of `roi_align` with a `sampling_ratio` above 0."""
    pixel = tf.expand_dims(pixel, 2)
    first, second = (
        keep_where(tf.equal(tf.expand_dims(tap.pixel, 3), pixel), tf.expand_dims(tap.weight, 3), 0)
        for tap in compute_sample_taps(side, bins, size, sampling_ratio, aligned)
    )
    return tf.reduce_mean(first + second, 2)


def compute_adaptive_weights(
    side: Side, bins: int, size: Size, pixel: tf.Tensor, aligned: bool
) -> tf.Tensor:
    """The rule of `roi_align` with adaptive sampling. It counts each bin's samples per cell."""
    dtype, tolerance = side.low.dtype, _get_tolerance(side)
    (start, length), samples = (
        _get_sampled_interval(side, aligned),
        _count_samples(side, bins, aligned),
    )
    sample_count = tf.cast(keep_where(samples > 0, samples, 1), dtype)
    spacing = safe_divide(keep_where(samples > 0, length, 0) / bins, sample_count)
    edge = split_position(start + length * (create_range(bins, dtype, [-1, 1]) / bins))

    # The distance from a bin's first sample to each boundary. A bin is at most `samples` long.
    boundary = _get_boundaries(pixel)
    offset = tf.cast(clamp(boundary - (side.origin + edge.pixel), -1, samples + 2), dtype)
    distance = offset - (edge.fraction + spacing / 2)
    # A sample on a boundary is in the following cell, unless the map ends there.
    margin = tf.where(tf.equal(boundary, size), -tolerance, tolerance)
    # The spacing of two or more samples is above 0.5, and for one only the sign matters.
    quotient = tf.stop_gradient(margin - distance) // tf.maximum(tf.stop_gradient(spacing), 0.5)
    preceding = clamp(-tf.cast(quotient, tf.int32), 0, samples)

    lower, upper, cell = preceding[:, :, :-1], preceding[:, :, 1:], boundary[:, :, :-1]
    centroid = spacing * (tf.cast(lower + upper - 1, dtype) / 2) - distance[:, :, :-1]
    centroid = keep_where((upper > lower) & (cell >= 0) & (cell < size - 1), centroid, 0)
    centroid -= tf.stop_gradient(keep_where(centroid <= 2 * tolerance, centroid, 0))
    proportion = safe_divide(tf.cast(preceding, dtype), sample_count)
    cumulative_mass = keep_where((preceding < samples) | tf.equal(samples, 0), proportion, 1)
    return _distribute_cells(cumulative_mass, keep_where(cell >= 0, centroid, 1))
