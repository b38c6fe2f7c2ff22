"""Converts ragged boxes to the `[K, 4]` boxes and `box_indices` that the ops take."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import is_list


def _get_length(row: Any) -> int | None:
    if is_list(row):
        return len(row)
    shape = tf.TensorShape(getattr(row, "shape", None))
    return shape[0] if shape.rank else None


def check_row_lengths(function_name: str, boxes: Sequence[Any]) -> None:
    """Raises a ValueError for a list of boxes that only a ragged tensor can hold."""
    lengths = {length for length in map(_get_length, boxes) if length is not None}
    if len(lengths) > 1:
        raise ValueError(
            f"{function_name}: the elements of `boxes` must have equal lengths, got "
            f"{sorted(lengths)}. If the images have different numbers of boxes, pass "
            "`tf.ragged.stack(boxes)`."
        )


def flatten_boxes(function_name: str, boxes: tf.RaggedTensor) -> tf.Tensor:
    """The `[K, 4]` values of `[N, (R), 4]` boxes."""
    requirement = f"{function_name}: ragged `boxes` must have shape [N, (R), 4]"
    if not boxes.shape.is_compatible_with([None, None, 4]):
        raise ValueError(f"{requirement}, got {boxes.shape}")
    values = boxes.values
    if not isinstance(values, tf.RaggedTensor):
        return values
    # `tf.ragged.stack` and `tf.ragged.constant` make the last axis ragged too.
    lengths = values.row_lengths()
    assertion = tf.debugging.assert_equal(lengths, tf.constant(4, lengths.dtype), requirement)
    with tf.control_dependencies([assertion]):
        return tf.reshape(values.values, [tf.size(lengths), 4])


def compute_box_indices(
    function_name: str, boxes: tf.RaggedTensor, features: tf.Tensor
) -> tf.Tensor:
    """The row of each box. `boxes` must have one row for each image in `features`."""
    requirement = f"{function_name}: `boxes` must have a row for each"
    row_limits = boxes.row_limits()
    row_count, batch_size = boxes.shape[0], features.shape[0] if features.shape.rank else None
    if row_count is None or batch_size is None:
        batch_shape = tf.shape(features)[:1]
        assertion = tf.debugging.assert_equal(
            tf.shape(row_limits), batch_shape, f"{requirement} image"
        )
        # XLA ignores assertions but checks the reshape, which Grappler removes.
        with tf.control_dependencies([assertion]):
            row_limits = tf.reshape(row_limits, batch_shape, "boxes_must_have_a_row_for_each_image")
    elif row_count != batch_size:
        raise ValueError(f"{requirement} of the {batch_size} images, got shape {boxes.shape}")
    # `value_rowids` needs constant row lengths under XLA, and LiteRT has no `searchsorted`.
    box_count = tf.shape(boxes.values, row_limits.dtype)[0]
    is_after_row = tf.range(box_count)[:, None] >= row_limits
    return tf.reduce_sum(tf.cast(is_after_row, row_limits.dtype), 1)
