"""Cost volumes for optical flow and stereo."""

from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import Arguments, Pair, TensorLike
from tf_vision_ops._operator import Attrs, Operator
from tf_vision_ops.portable import correlation as stock


def _get_linear_attrs(attrs: Attrs) -> Attrs | None:
    return attrs if attrs["is_multiply"] else None


_CORRELATION = Operator("Correlation", stock.correlation, linear_part=_get_linear_attrs)
_FAST_XCOR = Operator("FastXCor", stock.fast_xcor)
_STEREO_CORRELATION = Operator(
    "StereoCorrelation", stock.stereo_correlation, linear_part=_get_linear_attrs
)


def _convert_shared_options(
    args: Arguments,
    kernel_size: Pair,
    is_multiply: bool,
    groups: int | None,
    normalize: bool,
    data_format: str,
) -> dict[str, Any]:
    return {
        "kernel_size": args.check_pair("kernel_size", kernel_size),
        "is_multiply": args.check_bool("is_multiply", is_multiply),
        "groups": [] if groups is None else [args.check_integer("groups", groups)],
        "normalize": args.check_bool("normalize", normalize),
        "data_format": args.check_string("data_format", data_format),
    }


@tf.autograph.experimental.do_not_convert
def correlation(
    a: TensorLike,
    b: TensorLike,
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
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """The cost volume of FlowNet and PWC-Net.

    Compares each pixel of `a` with the pixels of `b` on a grid of displacements around it.
    Pixels outside either map are 0.

    Args:
        a: Floating-point features, `[N, H, W, C]`.
        b: Features of the same shape and dtype as `a`.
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
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, h, w, Dy * Dx]`, with the horizontal displacement varying fastest. With `groups`,
        `[N, Dy * Dx, h, w, groups]`.

    >>> ones = tf.ones([1, 8, 8, 16])
    >>> volume = correlation(ones, ones, max_displacement=1)
    >>> volume[0, 0, 0].numpy()  # Above and left of the first pixel, `b` is 0.
    array([0., 0., 0., 0., 1., 1., 0., 1., 1.], dtype=float32)
    """
    args = Arguments("correlation")
    return _CORRELATION(
        **args.convert_features(a=a, b=b),
        max_displacement=args.check_pair("max_displacement", max_displacement),
        stride1=args.check_pair("stride1", stride1),
        stride2=args.check_pair("stride2", stride2),
        padding=[] if padding is None else args.check_pair("padding", padding),
        ceil_mode=args.check_bool("ceil_mode", ceil_mode),
        **_convert_shared_options(args, kernel_size, is_multiply, groups, normalize, data_format),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def fast_xcor(
    input: TensorLike,
    filter: TensorLike,
    delta: int,
    stride_h: int = 1,
    stride_w: int = 1,
    name: str | None = None,
) -> tf.Tensor:
    """Local cross-correlation, with an axis for each direction of displacement.

    `out[n, y, x, p, q]` is the mean over channels of `input[n, y, x]` times
    `filter[n, y + stride_h * (p - delta), x + stride_w * (q - delta)]`, which is 0 outside.

    Args:
        input: Floating-point features, always `[N, H, W, C]`.
        filter: Features of the same shape and dtype as `input`.
        delta: The number of displacements to each side.
        stride_h: The vertical spacing of the displacements, in pixels. Default: 1.
        stride_w: The horizontal spacing of the displacements, in pixels. Default: 1.
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, H, W, 2 * delta + 1, 2 * delta + 1]`, with the vertical displacement first.

    >>> fast_xcor(tf.ones([1, 6, 8, 3]), tf.ones([1, 6, 8, 3]), 2).shape
    TensorShape([1, 6, 8, 5, 5])
    """
    args = Arguments("fast_xcor")
    return _FAST_XCOR(
        **args.convert_features(input=input, filter=filter),
        delta=args.check_integer("delta", delta),
        stride_h=args.check_integer("stride_h", stride_h),
        stride_w=args.check_integer("stride_w", stride_w),
        name=name,
    )


@tf.autograph.experimental.do_not_convert
def stereo_correlation(
    left: TensorLike,
    right: TensorLike,
    num_disparities: int,
    *,
    kernel_size: Pair = 1,
    is_multiply: bool = True,
    groups: int | None = None,
    normalize: bool = True,
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """The cost volume of a rectified stereo pair.

    `out[n, y, x, d]` compares the window centered on `left[n, y, x]` with the window centered on
    `right[n, y, x - d]`. Pixels outside either map are 0.

    Args:
        left: Floating-point features of the left image, `[N, H, W, C]`.
        right: Features of the right image, of the same shape and dtype.
        num_disparities: The number of disparities, D. They run from 0 to D - 1.
        kernel_size: The size of the window over which comparisons are summed: one odd integer or
            `(height, width)`. Default: 1.
        is_multiply: If True, compare by products. If False, by absolute differences. Default: True.
        groups: The number of equal channel groups, each with its own cost volume. None compares all
            channels together, and the result has no group axis. Default: None.
        normalize: If True, divide each sum by the window's area times the channels of a group.
            Default: True.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, H, W, D]`, or with `groups` `[N, D, H, W, groups]`.

    >>> left = tf.reshape([0.0, 0.0, 1.0], [1, 1, 3, 1])
    >>> right = tf.reshape([1.0, 0.0, 0.0], [1, 1, 3, 1])
    >>> stereo_correlation(left, right, 3)[0, 0, 2].numpy()
    array([0., 0., 1.], dtype=float32)
    """
    args = Arguments("stereo_correlation")
    return _STEREO_CORRELATION(
        **args.convert_features(left=left, right=right),
        num_disparities=args.check_integer("num_disparities", num_disparities),
        **_convert_shared_options(args, kernel_size, is_multiply, groups, normalize, data_format),
        name=name,
    )
