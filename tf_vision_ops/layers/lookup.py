"""The layer for RAFT's correlation lookup."""

from typing import Any

from tf_vision_ops.layers._base import OperatorLayer, register
from tf_vision_ops.ops.lookup import correlation_lookup


@register
class CorrelationLookup(OperatorLayer):
    """`tf_vision_ops.correlation_lookup` as a layer, called on `[a, b, coords]`.

    Args:
        radius: The window's radius in pixels of each level. The window's side is
            `D = 2 * radius + 1`. Default: 4.
        levels: The number of pyramid levels. Level 0 is `b`, and each further level is the 2x2 mean
            of the previous one. Default: 4.
        stereo: If True, the window and the means extend along x only, as in RAFT-Stereo.
            Default: False.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        a: Floating-point features, `[N, H, W, C]`.
        b: Features of the same dtype, `[N, H', W', C]`.
        coords: For each pixel of `a`, an `(x, y)` position in pixels of `b`, `[N, H, W, 2]`. Its
            layout follows `data_format`.

    Returns:
        `[N, H, W, levels * D**2]`, or with `stereo` `[N, H, W, levels * D]`.

    >>> import tensorflow as tf
    >>> features, coords = tf.ones([1, 16, 16, 64]), tf.zeros([1, 16, 16, 2])
    >>> CorrelationLookup(radius=3, levels=2)([features, features, coords]).shape
    TensorShape([1, 16, 16, 98])
    """

    _function = staticmethod(correlation_lookup)
    _feature_input_count = 2

    def __init__(
        self,
        *,
        radius: int = 4,
        levels: int = 4,
        stereo: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())
