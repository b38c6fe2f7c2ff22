"""`crop` as a slice."""

from collections.abc import Sequence

import tensorflow as tf

from tf_vision_ops.portable._mode import DIFFERENTIATION, Mode


def crop(
    x: tf.Tensor,
    like: Sequence[tf.Tensor],
    shape: Sequence[tf.Tensor],
    offsets: Sequence[tf.Tensor],
    axis: Sequence[int],
    data_format: str,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    input_shape, rank = tf.shape(x), x.shape.rank or tf.rank(x)
    if axis:
        first_axis, end_axis = axis[0] + rank * (axis[0] < 0), rank
    else:
        first_axis, end_axis = (2, rank) if data_format == "channels_first" else (1, rank - 1)
    requested_sizes = tf.shape(like[0]) if like else tf.cast(shape[0], tf.int32)
    # There is a size for each cropped axis, or for each axis.
    first_size_index = tf.where(tf.equal(tf.size(requested_sizes), rank), first_axis, 0)
    sizes = tf.slice(requested_sizes, [first_size_index], [end_axis - first_axis])
    if offsets:
        start = tf.cast(offsets[0], tf.int32) + tf.zeros_like(sizes)
    else:
        start = tf.where(sizes < 0, 0, (input_shape[first_axis:end_axis] - sizes) // 2)
    is_negative = tf.reduce_any(sizes < -1)
    sizes = tf.where(sizes < 0, input_shape[first_axis:end_axis] - start, sizes)
    # ONNX's slice would count a negative offset from the end, and cut a window short.
    is_outside = tf.reduce_any(
        (start < 0) | (sizes < 0) | (start + sizes > input_shape[first_axis:end_axis])
    )
    sizes = tf.concat([input_shape[:first_axis], sizes, input_shape[end_axis:]], 0)
    violations = [is_negative, is_outside]
    if shape:
        # An entry for an axis that is not cropped is -1 or its size.
        entries = tf.slice(
            tf.pad(requested_sizes, [[first_axis - first_size_index, rank]]), [0], [rank]
        )
        is_changed = tf.reduce_any((entries >= 0) & tf.not_equal(entries, sizes))
        violations.append(tf.equal(tf.size(requested_sizes), rank) & is_changed)
    start = tf.pad(start, [[first_axis, rank - end_axis]])
    start = mode.require(start, violations, "the window must fit")
    return tf.slice(x, start, sizes)
