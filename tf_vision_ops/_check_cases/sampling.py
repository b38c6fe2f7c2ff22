"""Check cases for the sampling operators."""

from functools import partial

import numpy as np

import tf_vision_ops as tvo
from tf_vision_ops._check_cases._case import (
    Case,
    create_feature_maps,
    create_points,
)


def create_cases(rng: np.random.Generator) -> dict[str, Case]:
    image, points = create_feature_maps(rng, 1), create_points(rng)
    flow = rng.uniform(-3, 3, points.shape)
    grid = rng.uniform(-1.2, 1.2, points.shape)
    weights = rng.uniform(0.5, 2, (*points.shape[:-1], 1))
    return {
        "resample": Case(tvo.resample, image, [points]),
        "warp": Case(partial(tvo.warp, padding="border"), image, [flow]),
        "grid_sample": Case(
            partial(tvo.grid_sample, method="bicubic", padding="reflection"), image, [grid]
        ),
        "splat": Case(tvo.splat, image, [flow, weights]),
    }
