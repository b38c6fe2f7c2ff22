"""Test problems of the correlation family."""

import numpy as np

from tests.problems import Problem, make_feature_pair


def _make_correlation(shape, max_displacement, **options):
    return Problem(
        "correlation", make_feature_pair(*shape), max_displacement=max_displacement, **options
    )


def _make_stereo(shape, num_disparities, **options):
    return Problem(
        "stereo_correlation", make_feature_pair(*shape), num_disparities=num_disparities, **options
    )


def _make_random_correlation(
    seed, channel_counts=(1, 3, 8, 17), group_counts=(None, None, 1, 2, 5)
):
    rng = np.random.default_rng(seed)

    def choose_pair(*choices):
        return tuple(rng.choice(choices, 2).tolist())

    groups = group_counts[seed % len(group_counts)]
    channels = (groups or 1) * rng.choice(channel_counts)
    shape = (rng.integers(1, 3), rng.integers(4, 20), rng.integers(4, 40), channels)
    windows = {"kernel_size": choose_pair(1, 1, 3, 5), "stride1": choose_pair(1, 1, 2, 3, 4)}
    return _make_correlation(
        shape,
        choose_pair(0, 1, 2, 4),
        stride2=choose_pair(1, 1, 2, 4),
        padding=choose_pair(6, 7, 9) if seed % 3 == 0 else None,
        ceil_mode=seed % 2 == 0,
        is_multiply=seed % 4 != 1,
        normalize=seed % 6 > 0,
        groups=groups,
        **windows if seed % 7 > 1 else {},
    )


def _make_many_channel_problem(seed):
    """With 16 or more channels the CPU has separate gradient kernels."""
    rng = np.random.default_rng(seed)
    channels = [16, 17, 32, 40, 48, 64, 81, 100][seed % 8]
    shape = (rng.integers(1, 3), rng.integers(1, 12), rng.integers(4, 45), channels)
    if seed % 3 == 0:
        return _make_stereo(shape, rng.integers(3, 30))
    step = rng.integers(1, 4, 2)
    max_displacement = tuple((step * rng.integers([0, 1], [3, 6]) + seed % 2).tolist())
    step = tuple(step.tolist())
    return _make_correlation(
        shape, max_displacement, stride1=step if seed % 4 == 1 else 1, stride2=step
    )


def _make_many_tile_problems(is_multiply):
    shapes = [
        ((1, 27, 150, 2), 3, {}),
        ((1, 3, 18, 211), 1, {}),
        ((1, 27, 190, 16), 4, {}),
        ((1, 3, 18, 220), 1, {"groups": 2}),
        ((1, 2, 17, 120), 1, {"groups": 40}),
        ((1, 14, 33, 40), 4, {"groups": 40}),
        ((1, 7, 40, 1), 30, {}),
        ((1, 1, 1, 2), 2, {"stride1": 2, "stride2": 2, "padding": 5}),
        ((1, 2, 700, 2), (0, 1500), {"stride2": 300}),
        ((1, 30, 140, 1), 1, {"kernel_size": (5, 3)}),
        ((1, 4, 5, 1), (0, 6), {"kernel_size": (3, 255)}),
        ((1, 5, 4, 1), (6, 0), {"kernel_size": (255, 3)}),
        ((1, 40, 300, 2), 1, {"kernel_size": 3, "stride1": (17, 140)}),
    ]
    return [
        _make_correlation(s, max_displacement, is_multiply=is_multiply, **options)
        for s, max_displacement, options in shapes
    ]


PROBLEMS = [
    Problem("correlation", make_feature_pair(2, 7, 19, 5), max_displacement=2),
    Problem(
        "correlation",
        make_feature_pair(1, 9, 8, 3),
        max_displacement=2,
        kernel_size=3,
        stride1=2,
        stride2=2,
    ),
    Problem(
        "correlation",
        make_feature_pair(1, 9, 8, 3),
        max_displacement=2,
        kernel_size=3,
        stride1=2,
        stride2=2,
        is_multiply=False,
    ),
    Problem(
        "correlation",
        make_feature_pair(2, 8, 11, 6),
        max_displacement=(1, 3),
        stride1=(2, 3),
        stride2=(1, 2),
        padding=(0, 5),
        ceil_mode=True,
        groups=3,
        normalize=False,
    ),
    Problem("fast_xcor", make_feature_pair(2, 6, 9, 4), delta=1, stride_h=2, stride_w=3),
    Problem("stereo_correlation", make_feature_pair(2, 4, 21, 6), num_disparities=7),
    Problem(
        "stereo_correlation",
        make_feature_pair(1, 5, 9, 4),
        num_disparities=4,
        kernel_size=(3, 5),
        is_multiply=False,
        groups=2,
    ),
]

