"""Three methods of applying a pooling operator's weights, `Wy · F · Wxᵀ`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_vision_ops.portable._interpolation import (
    ImageIndex,
    Tap,
    clamp,
    flatten_pixels,
    interpolate_pixels,
    keep_where,
    split_position,
)
from tf_vision_ops.portable._layout import Size, create_range, get_sizes
from tf_vision_ops.portable._mode import Mode
from tf_vision_ops.portable._roi_boxes import Boxes, Side
from tf_vision_ops.portable._roi_weights import WeightRule

Maps = Sequence[tf.Tensor]

# Smaller tiles or more groups read fewer unused pixels, but the extra steps cancel the gain.
_TILE_SIZE = 16
_GROUP_COUNT = 8


class Pooling(NamedTuple):
    """Each box is pooled from its `level`, `[K, 1, 1]`. `sides` are along y and x, on that map."""

    boxes: Boxes
    level: tf.Tensor
    sides: Sequence[Side]
    output_size: Sequence[int]
    mode: Mode


def _index_images(pooling: Pooling, maps: Maps) -> ImageIndex:
    """Each box's image in `flatten_pixels(maps)`, as `[K, 1, 1]` tensors."""
    levels, start = [], 0
    for features in maps:
        batch, height, width, _ = get_sizes(features, 4)
        levels.append((start, height, width))
        start += batch * height * width
    level, image = pooling.level, pooling.boxes.image
    start, height, width = (tf.gather(tf.stack(x), level) for x in zip(*levels, strict=True))
    return ImageIndex(start + image * height * width, height, width)


def pool_samples(pooling: Pooling, compute_taps: Callable[..., list[Tap]], maps: Maps) -> tf.Tensor:
    """Gathers a fixed number of samples per bin, so time does not depend on the maps' size."""
    index, (h, w), boxes = _index_images(pooling, maps), pooling.output_size, pooling.boxes.count
    rows = compute_taps(pooling.sides[0], h, index.height)
    columns = compute_taps(pooling.sides[1], w, index.width)
    ratio = rows[0].pixel.shape[2]

    def get_sample(taps: list[Tap], i: int, shape: list[Size]) -> list[Tap]:
        return [
            Tap(tf.reshape(p[:, :, i], shape), tf.reshape(x[:, :, i], shape) / ratio)
            for p, x in taps
        ]

    rows = [tap for i in range(ratio) for tap in get_sample(rows, i, [boxes, h, 1])]
    columns = [tap for i in range(ratio) for tap in get_sample(columns, i, [boxes, 1, w])]
    return interpolate_pixels(maps, index, rows, columns, pooling.mode)


