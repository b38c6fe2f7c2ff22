"""Times the stereo example's cost volume against the same computation in stock TensorFlow."""

import timeit
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from stereo_matching import WINDOW_SIZE, Array, compute_descriptors, standardize_image

import tf_vision_ops as tvo


@tf.function
def compute_cost_volume(left: tf.Tensor, right: tf.Tensor, num_disparities: int) -> tf.Tensor:
    return tvo.stereo_correlation(left, right, num_disparities, kernel_size=WINDOW_SIZE)


@tf.function
def compute_stock_cost_volume(left: tf.Tensor, right: tf.Tensor, num_disparities: int) -> tf.Tensor:
    """The same values from stock ops, to compare the time."""
    width, margin = left.shape[2], [WINDOW_SIZE // 2] * 2
    right = tf.pad(right, [[0, 0], [0, 0], [num_disparities, 0], [0, 0]])
    planes = [
        tf.reduce_mean(left * right[:, :, start : start + width], 3)
        for start in range(num_disparities, 0, -1)
    ]
    padded = tf.pad(tf.stack(planes, 3), [[0, 0], margin, margin, [0, 0]])
    return tf.nn.avg_pool2d(padded, WINDOW_SIZE, 1, "VALID")


def measure_milliseconds(function: Callable[..., tf.Tensor], *arguments: Any) -> float:
    return 1e3 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=4))


def compare_with_stock(left: Array, right: Array, num_disparities: int) -> None:
    arguments = (
        compute_descriptors(standardize_image(left)),
        compute_descriptors(standardize_image(right)),
        num_disparities,
    )
    plugin_ms, stock_ms = (
        measure_milliseconds(f, *arguments)
        for f in (compute_cost_volume, compute_stock_cost_volume)
    )
    speedup = stock_ms / plugin_ms
    print(f"Cost volume: {plugin_ms:.1f} ms; stock TensorFlow: {stock_ms:.0f} ms ({speedup:.0f}x)")