TENSOR_CORE_PROBLEMS = [
    _make_correlation((2, 11, 19, 8), 4),
    _make_correlation((1, 9, 37, 40), 3, padding=1),
    _make_correlation((1, 5, 10, 72), (2, 3), padding=5),
    _make_correlation((1, 10, 35, 136), (14, 20), stride2=2),
    _make_correlation((1, 9, 17, 256), (20, 10)),
    _make_correlation((1, 3, 9, 264), 1),
    _make_correlation((1, 3, 40, 16), (0, 15), stride2=3),
    _make_stereo((2, 2, 141, 64), 48),
    _make_stereo((1, 2, 45, 24), 13),
    Problem("fast_xcor", make_feature_pair(1, 13, 20, 16), delta=2, stride_h=3, stride_w=1),
    _make_correlation((3, 9, 12, 8), 2, kernel_size=3),
]

SWEEP_PROBLEMS = [
    *map(_make_random_correlation, range(40)),
    # The CPU may vectorize these along the channel axis.
    *(_make_random_correlation(seed, (32, 64, 99), (None, None, 1)) for seed in range(40, 54)),
    *map(_make_many_channel_problem, range(24)),
    *_make_many_tile_problems(True),
    *_make_many_tile_problems(False),
    _make_correlation((1, 9, 17, 168), 4),
    _make_correlation((1, 18, 21, 16), 20, stride2=2),
    _make_correlation((1, 12, 22, 8), 3, padding=1),
    _make_correlation((1, 5, 30, 8), (1, 50)),
    _make_correlation((1, 30, 6, 8), (11, 0)),
    _make_correlation((1, 3, 9, 128), (1, 6), is_multiply=False),
    _make_correlation((1, 2, 150, 32), (0, 600), stride2=200),
    _make_stereo((2, 9, 70, 64), 48),
    _make_stereo((1, 3, 120, 8), 100),
    _make_stereo((1, 5, 37, 64), 13, groups=8),
    _make_stereo((2, 3, 21, 24), 30, groups=6),
    # Groups that the CPU folds into x: several blocks and strips, padding, and wide groups.
    _make_stereo((1, 2, 150, 64), 50, groups=8),
    _make_stereo((1, 2, 700, 96), 3, groups=3, is_multiply=False),
    _make_correlation((2, 9, 21, 12), (4, 3), stride1=(2, 1), stride2=2, padding=6, groups=4),
    _make_correlation((1, 7, 12, 10), 2, padding=1, groups=2, is_multiply=False),
    _make_correlation((1, 4, 9, 80), 2, groups=2),
    _make_stereo((1, 6, 140, 16), 5, groups=8, kernel_size=(3, 5)),
    # Vectorized along the channels: phases, padding, strips, partial sums and absolute differences.
    _make_correlation((2, 9, 14, 50), (4, 7), stride2=(2, 3), padding=(2, 9)),
    _make_correlation((1, 15, 70, 128), 4, groups=1),
    _make_correlation((1, 9, 9, 600), (4, 20), stride2=(1, 2)),
    _make_correlation((1, 7, 19, 50), 3, is_multiply=False),
    _make_correlation((1, 6, 21, 17), 4, stride2=2, is_multiply=False),
    _make_stereo((1, 3, 30, 32), 11, is_multiply=False),
    Problem("fast_xcor", make_feature_pair(2, 17, 30, 8), delta=2, stride_h=2, stride_w=3),
]

MULTITHREADED_PROBLEMS = [
    Problem("correlation", make_feature_pair(1, 40, 70, 24), max_displacement=3, kernel_size=3),
    Problem("correlation", make_feature_pair(1, 40, 70, 24), max_displacement=4),
    Problem("correlation", make_feature_pair(1, 30, 40, 64), max_displacement=2),
    _make_stereo((1, 24, 60, 24), 12, groups=4),
    Problem(
        "stereo_correlation",
        make_feature_pair(1, 40, 70, 24),
        num_disparities=20,
        is_multiply=False,
    ),
]


ATTRIBUTE_LIMITS = [
    *(("correlation", x, 4096) for x in ("max_displacement", "padding", "stride1", "stride2")),
    *(("fast_xcor", name, 4096) for name in ("delta", "stride_h", "stride_w")),
    ("stereo_correlation", "num_disparities", 4096),
    *((operator, "kernel_size", 255) for operator in ("correlation", "stereo_correlation")),
]


def draw_problem(operator, shape, sampler):
    if operator == "fast_xcor":
        options = sampler.choose_options(delta=[0, 1, 2], stride_h=[1, 2, 9], stride_w=[1, 3])
    else:
        options = sampler.choose_options(
            is_multiply=[True, False], groups=[None, 1, 3], normalize=[True, False]
        )
        options["kernel_size"] = sampler.choose_pair([1, 1, 3, 7])
        shape[3] *= options["groups"] or 1
    if operator == "stereo_correlation":
        options["num_disparities"] = sampler.choose(range(1, 26))
    if operator == "correlation":
        options |= {
            "max_displacement": sampler.choose_pair([0, 1, 2, 3]),
            "stride1": sampler.choose_pair([1, 2, 3]),
            "stride2": sampler.choose_pair([1, 2, 4]),
            "padding": sampler.choose([None, sampler.choose_pair([7, 8, 11])]),
            "ceil_mode": sampler.choose([False, True]),
        }
    return Problem(operator, make_feature_pair(*shape, rng=sampler.rng), **options)
