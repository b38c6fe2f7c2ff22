"""Operators that sample a feature map at given positions, or add to it there."""

from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import Arguments, TensorLike
from tf_vision_ops._dtypes import get_output_dtype
from tf_vision_ops._operator import Operator
from tf_vision_ops.portable import sampling as stock

_RESAMPLE = Operator("Resample", stock.resample)
_WARP = Operator("Warp", stock.warp)
_GRID_SAMPLE = Operator("GridSample", stock.grid_sample)
_SPLAT = Operator("Splat", stock.splat)


def _convert_shared_arguments(
    args: Arguments, image: tf.Tensor, method: str, padding: str, data_format: str
) -> dict[str, Any]:
    return {
        "image": image,
        "Toutput": get_output_dtype(image.dtype),
        "method": args.check_string("method", method),
        "padding": args.check_string("padding", padding),
        "data_format": args.check_string("data_format", data_format),
    }


@tf.autograph.experimental.do_not_convert
def resample(
    image: TensorLike,
    coords: TensorLike,
    *,
    method: str = "bilinear",
    padding: str = "zeros",
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """Samples `image` at `coords`. The center of pixel `(x, y)` is at position `(x, y)`.

    Args:
        image: The image to sample, `[N, H, W, C]`, or a volume, `[N, D, H, W, C]`. Integer and bool
            images give a float32 result.
        coords: The positions as `(x, y)` in pixels, `[N, ..., 2]` for either `data_format`. In a
            volume they are `(x, y, z)`.
        method: "bilinear", "bicubic", or "nearest", which rounds halves up. Default: "bilinear".
        padding: "zeros" treats pixels outside the image as 0. "border" repeats the outermost
            pixels, and "reflection" mirrors the image about their centers. Default: "zeros".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, ..., C]`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 5, 5, 1])
    >>> resample(ramp, [[[0.5, 1.0], [4.5, 0.0]]])[0, :, 0].numpy()
    array([5.5, 2. ], dtype=float32)
    """
    args = Arguments("resample")
    (image,) = args.convert_images({"image": image})
    return _RESAMPLE(
        coords=args.convert_coordinates("coords", coords, image),
        **_convert_shared_arguments(args, image, method, padding, data_format),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def warp(
    image: TensorLike,
    flow: TensorLike,
    *,
    method: str = "bilinear",
    padding: str = "zeros",
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """Backward warping: `out[n, y, x]` is `image[n, y + dy, x + dx]`.

    A zero flow returns the image bit for bit.

    Args:
        image: The image to sample, `[N, H, W, C]`, or a volume, `[N, D, H, W, C]`. Integer and bool
            images give a float32 result.
        flow: The displacements as `(dx, dy)` in pixels, `[N, H, W, 2]`, or `(dx, dy, dz)` in a
            volume. Its layout follows `data_format`.
        method: "bilinear", "bicubic", or "nearest", which rounds halves up. Default: "bilinear".
        padding: "zeros" treats pixels outside the image as 0. "border" repeats the outermost
            pixels, and "reflection" mirrors the image about their centers. Default: "zeros".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        The warped image, of the shape of `image`.

    >>> row = tf.reshape([1.0, 2.0, 3.0], [1, 1, 3, 1])
    >>> warp(row, tf.broadcast_to([1.0, 0.0], [1, 1, 3, 2]))[0, 0, :, 0].numpy()
    array([2., 3., 0.], dtype=float32)
    """
    args = Arguments("warp")
    (image,) = args.convert_images({"image": image})
    return _WARP(
        flow=args.convert_coordinates("flow", flow, image, allow_half=True),
        **_convert_shared_arguments(args, image, method, padding, data_format),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def grid_sample(
    image: TensorLike,
    grid: TensorLike,
    *,
    method: str = "bilinear",
    padding: str = "zeros",
    align_corners: bool = False,
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """Samples `image` at normalized positions, with the values and gradients of PyTorch's function.

    Args:
        image: The image to sample, `[N, H, W, C]`, or a volume, `[N, D, H, W, C]`. Integer and bool
            images give a float32 result.
        grid: The positions as `(x, y)` from -1 to 1, `[N, ..., 2]` for either `data_format`. In a
            volume they are `(x, y, z)`.
        method: "bilinear", "bicubic", or "nearest", which rounds halves to even. Default:
            "bilinear".
        padding: "zeros" treats pixels outside the image as 0. "border" repeats the outermost
            pixels, and "reflection" mirrors the image about -1 and 1. Default: "zeros".
        align_corners: Whether -1 and 1 are the centers of the outermost pixels, instead of their
            outer edges. Default: False.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, ..., C]`.

    >>> ramp = tf.reshape(tf.range(25.0), [1, 5, 5, 1])
    >>> grid_sample(ramp, [[[0.0, 0.0], [1.0, -1.0]]], align_corners=True)[0, :, 0].numpy()
    array([12.,  4.], dtype=float32)
    """
    args = Arguments("grid_sample")
    (image,) = args.convert_images({"image": image})
    return _GRID_SAMPLE(
        grid=args.convert_coordinates("grid", grid, image),
        align_corners=args.check_bool("align_corners", align_corners),
        **_convert_shared_arguments(args, image, method, padding, data_format),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def splat(
    image: TensorLike,
    flow: TensorLike,
    weights: TensorLike | None = None,
    *,
    normalize: bool = False,
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """Forward warping: adds `image[n, y, x]` to the four pixels around `(x + dx, y + dy)`.

    It is the transpose of bilinear `warp` with zero padding.

    Args:
        image: The values to move, `[N, H, W, C]`.
        flow: The displacements as `(dx, dy)` in pixels, `[N, H, W, 2]`. Its layout follows
            `data_format`. A pixel whose flow is not finite adds nothing.
        weights: A factor for each pixel, `[N, H, W, 1]`, or None for ones. Its layout follows
            `data_format`. Default: None.
        normalize: Whether to divide each output pixel by its total weight. Where that is 0, the
            output is 0. Default: False.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        The warped image, of the shape of `image`.

    >>> row = tf.reshape([2.0, 4.0, 0.0], [1, 1, 3, 1])
    >>> flow = [[[[1, 0], [0, 0], [0, 0]]]]
    >>> splat(row, flow, normalize=True)[0, 0, :, 0].numpy()
    array([0., 3., 0.], dtype=float32)
    """
    args = Arguments("splat")
    image = args.convert_features(image=image)["image"]
    return _SPLAT(
        image=image,
        flow=args.convert_coordinates("flow", flow, image, allow_half=True),
        weights=[]
        if weights is None
        else [args.convert_coordinates("weights", weights, image, allow_half=True)],
        normalize=args.check_bool("normalize", normalize),
        data_format=args.check_string("data_format", data_format),
        name=name,
    )
