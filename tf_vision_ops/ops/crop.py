"""The Crop layer of Caffe, for skip connections."""

import tensorflow as tf

from tf_vision_ops._arguments import Arguments, TensorLike, is_list
from tf_vision_ops._operator import Operator
from tf_vision_ops.portable import crop as stock

_CROP = Operator("Crop", stock.crop)


@tf.autograph.experimental.do_not_convert
def crop(
    x: TensorLike,
    *,
    offsets: TensorLike,
    like: TensorLike = None,
    shape: TensorLike = None,
    axis: int | None = None,
    data_format: str = "channels_last",
    name: str | None = None,
) -> tf.Tensor:
    """Extracts a window of `x`. Exactly one of `like` and `shape` gives its size.

    Args:
        x: A numeric or bool tensor of rank 1 to 8.
        offsets: The first index of the window: one integer for all cropped axes, one for each, or
            "center". It is required, because a model with the wrong offsets trains without an
            error.
        like: A tensor of the rank of `x` whose cropped axes give the window's size, or None to use
            `shape`. Default: None.
        shape: A size for each cropped axis or for each axis of `x`, or None to use `like`. An entry
            of None or -1 keeps everything from the offset on. Default: None.
        axis: The first cropped axis; all later axes are cropped too. None crops all axes except the
            batch and the channels, and needs rank 4 or more. Default: None.
        data_format: "channels_last" or "channels_first". It locates the channel axis when `axis` is
            None. Default: "channels_last".
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        A tensor of the dtype and rank of `x`, with the window's size along the cropped axes.

    >>> ramp = tf.reshape(tf.range(25), [1, 5, 5, 1])
    >>> crop(ramp, shape=(2, 2), offsets="center")[0, :, :, 0].numpy()
    array([[ 6,  7],
           [11, 12]], dtype=int32)
    """
    args = Arguments("crop")
    x = args.convert_tensor("x", x)
    if not (x.dtype.is_numeric or x.dtype.is_bool):
        args.raise_type_error("x", "numeric or bool", x.dtype.name)
    is_centered = isinstance(offsets, str)
    if is_centered and offsets != "center":
        raise ValueError(f'crop: `offsets` must be integers or "center", got {offsets!r}')
    if isinstance(shape, tf.TensorShape):
        shape = args.convert_to_list("shape", shape)
    if is_list(shape):
        shape = [-1 if size is None else size for size in shape]
    return _CROP(
        x=x,
        like=[] if like is None else [args.convert_tensor("like", like)],
        shape=[] if shape is None else [args.convert_sizes("shape", shape)],
        offsets=[] if is_centered else [args.convert_sizes("offsets", offsets)],
        axis=[] if axis is None else [args.check_integer("axis", axis)],
        data_format=args.check_string("data_format", data_format),
        name=name,
    )
