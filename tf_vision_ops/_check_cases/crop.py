"""Check cases for `crop`."""

from functools import partial

import numpy as np

import tf_vision_ops as tvo
from tf_vision_ops._check_cases._case import (
    Case,
    create_feature_maps,
)


def create_cases(rng: np.random.Generator) -> dict[str, Case]:
    crop = partial(tvo.crop, shape=(7, 21), offsets=(2, 5))
    return {"crop": Case(crop, create_feature_maps(rng, 1))}
