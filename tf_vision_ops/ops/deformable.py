"""Deformable attention and deformable convolution."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_vision_ops._arguments import Arguments, Pair, TensorLike, is_list
from tf_vision_ops._dtypes import get_accumulator_dtype
from tf_vision_ops._operator import Attrs, Operator
from tf_vision_ops.ops._column_product import convolve
from tf_vision_ops.portable import deformable as stock

_ATTENTION = Operator("DeformableAttention", stock.deformable_attention)
_COLUMNS = Operator(
    "DeformColumns", stock.deform_columns, lambda attrs: attrs | {"marks_non_finite": False}
)


def _convert_spatial_shapes(args: Arguments, value: TensorLike) -> tf.Tensor:
    name = "spatial_shapes"
    value = args.convert_to_list(name, value)
    if not is_list(value):
        return args.convert_integers(name, value)
    sizes = []
    for level in value:
        is_vector = tf.is_tensor(level) and level.shape == [2]
        pair = tf.unstack(level) if is_vector else args.convert_to_list(name, level)
        if not is_list(pair) or len(pair) != 2:
            raise ValueError(
                f"{args.function_name}: `{name}` must have a (height, width) for each level, "
                f"got {value}"
            )
        sizes.extend(pair)
    if all(type(size) is int and 0 < size < 2**31 for size in sizes):  # Saves an eager op.
        return tf.constant(np.array(sizes, np.int32).reshape(-1, 2))
    return tf.reshape(args.convert_sizes(name, sizes), [len(value), 2])


def _check_point_counts(args: Arguments, value: Sequence[int] | None) -> list[int]:
    if value is None:
        return []
    value = args.convert_to_list("points_per_level", value)
    if not is_list(value) or not value:
        args.raise_type_error("points_per_level", "a list with a count for each level", repr(value))
    return [args.check_integer("points_per_level", count) for count in value]


@tf.autograph.experimental.do_not_convert
def deformable_attention(
    value: TensorLike,
    locations: TensorLike,
    weights: TensorLike,
    *,
    spatial_shapes: TensorLike,
    points_per_level: Sequence[int] | None = None,
    method: str = "bilinear",
    name: str | None = None,
) -> tf.Tensor:
    """Multi-scale deformable attention: for each query and head, a weighted sum of samples.

    Neither the forward nor the backward pass stores the samples.

    Args:
        value: `L` floating-point maps with `M` heads of `D` channels, flattened and concatenated
            along `S`: `[N, S, M, D]`.
        locations: `P` points per level as `(x, y)`, with 0 and 1 on a map's edges:
            `[N, Q, M, L, P, 2]`.
        weights: The points' weights, already normalized: `[N, Q, M, L, P]`.
        spatial_shapes: The maps' `(height, width)`, as a list or an integer tensor `[L, 2]`. Under
            XLA it must be a compile-time constant.
        points_per_level: A list of `L` counts, with which the axes `L, P` of `locations` and
            `weights` are one axis of their sum, in level order. Default: None.
        method: "bilinear" treats pixels outside a map as 0. "discrete" reads pixel
            `clamp(trunc(x * W + 0.5), 0, W - 1)` as RT-DETRv2 does, and gives `locations` a zero
            gradient. Default: "bilinear".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, Q, M * D]`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 25, 1, 1])
    >>> locations = tf.reshape([0.5, 0.3], [1, 1, 1, 1, 1, 2])
    >>> weights = tf.ones([1, 1, 1, 1, 1])
    >>> deformable_attention(ramp, locations, weights, spatial_shapes=[(5, 5)]).numpy()
    array([[[7.]]], dtype=float32)
    """
    args = Arguments("deformable_attention")
    value = args.convert_features(value=value)["value"]
    return _ATTENTION(
        value=value,
        locations=args.convert_coordinates("locations", locations, value),
        weights=args.convert_coordinates("weights", weights, value, allow_half=True),
        spatial_shapes=_convert_spatial_shapes(args, spatial_shapes),
        points_per_level=_check_point_counts(args, points_per_level),
        method=args.check_string("method", method),
        name=name,
    )


def _convert_padding(args: Arguments, padding: str | Pair) -> Attrs:
    if not isinstance(padding, str | bytes):
        return {"padding": args.check_pair("padding", padding), "same_padding": False}
    name = args.check_string("padding", padding)
    if name.lower() not in ("valid", "same"):
        raise ValueError(
            f'{args.function_name}: `padding` must be "valid", "same" or integers, got "{name}"'
        )
    return {"padding": [0, 0], "same_padding": name.lower() == "same"}


@tf.autograph.experimental.do_not_convert
def deform_conv2d(
    image: TensorLike,
    offsets: TensorLike,
    kernel: TensorLike,
    mask: TensorLike | None = None,
    *,
    strides: Pair = 1,
    padding: str | Pair = "valid",
    dilation_rate: Pair = 1,
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """A convolution whose taps are moved by `offsets` and scaled by `mask`, as in torchvision.

    Pixels outside the image count as 0. Zero offsets without a mask give `tf.nn.conv2d`.

    Args:
        image: Floating-point features, `[N, H, W, C]`.
        offsets: For each output pixel, each of `G` runs of channels and each of the `K = kh * kw`
            taps, a `(dy, dx)` in pixels: `[N, h, w, 2 * G * K]`. Its layout follows `data_format`.
        kernel: `[kh, kw, C / groups, filters]` for either `data_format`, of the dtype of `image`.
            Its shape determines the number of groups.
        mask: A factor for each sample, `[N, h, w, G * K]`, to which no sigmoid is applied. Its
            layout follows `data_format`. None means 1. Default: None.
        strides: The step between outputs, as one integer or `(along y, along x)`. Default: 1.
        padding: "valid" or "same" as in `tf.nn.conv2d`, or the zeros on each side, as one integer
            or `(along y, along x)`. Default: "valid".
        dilation_rate: The step between taps, as one integer or `(along y, along x)`. Default: 1.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The ops' name scope, or None for a generated one. Default: None.

    Returns:
        `[N, h, w, filters]`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 5, 5, 1])
    >>> one_row_down = tf.broadcast_to([1.0, 0.0], [1, 5, 5, 2])
    >>> deform_conv2d(ramp, one_row_down, tf.ones([1, 1, 1, 1]))[0, :, 0, 0].numpy()
    array([ 5., 10., 15., 20.,  0.], dtype=float32)
    """
    args = Arguments("deform_conv2d")
    image, kernel = args.convert_features(image=image, kernel=kernel).values()
    fields = [args.convert_coordinates("offsets", offsets, image, allow_half=True)]
    if mask is not None:
        fields.append(args.convert_coordinates("mask", mask, image, allow_half=True))
    attrs = {
        "strides": args.check_pair("strides", strides),
        **_convert_padding(args, padding),
        "dilation_rate": args.check_pair("dilation_rate", dilation_rate),
        "data_format": args.check_string("data_format", data_format),
    }
    with tf.name_scope(name or "deform_conv2d"):
        dtype = get_accumulator_dtype(image.dtype)
        if dtype == image.dtype or tf.config.get_visible_devices("GPU"):
            return convolve(_COLUMNS, attrs, kernel, image, *fields)
        # The CPU's `tf.matmul` would cast the columns, which are much larger than these.
        output = convolve(_COLUMNS, attrs, tf.cast(kernel, dtype), tf.cast(image, dtype), *fields)
        return tf.cast(output, image.dtype)
