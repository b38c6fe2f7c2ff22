"""Layers that sample features at given positions, or add to them there."""

from collections.abc import Sequence
from typing import Any

from tf_vision_ops.layers._base import OperatorLayer, register
from tf_vision_ops.ops.affine_grid import affine_grid
from tf_vision_ops.ops.sampling import grid_sample, resample, splat, warp


class _SamplingLayer(OperatorLayer):
    def __init__(
        self,
        *,
        method: str = "bilinear",
        padding: str = "zeros",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


@register
class Resample(_SamplingLayer):
    """`tf_vision_ops.resample` as a layer, called on `[image, coords]`.

    Args:
        method: "bilinear", "bicubic", or "nearest", which rounds halves up. Default: "bilinear".
        padding: "zeros" treats pixels outside the image as 0. "border" repeats the outermost
            pixels, and "reflection" mirrors the image about their centers. Default: "zeros".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        image: The image to sample, `[N, H, W, C]`, or a volume, `[N, D, H, W, C]`. Integer and bool
            images give a float32 result.
        coords: The positions as `(x, y)` in pixels, `[N, ..., 2]` for either `data_format`. In a
            volume they are `(x, y, z)`.

    Returns:
        `[N, ..., C]`.

    >>> import tensorflow as tf
    >>> Resample()([tf.ones([2, 8, 8, 3]), tf.zeros([2, 100, 2])]).shape
    TensorShape([2, 100, 3])
    """

    _function = staticmethod(resample)


@register
class Warp(_SamplingLayer):
    """`tf_vision_ops.warp` as a layer, called on `[image, flow]`.

    Args:
        method: "bilinear", "bicubic", or "nearest", which rounds halves up. Default: "bilinear".
        padding: "zeros" treats pixels outside the image as 0. "border" repeats the outermost
            pixels, and "reflection" mirrors the image about their centers. Default: "zeros".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        image: The image to sample, `[N, H, W, C]`, or a volume, `[N, D, H, W, C]`. Integer and bool
            images give a float32 result.
        flow: The displacements as `(dx, dy)` in pixels, `[N, H, W, 2]`, or `(dx, dy, dz)` in a
            volume. Its layout follows `data_format`.

    Returns:
        The warped image, of the shape of `image`.

    >>> import tensorflow as tf
    >>> Warp(padding="border")([tf.ones([2, 8, 8, 3]), tf.zeros([2, 8, 8, 2])]).shape
    TensorShape([2, 8, 8, 3])
    """

    _function = staticmethod(warp)


@register
class GridSample(OperatorLayer):
    """`tf_vision_ops.grid_sample` as a layer, called on `[image, grid]`.

    Args:
        method: "bilinear", "bicubic", or "nearest", which rounds halves to even. Default:
            "bilinear".
        padding: "zeros" treats pixels outside the image as 0. "border" repeats the outermost
            pixels, and "reflection" mirrors the image about -1 and 1. Default: "zeros".
        align_corners: Whether -1 and 1 are the centers of the outermost pixels, instead of their
            outer edges. Default: False.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        image: The image to sample, `[N, H, W, C]`, or a volume, `[N, D, H, W, C]`. Integer and bool
            images give a float32 result.
        grid: The positions as `(x, y)` from -1 to 1, `[N, ..., 2]` for either `data_format`. In a
            volume they are `(x, y, z)`.

    Returns:
        `[N, ..., C]`.

    >>> import tensorflow as tf
    >>> GridSample()([tf.ones([2, 8, 8, 3]), tf.zeros([2, 4, 6, 2])]).shape
    TensorShape([2, 4, 6, 3])
    """

    _function = staticmethod(grid_sample)

    def __init__(
        self,
        *,
        method: str = "bilinear",
        padding: str = "zeros",
        align_corners: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


@register
class AffineGrid(OperatorLayer):
    """`tf_vision_ops.affine_grid` as a layer, called on `theta`.

    It keeps the precision of `theta` under any dtype policy.

    Args:
        size: The output's `(H, W)` or `(D, H, W)`.
        align_corners: Whether -1 and 1 are the centers of the outermost pixels, instead of their
            outer edges. Default: False.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        theta: The matrices, `[N, 2, 3]`, or `[N, 3, 4]` for volumes. They map the output's
            positions to the input's.

    Returns:
        `[N, H, W, 2]` or `[N, D, H, W, 3]`.

    >>> import tensorflow as tf
    >>> AffineGrid((4, 6))(tf.eye(2, 3, batch_shape=[5])).shape
    TensorShape([5, 4, 6, 2])
    """

    _function = staticmethod(affine_grid)
    _feature_input_count = 0

    def __init__(self, size: Sequence[int], *, align_corners: bool = False, **kwargs: Any) -> None:
        super().__init__(locals())


@register
class Splat(OperatorLayer):
    """`tf_vision_ops.splat` as a layer, called on `[image, flow]` or `[image, flow, weights]`.

    Args:
        normalize: Whether to divide each output pixel by its total weight. Where that is 0, the
            output is 0. Default: False.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        image: The values to move, `[N, H, W, C]`.
        flow: The displacements as `(dx, dy)` in pixels, `[N, H, W, 2]`. Its layout follows
            `data_format`. A pixel whose flow is not finite adds nothing.
        weights: Optional. A factor for each pixel, `[N, H, W, 1]`. Its layout follows
            `data_format`.

    Returns:
        The warped image, of the shape of `image`.

    >>> import tensorflow as tf
    >>> Splat(normalize=True)([tf.ones([2, 8, 8, 3]), tf.zeros([2, 8, 8, 2])]).shape
    TensorShape([2, 8, 8, 3])
    """

    _function = staticmethod(splat)

    def __init__(
        self, *, normalize: bool = False, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(locals())
