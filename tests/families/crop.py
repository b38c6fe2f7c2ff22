"""Test problems of `crop`."""

import numpy as np

from tests.problems import Problem, make_features


def _make_sweep_problem(seed):
    rng = np.random.default_rng(seed)
    rank = seed % 8 + 1
    input_shape = rng.integers(2, 3 + 2e4 ** (1 / rank), rank) * [1, 4][seed % 3 == 0 and rank < 4]
    size = np.where(
        rng.random(rank) < 0.4, input_shape, rng.integers(input_shape // 2, input_shape + 1)
    )
    start = rng.integers(0, input_shape - size + 1)
    return Problem(
        "crop", [make_features(*input_shape)], shape=size.tolist(), offsets=start.tolist(), axis=0
    )


PROBLEMS = [
    Problem("crop", [make_features(2, 8, 9, 3)], shape=(4, 5), offsets=(1, 3)),
    Problem("crop", [make_features(2, 8, 9, 3), make_features(2, 5, 4, 7)], offsets="center"),
]

SWEEP_PROBLEMS = [
    *map(_make_sweep_problem, range(16)),
]

MULTITHREADED_PROBLEMS = [
    Problem("crop", [make_features(2, 200, 150, 20)], shape=(170, 101), offsets=(3, 9)),
]


def draw_problem(operator, shape, sampler):
    size = [sampler.choose(range(1, side + 1)) for side in shape[1:3]]
    start = [sampler.choose(range(slack + 1)) for slack in np.subtract(shape[1:3], size)]
    inputs = [make_features(*shape, rng=sampler.rng)]
    return Problem(operator, inputs, shape=size, offsets=sampler.choose([start, "center"]))
