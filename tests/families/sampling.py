"""Test problems of the sampling operators."""

import numpy as np

from tests.problems import Problem, make_coords, make_features, make_flow, make_positions
from tests.reference.common import make_grid

SAMPLING_OPTIONS = [
    {"method": method, "padding": padding}
    for method in ("bilinear", "nearest", "bicubic")
    for padding in ("zeros", "border", "reflection")
]
_rng = np.random.default_rng(0)


def _make_grid(*shape, rng=_rng):
    """Normalized positions, some of which are outside and are mirrored twice."""
    return make_positions(rng.uniform(-1.2, 1.2, shape) * rng.choice([1, 1, 4], shape))


def _make_smooth_flow(*shape):
    waves = 1.9 * np.sin(make_grid(*shape[1:]) / 14 + _rng.uniform(0, 7, (shape[0], 1, 1, 2)))
    return make_positions(waves, "flow")


def _make_interior_problem(batch, height, width, channels):
    """A warp that samples only between the pixels, except for one point."""
    grid = make_grid(height, width)
    points = grid + _rng.uniform(-2, 2, (batch, height, width, 2))
    flow = np.clip(points, 0.3, [width - 1.3, height - 1.3]) - grid
    flow[0, 1, 40] = -50
    image = make_features(batch, height, width, channels, rng=_rng)
    return Problem("warp", [image, make_positions(flow, "flow")])


def _make_splat_problem(shape, has_weights, max_offset=3, rng=_rng, **options):
    inputs = [make_features(*shape, rng=rng), make_flow(*shape[:3], max_offset=max_offset, rng=rng)]
    weights = make_positions(rng.uniform(0.5, 2, (*shape[:3], 1)), "flow")
    return Problem("splat", [*inputs, weights] if has_weights else inputs, **options)


def _make_sweep_problem(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 3), *rng.choice([1, 2, 9, 37, 70], 2))
    channels = [1, 2, 3, 4, 5, 15, 16, 17, 33, 70, 8, 600][seed % 12]
    shape = shape if channels < 100 else (1, 7, 9)
    inputs = [
        make_features(*shape, channels),
        make_flow(*shape, max_offset=rng.choice([1, 30]), rng=rng),
    ]
    return Problem("warp", inputs, **SAMPLING_OPTIONS[seed % 9])


