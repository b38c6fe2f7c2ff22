"""RAFT's correlation lookup."""

import tensorflow as tf

from tf_vision_ops._arguments import Arguments, TensorLike
from tf_vision_ops._operator import Operator
from tf_vision_ops.portable import lookup as stock

_LOOKUP = Operator("CorrelationLookup", stock.correlation_lookup)


@tf.autograph.experimental.do_not_convert
def correlation_lookup(
    a: TensorLike,
    b: TensorLike,
    coords: TensorLike,
    *,
    radius: int = 4,
    levels: int = 4,
    stereo: bool = False,
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """RAFT's correlation pyramid and lookup in one step, with memory linear in the pixel count.

    Channel `l * D**2 + (dx + radius) * D + (dy + radius)` is the dot product of `a` with level `l`
    of `b` at `coords / 2**l + (dx, dy)`, divided by `sqrt(C)`. Pixels outside a level are 0.

    Args:
        a: Floating-point features, `[N, H, W, C]`.
        b: Features of the same dtype, `[N, H', W', C]`.
        coords: For each pixel of `a`, an `(x, y)` position in pixels of `b`, `[N, H, W, 2]`. Its
            layout follows `data_format`.
        radius: The window's radius in pixels of each level. The window's side is
            `D = 2 * radius + 1`. Default: 4.
        levels: The number of pyramid levels. Level 0 is `b`, and each further level is the 2x2 mean
            of the previous one. Default: 4.
        stereo: If True, the window and the means extend along x only, as in RAFT-Stereo.
            Default: False.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, H, W, levels * D**2]`, or with `stereo` `[N, H, W, levels * D]`.

    >>> features = tf.ones([1, 16, 16, 64])
    >>> correlation_lookup(features, features, tf.zeros([1, 16, 16, 2])).shape
    TensorShape([1, 16, 16, 324])
    """
    args = Arguments("correlation_lookup")
    features = args.convert_features(a=a, b=b)
    return _LOOKUP(
        **features,
        coords=args.convert_coordinates("coords", coords, features["a"]),
        radius=args.check_integer("radius", radius),
        levels=args.check_integer("levels", levels),
        stereo=args.check_bool("stereo", stereo),
        data_format=args.check_string("data_format", data_format),
        name=name,
    )
