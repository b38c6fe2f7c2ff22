"""The type of a case, and the inputs that several families share."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

# These sizes span several tiles of the kernels, and end in partial tiles.
BATCH, HEIGHT, WIDTH, CHANNELS = 2, 12, 40, 32


@dataclasses.dataclass(frozen=True)
class Case:
    """`function` takes the features, then the coordinates if there are any."""

    function: Callable[..., tf.Tensor]
    features: Sequence[NDArray[np.float64]]
    coordinates: Sequence[NDArray[np.float64]] = ()


def create_feature_maps(rng: np.random.Generator, count: int) -> list[NDArray[np.float64]]:
    return list(rng.normal(size=(count, BATCH, HEIGHT, WIDTH, CHANNELS)))


def create_points(rng: np.random.Generator) -> NDArray[np.float64]:
    """An `(x, y)` position for each pixel. Some are outside the image."""
    return rng.uniform(-2, (WIDTH + 1, HEIGHT + 1), (BATCH, HEIGHT, WIDTH, 2))