def _make_grid_sweep_problem(seed):
    """Each combination of options, on an image and on a volume. Some axes are below 4 pixels."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 4, 7, 11], 2 + seed // 18)
    channels = [1, 3, 16, 1, 2, 6, 19][seed % 7]
    inputs = [make_features(2, *sizes, channels, rng=rng), _make_grid(2, 45, len(sizes), rng=rng)]
    return Problem(
        "grid_sample", inputs, **SAMPLING_OPTIONS[seed % 9], align_corners=bool(seed // 9 % 2)
    )


PROBLEMS = [
    Problem(
        "resample",
        [make_features(2, 7, 9, 3), make_positions(_rng.uniform(-2, 10, (2, 5, 3, 2, 2)))],
    ),
    Problem(
        "resample",
        [make_features(2, 7, 9, 17), make_positions(_rng.uniform(-2, 10, (2, 3, 2)))],
        padding="border",
    ),
    Problem(
        "resample",
        [make_features(2, 7, 9, 1), make_positions(_rng.uniform(0, 6, (2, 2)))],
        method="nearest",
    ),
    Problem("warp", [make_features(2, 7, 9, 18), make_flow(2, 7, 9)]),
    Problem("warp", [make_features(1, 7, 9, 2), make_flow(1, 7, 9)], padding="border"),
    Problem(
        "warp", [make_features(1, 7, 9, 5), make_flow(1, 7, 9)], padding="border", method="nearest"
    ),
    Problem(
        "warp",
        [make_features(2, 4, 5, 6, 2, rng=_rng), make_flow(2, 4, 5, 6, rng=_rng)],
        padding="reflection",
    ),
    Problem("grid_sample", [make_features(2, 7, 9, 3, rng=_rng), _make_grid(2, 5, 4, 2)]),
    Problem(
        "grid_sample",
        [make_features(2, 7, 9, 8, rng=_rng), _make_grid(2, 5, 4, 2)],
        method="bicubic",
        padding="reflection",
    ),
    _make_splat_problem((2, 7, 9, 8), has_weights=True),
    _make_splat_problem((2, 7, 9, 3), has_weights=True, normalize=True),
]

SWEEP_PROBLEMS = [
    *map(_make_sweep_problem, range(24)),
    *(
        Problem(
            "resample",
            [
                make_features(2, 40, 50, 6),
                make_positions(_rng.uniform(-3, 52, (2, point_count, 2))),
            ],
        )
        for point_count in (3, 3000)
    ),
    # Smooth flows, at which `channels_first` reads the planes without a transpose.
    *(
        Problem(
            "warp",
            [make_features(2, 9, 43, channels, rng=_rng), _make_smooth_flow(2, 9, 43)],
            **options,
        )
        for channels, options in zip([8, 9, 14, 19] * 3, SAMPLING_OPTIONS[:4] * 3, strict=True)
    ),
    *map(_make_grid_sweep_problem, range(36)),
    *(
        Problem(
            "warp",
            [make_features(2, 6, 9, 13, channels, rng=_rng), make_flow(2, 6, 9, 13, rng=_rng)],
            **options,
        )
        for channels, options in zip([1, 16, 3], SAMPLING_OPTIONS[::4], strict=True)
    ),
    *(
        _make_splat_problem(shape, has_weights=i % 3 > 0, normalize=i % 2 == 1)
        for i, shape in enumerate(
            [
                (2, 9, 37, 1),
                (1, 9, 37, 1),
                (1, 1, 9, 3),
                (2, 20, 19, 17),
                (1, 9, 1, 32),
                (1, 9, 9, 2),
            ]
        )
    ),
    # Narrow pixels, with whole blocks of interior points in more than one chunk.
    *(
        Problem(
            "warp",
            [make_features(1, 11, 67, channels, rng=_rng), _make_smooth_flow(1, 11, 67)],
            method=method,
        )
        for channels in (1, 2, 3, 4)
        for method in ("bilinear", "bicubic")
    ),
    # The CPU's bilinear path, with rows that are not whole blocks, and with rows that are.
    *(_make_interior_problem(2, 4, 203, channels) for channels in (1, 2, 3, 4) * 3),
    _make_interior_problem(1, 9, 64, 3),
    *(
        Problem(
            "grid_sample",
            [
                make_features(2, 9, 11, channels, rng=_rng),
                make_positions(_rng.uniform(-0.8, 0.8, (2, 200, 2))),
            ],
            padding="border",
            align_corners=channels == 1,
        )
        for channels in (1, 3)
    ),
]

MULTITHREADED_PROBLEMS = [
    _make_interior_problem(1, 70, 203, 3),
    Problem("warp", [make_features(1, 200, 150, 3), make_flow(1, 200, 150, max_offset=9)]),
    Problem(
        "warp",
        [make_features(1, 60, 70, 20), make_flow(1, 60, 70, max_offset=40)],
        padding="border",
    ),
    Problem(
        "warp",
        [make_features(1, 24, 30, 40, 1, rng=_rng), make_flow(1, 24, 30, 40, rng=_rng)],
        method="bicubic",
        padding="reflection",
    ),
    _make_splat_problem((1, 90, 70, 16), has_weights=True, normalize=True),
]


def draw_problem(operator, shape, sampler):
    if operator == "splat":
        return _make_splat_problem(
            shape,
            has_weights=sampler.choose([False, True]),
            max_offset=sampler.choose([1, 4, 40]),
            rng=sampler.rng,
            normalize=sampler.choose([False, True]),
        )
    if operator == "grid_sample":
        inputs = [
            make_features(*shape, rng=sampler.rng),
            _make_grid(*shape[:3], 2, rng=sampler.rng),
        ]
        options = sampler.choose(SAMPLING_OPTIONS)
        return Problem(operator, inputs, **options, align_corners=sampler.choose([False, True]))
    make_field = make_flow if operator == "warp" else make_coords
    field = make_field(*shape[:3], max_offset=sampler.choose([1, 4, 40]), rng=sampler.rng)
    inputs = [
        make_features(*shape, rng=sampler.rng),
        field if operator == "warp" else make_positions(field.value),
    ]
    return Problem(operator, inputs, **sampler.choose(SAMPLING_OPTIONS))
