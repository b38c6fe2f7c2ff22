"""Check cases for the deformable operators."""

from functools import partial

import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo
from tf_vision_ops._check_cases._case import (
    BATCH,
    CHANNELS,
    HEIGHT,
    WIDTH,
    Case,
    create_feature_maps,
)


def _convolve(image: tf.Tensor, offsets: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The kernel selects one sample per filter, so only the plugin's kernels round."""
    kernel = tf.reshape(tf.eye(9 * CHANNELS, dtype=image.dtype), [3, 3, CHANNELS, -1])
    return tvo.deform_conv2d(image, offsets, kernel, mask, padding="same")


def create_cases(rng: np.random.Generator) -> dict[str, Case]:
    spatial_shapes = [(HEIGHT, WIDTH), (HEIGHT // 2, WIDTH // 2)]
    value = rng.normal(size=(BATCH, np.prod(spatial_shapes, 1).sum(), 2, CHANNELS))
    points = (BATCH, 50, 2, len(spatial_shapes), 4)
    taps = (BATCH, HEIGHT, WIDTH, 2 * 9)
    return {
        "deformable_attention": Case(
            partial(tvo.deformable_attention, spatial_shapes=spatial_shapes),
            [value],
            [rng.uniform(-0.1, 1.1, (*points, 2)), rng.uniform(size=points)],
        ),
        "deform_conv2d": Case(
            _convolve,
            create_feature_maps(rng, 1),
            [rng.uniform(-3, 3, (*taps[:3], 2 * taps[3])), rng.uniform(size=taps)],
        ),
    }
