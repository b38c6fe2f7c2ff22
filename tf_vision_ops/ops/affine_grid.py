"""The positions of an affine transform, for `grid_sample`. It needs only stock ops."""

from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import Arguments, TensorLike, is_list
from tf_vision_ops.portable._layout import create_range

# Beyond this, adjacent pixels have the same position in float32.
_MAX_SIZE = 2**24


def _convert_size(args: Arguments, size: TensorLike, axis_count: int | None) -> list[Any]:
    """Returns a Python integer for each size that is known, and a scalar tensor for the others."""
    tensor = args.convert_sizes("size", size)
    if not tensor.shape.is_fully_defined() and tensor.shape.is_compatible_with([axis_count]):
        tensor = tf.reshape(tensor, [axis_count or 2])
    if tensor.shape not in ([2], [3]):
        raise ValueError(
            f"affine_grid: `size` must be (H, W) or (D, H, W), got shape {tensor.shape}"
        )
    sizes = []
    for item in size if is_list(size) else tf.unstack(tensor):
        item_tensor = args.convert_sizes("size", item)
        value = tf.get_static_value(item_tensor)
        if value is not None and not 1 <= value <= _MAX_SIZE:
            raise ValueError(f"affine_grid: `size` must be from 1 to {_MAX_SIZE}, got {value}")
        sizes.append(item_tensor if value is None else int(value))
    return sizes


@tf.autograph.experimental.do_not_convert
def affine_grid(
    theta: TensorLike,
    size: TensorLike,
    *,
    align_corners: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """The grid `theta @ (x, y, 1)` for `grid_sample`, as PyTorch's function of this name.

    Args:
        theta: The matrices, `[N, 2, 3]`, or `[N, 3, 4]` for volumes. They map the output's
            positions to the input's.
        size: The output's `(H, W)` or `(D, H, W)`, as integers or an integer tensor.
        align_corners: Whether -1 and 1 are the centers of the outermost pixels, instead of their
            outer edges. Default: False.
        name: The op's name, or None for a generated one. Default: None.

    Returns:
        `[N, H, W, 2]` or `[N, D, H, W, 3]`, in float64 if `theta` is, and otherwise in float32.

    >>> affine_grid([[[1, 0, 0], [0, 1, 0]]], (1, 2))[0, 0].numpy()
    array([[-0.5,  0. ],
           [ 0.5,  0. ]], dtype=float32)
    """
    args = Arguments("affine_grid")
    align_corners = args.check_bool("align_corners", align_corners)
    with tf.name_scope(name or "affine_grid"):
        theta = args.convert_tensor("theta", theta)
        theta = args.convert_coordinates("theta", theta, theta)
        sizes = _convert_size(args, size, theta.shape[1] if theta.shape.rank == 3 else None)
        axis_count = len(sizes)
        if not theta.shape.is_compatible_with([None, axis_count, axis_count + 1]):
            raise ValueError(
                f"affine_grid: `theta` must have shape [N, {axis_count}, {axis_count + 1}] for "
                f"a `size` of {axis_count} axes, got {theta.shape}"
            )
        # These ops check the sizes that are unknown here. LiteRT has no `EnsureShape`.
        batch = (theta.shape[0] if theta.shape.rank else None) or tf.shape(theta)[0]
        *columns, grid = (
            tf.reshape(column, [batch, *[1] * axis_count, axis_count])
            for column in tf.unstack(theta, axis_count + 1, axis=2)
        )
        # A matrix product would round float32 to TF32 on a GPU.
        for axis, (column, length) in enumerate(zip(columns[::-1], sizes, strict=True)):
            indices = create_range(length, theta.dtype, [-1, *[1] * (axis_count - axis)])
            last = tf.cast(length - 1, theta.dtype)
            extent = tf.maximum(last, 1) if align_corners else last + 1
            grid += column * ((2 * indices - last) / extent)
        return grid
