"""The RoI operators: selects each one's weight rule and pooling method."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_vision_ops.portable import _roi_pooling, _roi_weights
from tf_vision_ops.portable._interpolation import (
    ImageIndex,
    Position,
    Tap,
    clamp,
    get_sign,
    get_taps,
    interpolate_pixels,
    keep_where,
)
from tf_vision_ops.portable._layout import (
    Size,
    create_range,
    get_sizes,
    prevent_folding,
    to_compute_format,
)
from tf_vision_ops.portable._mode import DIFFERENTIATION, Mode
from tf_vision_ops.portable._roi_boxes import LENGTH_UNIT, Boxes, Edge, get_length, scale_side

# A ratio of n takes 4n² gathers. Above this, matrix products are faster.
_MAX_GATHERED_RATIO = 2
# `crop_and_resize` splits its boxes into multiples of the inverse of this, and remainders.
_SUBDIVISIONS = 256


def _pool_levels(
    maps: Sequence[tf.Tensor],
    scales: Sequence[float],
    level: tf.Tensor,
    boxes: Boxes,
    edges: Sequence[tuple[Edge, Edge]],
    mode: Mode,
    output_size: Sequence[int],
    position_sensitive: bool = False,
    **sampling: Any,
) -> tf.Tensor:
    """`[K, h, w, C]`. `sampling` holds `roi_align`'s options, and is empty for `prroi_pool`."""
    sides = [scale_side(low, high, scales, level) for low, high in edges]
    pooling = _roi_pooling.Pooling(boxes, level, sides, output_size, mode)
    ratio = sampling.get("sampling_ratio", 0)
    rule: _roi_weights.WeightRule = _roi_weights.compute_integral_weights
    if ratio > 0:
        rule = functools.partial(_roi_weights.compute_fixed_weights, **sampling)
    elif sampling:
        rule = functools.partial(_roi_weights.compute_adaptive_weights, aligned=sampling["aligned"])

    if position_sensitive:
        pool = functools.partial(_roi_pooling.pool_position_sensitive, pooling, rule)
        return mode.apply_weights(pool, maps, math.prod(pooling.output_size))
    if 0 < ratio <= _MAX_GATHERED_RATIO:
        compute_taps = functools.partial(_roi_weights.compute_sample_taps, **sampling)
        pool = functools.partial(_roi_pooling.pool_samples, pooling, compute_taps)
    elif mode.loops or (
        mode.loops is None and not maps[0].shape.with_rank(4)[1:3].is_fully_defined()
    ):
        pool = functools.partial(_roi_pooling.pool_tiles, pooling, rule)
    else:
        pool = functools.partial(_roi_pooling.pool_dense, pooling, rule)
    return mode.apply_weights(pool, maps)


def pool_boxes(
    features: tf.Tensor,
    boxes: tf.Tensor,
    box_indices: Sequence[tf.Tensor],
    Toutput: tf.DType,
    spatial_scale: str,
    box_format: str,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
    **options: Any,
) -> tf.Tensor:
    features = to_compute_format(features, data_format)
    rois = Boxes(boxes, box_indices, get_sizes(features, 4)[0], mode)
    level, edges = tf.zeros_like(rois.image), rois.get_edges(box_format)
    pooled = _pool_levels([features], [float(spatial_scale)], level, rois, edges, mode, **options)
    return rois.create_output(pooled, Toutput, data_format)


# Only their attributes differ.
prroi_pool = roi_align = pool_boxes


def multilevel_roi_align(
    features: Sequence[tf.Tensor],
    boxes: tf.Tensor,
    box_indices: Sequence[tf.Tensor],
    Toutput: tf.DType,
    spatial_scales: Sequence[str],
    canonical_size: str,
    canonical_level: int,
    box_format: str,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
    **options: Any,
) -> tf.Tensor:
    maps = [to_compute_format(level, data_format) for level in features]
    batch, _, _, channels = get_sizes(maps[0], 4)
    for i in range(1, len(maps)):
        expected = [batch, None, None, channels]
        maps[i] = mode.require_sizes(maps[i], expected, "features must have one batch")
        is_larger = [
            get_sizes(maps[i], 4)[axis] > get_sizes(maps[i - 1], 4)[axis] for axis in (1, 2)
        ]
        maps[i] = mode.require(maps[i], is_larger, "features must be ordered finest first")
    rois = Boxes(boxes, box_indices, batch, mode)
    edges = rois.get_edges(box_format)
    area = get_length(*edges[0]) * get_length(*edges[1])
    scales = [float(scale) for scale in spatial_scales]
    level = tf.zeros_like(rois.image)
    for i in range(1, len(maps)):
        relative_level = round(-math.log2(scales[0])) + i - canonical_level
        min_side = float(canonical_size) * 2 ** (min(relative_level, 64) - 1e-6)
        min_area = math.ceil(min(min_side / LENGTH_UNIT, 2**31 + 1) ** 2)
        level += tf.cast(area >= min_area, tf.int32)
    pooled = _pool_levels(maps, scales, level, rois, edges, mode, **options)
    return rois.create_output(pooled, Toutput, data_format)


