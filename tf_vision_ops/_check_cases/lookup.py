"""Check cases for the correlation lookup."""

from functools import partial

import numpy as np

import tf_vision_ops as tvo
from tf_vision_ops._check_cases._case import (
    Case,
    create_feature_maps,
    create_points,
)


def create_cases(rng: np.random.Generator) -> dict[str, Case]:
    lookup = partial(tvo.correlation_lookup, radius=2, levels=2)
    return {"correlation_lookup": Case(lookup, create_feature_maps(rng, 2), [create_points(rng)])}