def _compute_dense_weights(
    pooling: Pooling, rule: WeightRule, level: int, features: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """`[B, K/B, h, N/B * H]` and `[K, w, W]`, with B = N where each image has its own boxes.

    Otherwise B = 1, and selecting the image by weight avoids a copy of it for each box.
    """
    boxes, h = pooling.boxes, pooling.output_size[0]
    batch, height, width, _ = get_sizes(features, 4)
    wy, wx = (
        rule(side, bins, size, create_range(size, tf.int32, [1, 1, -1]))
        for side, bins, size in zip(
            pooling.sides, pooling.output_size, (height, width), strict=True
        )
    )
    image = keep_where(tf.equal(pooling.level, level), boxes.image, -1)
    if boxes.per_image is not None:
        return tf.reshape(keep_where(image >= 0, wy, 0), [batch, boxes.per_image, h, height]), wx
    is_selected = tf.equal(tf.expand_dims(image, 3), create_range(batch, tf.int32, [-1, 1]))
    wy = keep_where(is_selected, tf.expand_dims(wy, 2), 0)
    return tf.reshape(wy, [1, boxes.count, h, batch * height]), wx


def pool_dense(pooling: Pooling, rule: WeightRule, maps: Maps) -> tf.Tensor:
    """Weighs every pixel for every box. It has no loop and no size that depends on the boxes."""
    pooled, matmul = [], pooling.mode.matmul
    for level, features in enumerate(maps):
        _, _, width, channels = get_sizes(features, 4)
        wy, wx = _compute_dense_weights(pooling, rule, level, features)
        blocks, boxes, h, height = get_sizes(wy, 4)
        rows = matmul(
            tf.reshape(wy, [blocks, boxes * h, height]),
            tf.reshape(features, [blocks, height, width * channels]),
        )
        rows = tf.reshape(rows, [pooling.boxes.count, h, width, channels])
        pooled.append(matmul(tf.expand_dims(wx, 1), rows))
    return sum(pooled[1:], pooled[0])


def pool_position_sensitive(pooling: Pooling, rule: WeightRule, maps: Maps) -> tf.Tensor:
    """`pool_dense`, with each bin reading its own channels."""
    (features,), (h, w), total = maps, pooling.output_size, pooling.boxes.count
    _, _, width, channels = get_sizes(features, 4)
    channels //= h * w
    wy, wx = _compute_dense_weights(pooling, rule, 0, features)
    blocks, _, _, height = get_sizes(wy, 4)
    channel_sets = tf.reshape(features, [blocks * height, width * channels, h, w])
    channel_sets = tf.reshape(
        tf.transpose(channel_sets, [2, 0, 3, 1]), [h, blocks, height, w * width * channels]
    )
    rows = pooling.mode.matmul(tf.transpose(wy, [2, 0, 1, 3]), channel_sets)
    pooled = pooling.mode.matmul(
        tf.reshape(wx, [1, total * w, 1, width]), tf.reshape(rows, [h, total * w, width, channels])
    )
    return tf.transpose(tf.reshape(pooled, [h, total, w, channels]), [1, 0, 2, 3])


class _TiledSide(NamedTuple):
    """The boxes along one axis of their maps. Every field is `[K, 1, 1]`."""

    side: Side
    size: tf.Tensor
    first_pixel: tf.Tensor
    tile_count: tf.Tensor

    @staticmethod
    def create(side: Side, size: tf.Tensor) -> "_TiledSide":
        # No rule reads beyond these, with its half-pixel shift or its minimum length of 1.
        ends = tf.minimum(side.low, side.high) - 0.5, tf.maximum(side.low + 1, side.high) + 1
        first, last = (clamp(side.origin + split_position(end).pixel, 0, size - 1) for end in ends)
        return _TiledSide(side, size, first, (last - first) // _TILE_SIZE + 1)

    def get_tile_tap(self, tile: tf.Tensor, rule: WeightRule, bins: int) -> Tap:
        """A tile's pixels, `[K, 1, T]`, and their weights."""
        pixel = (
            self.first_pixel + tile * _TILE_SIZE + create_range(_TILE_SIZE, tf.int32, [1, 1, -1])
        )
        return Tap(pixel, rule(self.side, bins, self.size, pixel)).clamp_to(self.size)


def _sum_over_tiles(
    pooling: Pooling,
    rule: WeightRule,
    table: tf.Tensor,
    max_steps: Size,
    start: tf.Tensor,
    y: _TiledSide,
    x: _TiledSide,
) -> tf.Tensor:
    """Pools a group of boxes, whose images begin at `start` in the `table` of all pixels."""
    (h, w), boxes, channels = pooling.output_size, get_sizes(start, 3)[0], get_sizes(table, 2)[1]
    # In an empty batch there is no pixel to read.
    steps = tf.reduce_max(y.tile_count * x.tile_count) * tf.cast(tf.shape(table)[0] > 0, tf.int32)

    def add_tile(step: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # After its last tile, a box continues into the rows below it, where its weights are 0.
        tile_row = step // x.tile_count
        rows, wy = y.get_tile_tap(tile_row, rule, h)
        columns, wx = x.get_tile_tap(step - tile_row * x.tile_count, rule, w)
        pixels = tf.gather(table, start + tf.reshape(rows, [-1, _TILE_SIZE, 1]) * x.size + columns)
        pooled_rows = wy @ tf.reshape(pixels, [-1, _TILE_SIZE, _TILE_SIZE * channels])
        pooled = tf.expand_dims(wx, 1) @ tf.reshape(pooled_rows, [-1, h, _TILE_SIZE, channels])
        return step + 1, total + pooled

    return tf.while_loop(
        lambda step, _: step < steps,
        add_tile,
        (0, tf.zeros([boxes, h, w, channels], table.dtype)),
        parallel_iterations=1,
        maximum_iterations=max_steps,
        name="tiles",
    )[1]


def pool_tiles(pooling: Pooling, rule: WeightRule, maps: Maps) -> tf.Tensor:
    """Reads only the square tiles that a box covers, so time follows the boxes' area.

    The boxes are sorted into groups by how many tiles they cover, and a group takes as many steps
    as its largest box. Only those counts depend on the boxes, never a shape, so memory is bounded.
    """
    box_count, table, max_steps = pooling.boxes.count, flatten_pixels(maps), 0
    for features in maps:
        _, height, width, _ = get_sizes(features, 4)
        max_steps = tf.maximum(max_steps, (height // _TILE_SIZE + 1) * (width // _TILE_SIZE + 1))

    # There is always a padding box, so that no group is empty.
    # XLA can bound the result of `Div` on a data-dependent size, but not that of `FloorDiv`.
    group_size = tf.raw_ops.Div(x=box_count, y=_GROUP_COUNT) + 1
    total = group_size * _GROUP_COUNT

    def pad(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(
            tf.pad(values, [[0, 1], [0, 0], [0, 0]]), clamp(tf.range(total), 0, box_count)
        )

    index = _index_images(pooling, maps)
    start = pad(index.start)
    y, x = (
        _TiledSide.create(Side(*map(pad, side)), pad(size - 1) + 1)
        for side, size in zip(pooling.sides, (index.height, index.width), strict=True)
    )
    order = tf.math.top_k(
        tf.cast(tf.reshape(y.tile_count * x.tile_count, [total]), tf.float32), total
    )[1]
    group_indices = tf.reshape(order, [_GROUP_COUNT, group_size])

    def add_group(i: tf.Tensor, results: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        selected = tf.gather(group_indices, i)
        group_inputs = tf.nest.map_structure(
            lambda values: tf.gather(values, selected), (start, y, x)
        )
        pooled = tf.expand_dims(_sum_over_tiles(pooling, rule, table, max_steps, *group_inputs), 0)
        # A queue of constant shape, since LiteRT has no TensorArray of dynamic ones.
        return i + 1, tf.concat([results[1:], pooled], 0)

    output = [*pooling.output_size, get_sizes(table, 2)[1]]
    results = tf.while_loop(
        lambda i, _: i < _GROUP_COUNT,
        add_group,
        (0, tf.zeros([_GROUP_COUNT, group_size, *output], table.dtype)),
        parallel_iterations=1,
        maximum_iterations=_GROUP_COUNT,
        # tf2onnx confuses nested loops of the same name, and a user's loop may enclose this one.
        name="groups",
    )[1]
    inverse_order = tf.math.top_k(-tf.cast(order, tf.float32), total)[1]
    return tf.gather(tf.reshape(results, [total, *output]), inverse_order[:box_count])
