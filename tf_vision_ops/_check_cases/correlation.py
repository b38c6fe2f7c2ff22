"""Check cases for the cost volumes."""

from functools import partial

import numpy as np

import tf_vision_ops as tvo
from tf_vision_ops._check_cases._case import (
    Case,
    create_feature_maps,
)


def create_cases(rng: np.random.Generator) -> dict[str, Case]:
    pair = create_feature_maps(rng, 2)
    return {
        "correlation": Case(partial(tvo.correlation, max_displacement=2), pair),
        "fast_xcor": Case(partial(tvo.fast_xcor, delta=1, stride_h=2, stride_w=2), pair),
        "stereo_correlation": Case(
            partial(tvo.stereo_correlation, num_disparities=6, kernel_size=3), pair
        ),
    }
