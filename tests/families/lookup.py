"""Test problems of `correlation_lookup`."""

import numpy as np

from tests.problems import Problem, make_coords, make_feature_pair, make_features


def _make_sweep_problem(seed):
    rng = np.random.default_rng(seed)
    channels = [1, 3, 16, 37, 270][seed % 5]
    shape = (rng.integers(1, 3), *rng.choice([1, 6, 13], 2))
    coords = make_coords(*shape, max_offset=rng.choice([0.5, 2, 25]), rng=rng)
    inputs = [
        make_features(*shape, channels),
        make_features(shape[0], *rng.choice([4, 9, 15], 2), channels),
        coords,
    ]
    radius, levels = rng.choice([0, 1, 4, 9]), rng.integers(1, 4)
    return Problem("correlation_lookup", inputs, radius=radius, levels=levels, stereo=seed % 3 == 0)


def _make_lookup(shape, max_offset, **options):
    return Problem(
        "correlation_lookup",
        [*make_feature_pair(*shape), make_coords(*shape[:3], max_offset=max_offset)],
        **options,
    )


PROBLEMS = [
    Problem(
        "correlation_lookup",
        [make_features(2, 5, 6, 7), make_features(2, 7, 9, 7), make_coords(2, 5, 6)],
        radius=2,
        levels=2,
    ),
    Problem(
        "correlation_lookup",
        [make_features(1, 3, 13, 20), make_features(1, 3, 13, 20), make_coords(1, 3, 13)],
        radius=3,
        levels=3,
        stereo=True,
    ),
]

TENSOR_CORE_PROBLEMS = [
    _make_lookup((1, 9, 13, 40), 1, levels=3),
    _make_lookup((2, 5, 9, 136), 20, levels=2, radius=2),
    _make_lookup((1, 2, 37, 16), 3, levels=3, stereo=True),
]

SWEEP_PROBLEMS = [
    *map(_make_sweep_problem, range(20)),
    Problem(
        "correlation_lookup",
        [*make_feature_pair(1, 18, 35, 8), make_coords(1, 18, 35, max_offset=1)],
        levels=5,
    ),
    # On the CPU, several cells along each axis, and several bands of `b`'s gradient.
    _make_lookup((1, 37, 20, 19), 3, levels=1),
    _make_lookup((1, 6, 70, 16), 3, levels=2, stereo=True),
]

MULTITHREADED_PROBLEMS = [
    Problem(
        "correlation_lookup", [*make_feature_pair(1, 30, 40, 40), make_coords(1, 30, 40)], levels=3
    ),
]


ATTRIBUTE_LIMITS = [("correlation_lookup", "radius", 64), ("correlation_lookup", "levels", 16)]


def draw_problem(operator, shape, sampler):
    inputs = [
        make_features(*shape, rng=sampler.rng),
        make_features(shape[0], *sampler.choose_pair([4, 5, 11]), shape[3], rng=sampler.rng),
        make_coords(*shape[:3], max_offset=sampler.choose([1, 4, 40]), rng=sampler.rng),
    ]
    options = sampler.choose_options(radius=[0, 1, 4], levels=[1, 2, 3], stereo=[False, True])
    return Problem(operator, inputs, **options)
