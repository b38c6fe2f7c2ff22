"""The layer for skip connections."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_vision_ops.layers._base import OperatorLayer, register
from tf_vision_ops.ops.crop import crop


@register
class Crop(OperatorLayer):
    """`tf_vision_ops.crop` as a layer, called on `[x, like]`, or on `x` if `shape` is given.

    It keeps the dtype of `x` under any dtype policy.

    Args:
        offsets: The first index of the window: one integer for all cropped axes, one for each, or
            "center". It is required, because a model with the wrong offsets trains without an
            error.
        shape: A size for each cropped axis or for each axis of `x`, or None to use the input
            `like`. An entry of None or -1 keeps everything from the offset on. Default: None.
        axis: The first cropped axis; all later axes are cropped too. None crops all axes except the
            batch and the channels, and needs rank 4 or more. Default: None.
        data_format: "channels_last" or "channels_first". It locates the channel axis if `axis` is
            not given. None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        x: A numeric or bool tensor of rank 1 to 8.
        like: Optional. A tensor of the rank of `x` whose cropped axes give the window's size. Omit
            it if `shape` is given.

    Returns:
        A tensor of the dtype and rank of `x`, with the window's size along the cropped axes.

    >>> Crop(offsets="center")([tf.ones([1, 9, 9, 4]), tf.ones([1, 5, 5, 2])]).shape
    TensorShape([1, 5, 5, 4])
    """

    _function = staticmethod(crop)
    _feature_input_count = 0

    def __init__(
        self,
        *,
        offsets: int | Sequence[int] | str,
        shape: Sequence[int | None] | None = None,
        axis: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())

    def _get_unknown_input_specs(self) -> Any:
        return [tf.TensorSpec(None)] * (2 if self.shape is None else 1)
