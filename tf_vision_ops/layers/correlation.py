"""Layers for cost volumes."""

import warnings
from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import Pair, TensorLike
from tf_vision_ops._keras import keras
from tf_vision_ops.layers._base import OperatorLayer, register
from tf_vision_ops.ops.correlation import correlation, fast_xcor, stereo_correlation


@register
class Correlation(OperatorLayer):
    """`tf_vision_ops.correlation` as a layer, called on `[a, b]`.

    Args:
        max_displacement: The largest displacement in pixels: one integer or `(y, x)`.
        kernel_size: The size of the window over which comparisons are summed: one odd integer or
            `(height, width)`. Default: 1.
        stride1: The spacing of the output pixels: one integer or `(y, x)`. Default: 1.
        stride2: The spacing of the displacements: one integer or `(y, x)`. Each axis has
            `D = 2 * (max_displacement // stride2) + 1` displacements. Default: 1.
        padding: The zero padding on each side: one integer or `(y, x)`. The output has
            `(H + 2 * (padding - max_displacement - kernel_size // 2)) / stride1` rows. None gives
            `ceil(H / stride1)` rows, like "SAME". Default: None.
        is_multiply: If True, compare by products. If False, by absolute differences. Default: True.
        ceil_mode: If True, an explicit `padding` rounds the output size up instead of down.
            Default: False.
        groups: The number of equal channel groups, each with its own cost volume. None compares all
            channels together, and the result has no group axis. Default: None.
        normalize: If True, divide each sum by the window's area times the channels of a group.
            Default: True.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        a: Floating-point features, `[N, H, W, C]`.
        b: Features of the same shape and dtype as `a`.

    Returns:
        `[N, h, w, Dy * Dx]`, with the horizontal displacement varying fastest. With `groups`,
        `[N, Dy * Dx, h, w, groups]`.

    >>> Correlation(max_displacement=4)([tf.ones([1, 8, 8, 3])] * 2).shape
    TensorShape([1, 8, 8, 81])
    """

    _function = staticmethod(correlation)
    _feature_input_count = 2

    def __init__(
        self,
        *,
        max_displacement: Pair,
        kernel_size: Pair = 1,
        stride1: Pair = 1,
        stride2: Pair = 1,
        padding: Pair | None = None,
        is_multiply: bool = True,
        ceil_mode: bool = False,
        groups: int | None = None,
        normalize: bool = True,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


def correlation_cost(
    a: TensorLike, b: TensorLike, stride_1: int, stride_2: int, pad: int, **options: Any
) -> tf.Tensor:
    """`correlation` with the argument names and the rounding of TensorFlow Addons."""
    return correlation(
        a, b, stride1=stride_1, stride2=stride_2, padding=pad, ceil_mode=True, **options
    )


@register
class CorrelationCost(OperatorLayer):
    """Replaces TensorFlow Addons' layer of this name. It is called on `[a, b]`.

    It is `Correlation` with `ceil_mode=True` and Addons' argument names.

    Args:
        kernel_size: The odd side of the window over which products are averaged.
        max_displacement: The largest displacement in pixels.
        stride_1: The spacing of the output pixels.
        stride_2: The spacing of the displacements. Each axis has
            `D = 2 * (max_displacement // stride_2) + 1` displacements.
        pad: The zero padding on each side. The output has
            `h = ceil((H + 2 * (pad - max_displacement - kernel_size // 2)) / stride_1)` rows.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        a: Floating-point features, `[N, H, W, C]`.
        b: Features of the same shape and dtype as `a`.

    Returns:
        `[N, h, w, D * D]`, with the horizontal displacement varying fastest.

    >>> CorrelationCost(1, 4, 1, 2, 4)([tf.ones([1, 8, 8, 3])] * 2).shape
    TensorShape([1, 8, 8, 25])
    """

    _function = staticmethod(correlation_cost)
    _feature_input_count = 2

    def __init__(
        self,
        kernel_size: int,
        max_displacement: int,
        stride_1: int,
        stride_2: int,
        pad: int,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


# The name under which Keras files store Addons' layer. Saving still writes this package's name.
keras.utils.get_custom_objects().setdefault("Addons>CorrelationCost", CorrelationCost)


@register
class FastXCor(OperatorLayer):
    """`tf_vision_ops.fast_xcor` as a layer, called on `[input, filter]`.

    Args:
        delta: The number of displacements to each side.
        stride_h: The vertical spacing of the displacements, in pixels. Default: 1.
        stride_w: The horizontal spacing of the displacements, in pixels. Default: 1.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        input: Floating-point features, always `[N, H, W, C]`.
        filter: Features of the same shape and dtype as `input`.

    Returns:
        `[N, H, W, 2 * delta + 1, 2 * delta + 1]`, with the vertical displacement first.

    >>> FastXCor(2)([tf.ones([1, 6, 8, 3])] * 2).shape
    TensorShape([1, 6, 8, 5, 5])
    """

    _function = staticmethod(fast_xcor)
    _feature_input_count = 2

    def __init__(self, delta: int, stride_h: int = 1, stride_w: int = 1, **kwargs: Any) -> None:
        super().__init__(locals())
        if keras.backend.image_data_format() == "channels_first":
            warnings.warn(
                "FastXCor reads its inputs as [N, H, W, C], although Keras' image data format is "
                "channels_first. For [N, C, H, W] inputs, use the Correlation layer.",
                stacklevel=2,
            )


@register
class StereoCorrelation(OperatorLayer):
    """`tf_vision_ops.stereo_correlation` as a layer, called on `[left, right]`.

    Args:
        num_disparities: The number of disparities, D. They run from 0 to D - 1.
        kernel_size: The size of the window over which comparisons are summed: one odd integer or
            `(height, width)`. Default: 1.
        is_multiply: If True, compare by products. If False, by absolute differences. Default: True.
        groups: The number of equal channel groups, each with its own cost volume. None compares all
            channels together, and the result has no group axis. Default: None.
        normalize: If True, divide each sum by the window's area times the channels of a group.
            Default: True.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        left: Floating-point features of the left image, `[N, H, W, C]`.
        right: Features of the right image, of the same shape and dtype.

    Returns:
        `[N, H, W, D]`, or with `groups` `[N, D, H, W, groups]`.

    >>> StereoCorrelation(12, groups=2)([tf.ones([1, 6, 32, 8])] * 2).shape
    TensorShape([1, 12, 6, 32, 2])
    """

    _function = staticmethod(stereo_correlation)
    _feature_input_count = 2

    def __init__(
        self,
        num_disparities: int,
        *,
        kernel_size: Pair = 1,
        is_multiply: bool = True,
        groups: int | None = None,
        normalize: bool = True,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())
