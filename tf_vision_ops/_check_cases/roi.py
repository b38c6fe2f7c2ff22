"""Check cases for the RoI operators."""

from functools import partial

import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo
from tf_vision_ops._check_cases._case import (
    BATCH,
    HEIGHT,
    WIDTH,
    Case,
    create_feature_maps,
)


def _pool_pyramid(fine: tf.Tensor, coarse: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return tvo.multilevel_roi_align(
        [fine, coarse], boxes, 3, spatial_scales=(1, 0.5), canonical_size=6, canonical_level=1
    )


def create_cases(rng: np.random.Generator) -> dict[str, Case]:
    image, other = create_feature_maps(rng, 2)
    # Some boxes are partly outside the image.
    corners = rng.uniform(-2, (WIDTH - 4, HEIGHT - 4), (BATCH, 4, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(1, 12, corners.shape)], axis=-1)
    return {
        "prroi_pool": Case(partial(tvo.prroi_pool, output_size=3), [image], [boxes]),
        "roi_align": Case(partial(tvo.roi_align, output_size=3), [image], [boxes]),
        "multilevel_roi_align": Case(_pool_pyramid, [image, other[:, ::2, ::2]], [boxes]),
        "crop_and_resize": Case(
            partial(tvo.crop_and_resize, box_indices=[0, 1, 1, 0], crop_size=(5, 4)),
            [image],
            [rng.uniform(-0.1, 1.1, (4, 4))],
        ),
    }
