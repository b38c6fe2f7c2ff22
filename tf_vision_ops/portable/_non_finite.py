"""Keeps NaN and infinite values out of the sums in which their weight is 0."""

import math
from collections.abc import Callable

import tensorflow as tf

# Above any number of terms in a matrix product, and its square is finite in float32.
_NON_FINITE_CODE = 2.0**40


def split_non_finite(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns `values` with 0 for each non-finite element, and the mask of those elements."""
    # tf2onnx lowers a select to products with 0 and 1, unless its condition is an `IsNan` node
    # or one of its branches is a NaN constant.
    constant = tf.stop_gradient(values)
    mask = tf.math.is_nan(constant - constant)
    return tf.where(mask, tf.zeros([], values.dtype), values), mask


def set_nan(mask: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.where(mask, tf.constant(math.nan, values.dtype), values)


def split_non_finite_pixels(image: tf.Tensor, groups: int = 1) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a finite copy of an `[N, H, W, C]` image, and flags of shape `[N, H, W, groups]`.

    Flag `g` is 1 if a channel whose index is `g` modulo `groups` was not finite, and else 0.
    """
    finite_image, mask = split_non_finite(image)
    if groups == 1:
        return finite_image, tf.cast(tf.reduce_any(mask, 3, keepdims=True), image.dtype)
    shape = tf.shape(image)
    flags = tf.reduce_any(tf.reshape(mask, [-1, shape[3] // groups, groups]), 1)
    flags = tf.reshape(flags, [shape[0], shape[1], shape[2], groups])
    return finite_image, tf.cast(flags, image.dtype)


@tf.custom_gradient
def matmul_no_nan(a: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor]]]:
    """`a @ b` in which 0 times a non-finite value is 0, as it is in every derivative.

    Both operands have the same rank. Batch axes broadcast only where their static size is 1.
    """
    (finite_a, mask_a), (finite_b, mask_b) = split_non_finite(a), split_non_finite(b)
    code_a, code_b = (
        tf.where(mask, _NON_FINITE_CODE, tf.cast(tf.not_equal(operand, 0), tf.float32))
        for operand, mask in ((a, mask_a), (b, mask_b))
    )
    product = set_nan(code_a @ code_b > _NON_FINITE_CODE / 2, finite_a @ finite_b)

    def compute_gradients(upstream: tf.Tensor) -> list[tf.Tensor]:
        gradients = (
            matmul_no_nan(upstream, tf.linalg.matrix_transpose(b)),
            matmul_no_nan(tf.linalg.matrix_transpose(a), upstream),
        )
        return [
            tf.reduce_sum(gradient, [i for i, size in enumerate(x.shape[:-2]) if size == 1], True)
            for gradient, x in zip(gradients, (a, b), strict=True)
        ]

    return product, compute_gradients