def _compute_resize_taps(
    low: Position, high: Position, bins: Size, size: Size, method: str, image: tf.Tensor
) -> tuple[list[Tap], tf.Tensor]:
    """The taps of a side's samples, `[K, bins, 1]`, and whether each is inside the map.

    A sample just outside the map is extrapolated, so float32 is too coarse: the kernels use
    float64. Instead a position is `(integer_part + remainder) / scale`, with a small `remainder`.
    """
    dtype = low.fraction.dtype
    # As constants, their products would overflow under LiteRT's float16 quantization.
    last_pixel, steps = (
        prevent_folding(tf.cast(x, tf.int64), image)
        for x in (size - 1, 2 * tf.maximum(bins - 1, 1))
    )
    step = keep_where(tf.greater(bins, 1), 2 * create_range(bins, tf.int64, [-1, 1]), 1)
    scale, weights = steps * _SUBDIVISIONS, (last_pixel * (steps - step), last_pixel * step)
    integer_part = (
        tf.cast(low.pixel, tf.int64) * weights[0] + tf.cast(high.pixel, tf.int64) * weights[1]
    )
    low_weight, high_weight = (tf.cast(weight * _SUBDIVISIONS, dtype) for weight in weights)
    remainder = low.fraction * low_weight + high.fraction * high_weight
    # Beyond this `remainder` cannot change the sign of a distance.
    limit = last_pixel * steps + 2 * scale

    def get_distance(origin: tf.Tensor | int) -> tf.Tensor:
        """`scale` times the sample's position, minus the integer `origin`."""
        return tf.cast(clamp(integer_part - origin, -limit, limit), dtype) + remainder

    is_inside = (get_sign(get_distance(0)) >= 0) & (get_sign(get_distance(last_pixel * scale)) <= 0)
    divisor = tf.cast(scale, dtype)
    pixel = tf.cast(tf.cast(clamp(integer_part, 0, last_pixel * scale), dtype) // divisor, tf.int64)
    pixel += tf.cast(tf.floor(get_distance(pixel * scale) / divisor + 0.5), tf.int64)
    pixel -= tf.cast(get_sign(get_distance(pixel * scale)) < 0, tf.int64)
    pixel = clamp(pixel, 0, tf.maximum(size - 2, 0))
    if method == "nearest":
        distance = get_distance(pixel * scale + steps * (_SUBDIVISIONS // 2))
        fraction = tf.cast(get_sign(distance) >= 0, dtype)
    else:
        fraction = keep_where(is_inside, get_distance(pixel * scale), 0) / divisor
    taps = get_taps(Position(tf.cast(pixel, tf.int32), fraction), method)
    return [Tap(tap.pixel, keep_where(is_inside, tap.weight, 0)) for tap in taps], is_inside


def crop_and_resize(
    image: tf.Tensor,
    boxes: tf.Tensor,
    box_indices: tf.Tensor,
    crop_size: tf.Tensor,
    Toutput: tf.DType,
    method: str,
    extrapolation_value: str,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    image = to_compute_format(image, data_format)
    batch, height, width, _ = get_sizes(image, 4)
    h, w = tf.unstack(tf.cast(crop_size, tf.int32), 2)
    if tf.get_static_value(crop_size) is None:
        boxes = mode.require(boxes, [h < 1, w < 1], "crop_size must be at least 1")
    rois = Boxes(boxes, [box_indices], batch, mode)
    y1, x1, y2, x2 = rois.split_columns(1 / _SUBDIVISIONS)
    rows, inside_y = _compute_resize_taps(y1, y2, h, height, method, image)
    columns, inside_x = tf.nest.map_structure(
        lambda x: tf.transpose(x, [0, 2, 1]), _compute_resize_taps(x1, x2, w, width, method, image)
    )
    index = ImageIndex(rois.image * (height * width), height, width)
    crops = mode.apply_weights(
        lambda maps: interpolate_pixels(maps, index, rows, columns, mode), [image]
    )
    crops = keep_where(tf.expand_dims(inside_y & inside_x, 3), crops, float(extrapolation_value))
    return rois.create_output(crops, Toutput, data_format)
