"""Operators that pool or crop boxes out of a feature map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_vision_ops._arguments import Arguments, Pair, TensorLike, is_list
from tf_vision_ops._dtypes import get_output_dtype
from tf_vision_ops._operator import Operator
from tf_vision_ops.ops import _ragged
from tf_vision_ops.portable import roi as stock

_PRROI_POOL = Operator("PrRoiPool", stock.prroi_pool)
_ROI_ALIGN = Operator("RoiAlign", stock.roi_align)
_MULTILEVEL = Operator("MultilevelRoiAlign", stock.multilevel_roi_align)
_CROP_AND_RESIZE = Operator(
    "CropAndResize",
    stock.crop_and_resize,
    linear_part=lambda attrs: {**attrs, "extrapolation_value": "0"},
)


def _pool_boxes(
    operator: Operator,
    args: Arguments,
    features: tf.Tensor | list[tf.Tensor],
    boxes: TensorLike,
    box_indices: TensorLike,
    output_size: Pair,
    box_format: str,
    data_format: str,
    **attrs: Any,
) -> tf.Tensor | tf.RaggedTensor:
    """Converts the arguments that the pooling operators share, and calls `operator`."""
    first_map = features[0] if isinstance(features, list) else features
    ragged_boxes = boxes if isinstance(boxes, tf.RaggedTensor) else None
    if ragged_boxes is not None:
        if box_indices is not None:
            raise ValueError(
                f"{args.function_name}: `box_indices` must be None with ragged `boxes`, whose rows "
                "give the images"
            )
        boxes = _ragged.flatten_boxes(args.function_name, ragged_boxes)
        box_indices = _ragged.compute_box_indices(args.function_name, ragged_boxes, first_map)
    elif is_list(boxes):
        _ragged.check_row_lengths(args.function_name, boxes)
    output = operator(
        features=features,
        boxes=args.convert_coordinates("boxes", boxes, first_map),
        box_indices=[]
        if box_indices is None
        else [args.convert_integers("box_indices", box_indices)],
        Toutput=get_output_dtype(first_map.dtype),
        output_size=args.check_pair("output_size", output_size),
        box_format=args.check_string("box_format", box_format),
        data_format=args.check_string("data_format", data_format),
        **attrs,
    )
    return output if ragged_boxes is None else ragged_boxes.with_values(output)


@tf.autograph.experimental.do_not_convert
def prroi_pool(
    features: TensorLike,
    boxes: TensorLike,
    output_size: Pair,
    *,
    box_indices: TensorLike = None,
    spatial_scale: float = 1.0,
    position_sensitive: bool = False,
    box_format: str = "xyxy",
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Precise RoI pooling: each bin's exact mean of the bilinearly interpolated feature map.

    The center of pixel `y` is at position `y`, and pixels outside the map are 0. A box without
    area gives 0. The result is smooth in the boxes, so gradient descent can refine them.

    Args:
        features: The feature map, `[N, H, W, C]`. Integer and bool images give a float32 result.
        boxes: In pixels of the input image: `[K, 4]`; `[K, 5]` with the image index first; or one
            row of boxes per image, `[N, R, 4]` or ragged `[N, (R), 4]`.
        output_size: The number of bins: one integer or `(h, w)`.
        box_indices: The image index of each `[K, 4]` box, `[K]`. None for the other shapes of
            `boxes`, or if N is 1. Default: None.
        spatial_scale: The factor from box coordinates to positions on `features`, such as 1/16.
            Default: 1.0.
        position_sensitive: If True, output channel `c` of bin `(i, j)` reads input channel
            `(c * h + i) * w + j`, as in R-FCN, so the result has `C / (h * w)` channels.
            Default: False.
        box_format: "xyxy", "yxyx", "xywh" with the top-left corner, or "center_xywh".
            Default: "xyxy".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[K, h, w, C]`, `[N, R, h, w, C]` or ragged `[N, (R), h, w, C]`, according to `boxes`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 5, 5, 1])
    >>> prroi_pool(ramp, [[1, 1, 3, 3]], 1).numpy().item()
    12.0
    """
    args = Arguments("prroi_pool")
    (features,) = args.convert_images({"features": features})
    return _pool_boxes(
        _PRROI_POOL,
        args,
        features,
        boxes,
        box_indices,
        output_size,
        box_format,
        data_format,
        spatial_scale=args.format_number("spatial_scale", spatial_scale),
        position_sensitive=args.check_bool("position_sensitive", position_sensitive),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def roi_align(
    features: TensorLike,
    boxes: TensorLike,
    output_size: Pair,
    *,
    box_indices: TensorLike = None,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    position_sensitive: bool = False,
    box_format: str = "xyxy",
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """RoIAlign: each bin's mean of a grid of bilinear samples, with torchvision's values.

    Args:
        features: The feature map, `[N, H, W, C]`. Integer and bool images give a float32 result.
        boxes: In pixels of the input image: `[K, 4]`; `[K, 5]` with the image index first; or one
            row of boxes per image, `[N, R, 4]` or ragged `[N, (R), 4]`.
        output_size: The number of bins: one integer or `(h, w)`.
        box_indices: The image index of each `[K, 4]` box, `[K]`. None for the other shapes of
            `boxes`, or if N is 1. Default: None.
        spatial_scale: The factor from box coordinates to positions on `features`, such as 1/16.
            Default: 1.0.
        sampling_ratio: The number of samples per bin along each axis. 0 or less uses the bin's size
            in pixels, rounded up. Default: 0.
        aligned: If True, pixel `y` covers `[y, y + 1]`. If False, which is torchvision's default,
            its center is at `y`, and boxes are at least one pixel wide and high. Default: True.
        position_sensitive: If True, output channel `c` of bin `(i, j)` reads input channel
            `(c * h + i) * w + j`, as in R-FCN, so the result has `C / (h * w)` channels.
            Default: False.
        box_format: "xyxy", "yxyx", "xywh" with the top-left corner, or "center_xywh".
            Default: "xyxy".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[K, h, w, C]`, `[N, R, h, w, C]` or ragged `[N, (R), h, w, C]`, according to `boxes`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 5, 5, 1])
    >>> roi_align(ramp, [[1, 1, 3, 3]], 2)[0, :, :, 0].numpy()
    array([[ 6.,  7.],
           [11., 12.]], dtype=float32)
    """
    args = Arguments("roi_align")
    (features,) = args.convert_images({"features": features})
    return _pool_boxes(
        _ROI_ALIGN,
        args,
        features,
        boxes,
        box_indices,
        output_size,
        box_format,
        data_format,
        spatial_scale=args.format_number("spatial_scale", spatial_scale),
        sampling_ratio=args.check_integer("sampling_ratio", sampling_ratio),
        aligned=args.check_bool("aligned", aligned),
        position_sensitive=args.check_bool("position_sensitive", position_sensitive),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def multilevel_roi_align(
    features: Sequence[TensorLike],
    boxes: TensorLike,
    output_size: Pair,
    *,
    spatial_scales: Sequence[float],
    box_indices: TensorLike = None,
    canonical_size: float = 224,
    canonical_level: int = 4,
    sampling_ratio: int = 0,
    aligned: bool = True,
    box_format: str = "xyxy",
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Mask R-CNN's pyramid pooler: `roi_align` of each box from the level that matches its size.

    That level is `floor(canonical_level + log2(sqrt(area) / canonical_size) + 1e-6)`, clamped
    to the levels in `features`.

    Args:
        features: A list of feature maps `[N, H_l, W_l, C]` of one dtype, finest first. Integer and
            bool images give a float32 result.
        boxes: In pixels of the input image: `[K, 4]`; `[K, 5]` with the image index first; or one
            row of boxes per image, `[N, R, 4]` or ragged `[N, (R), 4]`.
        output_size: The number of bins: one integer or `(h, w)`.
        spatial_scales: For each map, the factor from box coordinates to positions on it. Each is
            half of the previous one, and scale `2**-l` is level `l`.
        box_indices: The image index of each `[K, 4]` box, `[K]`. None for the other shapes of
            `boxes`, or if N is 1. Default: None.
        canonical_size: The side, in image pixels, of a square box that belongs to
            `canonical_level`. Default: 224.
        canonical_level: The level of a box of `canonical_size`. Default: 4.
        sampling_ratio: The number of samples per bin along each axis. 0 or less uses the bin's size
            in pixels, rounded up. Default: 0.
        aligned: If True, pixel `y` covers `[y, y + 1]`. If False, which is torchvision's default,
            its center is at `y`, and boxes are at least one pixel wide and high. Default: True.
        box_format: "xyxy", "yxyx", "xywh" with the top-left corner, or "center_xywh".
            Default: "xyxy".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[K, h, w, C]`, `[N, R, h, w, C]` or ragged `[N, (R), h, w, C]`, according to `boxes`.

    >>> pyramid = [tf.zeros([1, 64, 64, 1]), tf.ones([1, 32, 32, 1])]
    >>> boxes = [[0, 0, 100, 100], [0, 0, 112, 112]]
    >>> pooled = multilevel_roi_align(pyramid, boxes, 7, spatial_scales=[1 / 4, 1 / 8])
    >>> pooled[:, 0, 0, 0].numpy()
    array([0., 1.], dtype=float32)
    """
    args = Arguments("multilevel_roi_align")
    if not is_list(features) or not features:
        actual = "an empty list" if is_list(features) else type(features).__name__
        args.raise_type_error("features", "a list of feature maps", actual)
    if not (is_list(spatial_scales) or np.ndim(spatial_scales) == 1):
        args.raise_type_error("spatial_scales", "a list of numbers", repr(spatial_scales))
    feature_maps = args.convert_images(
        {f"features[{i}]": level for i, level in enumerate(features)}
    )
    return _pool_boxes(
        _MULTILEVEL,
        args,
        feature_maps,
        boxes,
        box_indices,
        output_size,
        box_format,
        data_format,
        spatial_scales=[args.format_number("spatial_scales", scale) for scale in spatial_scales],
        canonical_size=args.format_number("canonical_size", canonical_size),
        canonical_level=args.check_integer("canonical_level", canonical_level),
        sampling_ratio=args.check_integer("sampling_ratio", sampling_ratio),
        aligned=args.check_bool("aligned", aligned),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str | None = "bilinear",
    extrapolation_value: float | None = 0.0,
    name: str | None = None,
    *,
    data_format: str = "channels_last",
) -> tf.Tensor:
    """Replaces `tf.image.crop_and_resize`: samples a grid from corner to corner of each box.

    Args:
        image: The image to sample, `[N, H, W, C]`. Integer and bool images give a float32 result.
        boxes: `[K, 4]` as `(y1, x1, y2, x2)`, where 0 is the center of the first pixel and 1 that
            of the last. Boxes may be flipped.
        box_indices: The image index of each box, `[K]`.
        crop_size: The output size: one integer, `(h, w)`, a `TensorShape`, or an integer tensor
            `[2]`.
        method: "bilinear", or "nearest", which rounds halves up. Default: "bilinear".
        extrapolation_value: The value of samples outside the image. Default: 0.0.
        name: The op's name, or None for a generated one. Default: None.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".

    Returns:
        `[K, h, w, C]`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 5, 5, 1])
    >>> crop_and_resize(ramp, [[0, 0, 1, 1]], [0], 2)[0, :, :, 0].numpy()
    array([[ 0.,  4.],
           [20., 24.]], dtype=float32)
    """
    args = Arguments("crop_and_resize")
    (image,) = args.convert_images({"image": image})
    if isinstance(crop_size, int | np.integer):
        crop_size = args.check_pair("crop_size", int(crop_size))
    # `tf.image` reads None as the default, and takes a bool as a number.
    if extrapolation_value is None or isinstance(extrapolation_value, bool):
        extrapolation_value = float(extrapolation_value or 0)
    return _CROP_AND_RESIZE(
        image=image,
        boxes=args.convert_coordinates("boxes", boxes, image),
        box_indices=args.convert_integers("box_indices", box_indices),
        crop_size=args.convert_sizes("crop_size", crop_size),
        Toutput=get_output_dtype(image.dtype),
        method="bilinear" if method is None else args.check_string("method", method),
        extrapolation_value=args.format_number("extrapolation_value", extrapolation_value),
        data_format=args.check_string("data_format", data_format),
        name=name,
    )
