"""Test problems of the region-of-interest operators."""

import numpy as np

from tests.problems import Problem, make_boxes, make_features, make_indices, make_positions

_rng = np.random.default_rng(0)


def _make_sweep_problem(seed):
    rng = np.random.default_rng(seed)
    operator = ["prroi_pool", "roi_align", "crop_and_resize"][seed % 3]
    channels = [1, 2, 3, 4, 5, 15, 16, 17, 40, 70, 129, 300][seed // 3]
    size, count = tuple(rng.integers(1, 9, 2).tolist()), rng.choice([1, 3, 40])
    height, width = rng.choice([1, 2, 7, 23, 45], 2)
    corners = make_boxes(count, size=max(height, width), rng=rng)
    options = {"output_size": size, "position_sensitive": seed % 2 == 0 and channels < 50}
    if operator == "roi_align":
        options |= {"sampling_ratio": rng.choice([0, 0, 1, 3]), "aligned": seed % 4 < 2}
    if operator == "crop_and_resize":
        corners, options = make_positions(rng.uniform(-0.2, 1.2, (count, 4))), {"crop_size": size}
    channels *= np.prod(size) if options.get("position_sensitive") else 1
    inputs = [
        make_features(2, height, width, channels),
        corners,
        make_indices(*rng.integers(0, 2, count)),
    ]
    return Problem(operator, inputs, **options)


def _make_tall_boxes(count, height, width):
    """Boxes on a tall, narrow map."""
    return make_positions(make_boxes(count, size=height).value * ([width / height, 1] * 2))


def _make_crop_problem(shape, box_count, bounds=(-0.2, 1.2), **options):
    """Crops whose corners lie within `bounds`. The last one reads the last pixel."""
    corners = [*_rng.uniform(*bounds, (box_count - 1, 4)), [0.021, 0.033, 0.991, 0.997]]
    indices = make_indices(*np.arange(box_count) * shape[0] // box_count)
    inputs = [make_features(*shape, rng=_rng), make_positions(corners), indices]
    return Problem("crop_and_resize", inputs, extrapolation_value=0.3, **options)


PROBLEMS = [
    Problem(
        "prroi_pool",
        [make_features(2, 11, 13, 19), make_boxes(4), make_indices(1, 0, 1, 1)],
        output_size=(2, 3),
    ),
    Problem(
        "prroi_pool",
        [make_features(2, 9, 12, 18), make_boxes(2, 3, size=100)],
        output_size=(3, 2),
        spatial_scale=0.1,
        position_sensitive=True,
        box_format="xywh",
    ),
    Problem("roi_align", [make_features(2, 11, 13, 3), make_boxes(2, 4)], output_size=(3, 2)),
    Problem(
        "roi_align",
        [make_features(1, 9, 12, 8), make_boxes(9, size=40)],
        output_size=2,
        spatial_scale=0.25,
        sampling_ratio=2,
        aligned=False,
        position_sensitive=True,
        box_format="yxyx",
    ),
    Problem(
        "multilevel_roi_align",
        [
            [make_features(2, 16, 20, 6), make_features(2, 8, 10, 6), make_features(2, 4, 5, 6)],
            make_boxes(2, 6, size=70),
        ],
        output_size=2,
        spatial_scales=(1 / 4, 1 / 8, 1 / 16),
        canonical_size=40,
    ),
    Problem(
        "crop_and_resize",
        [make_features(2, 9, 12, 5), make_boxes(4, size=1), make_indices(0, 1, 1, 0)],
        crop_size=(4, 5),
        extrapolation_value=0.3,
    ),
    Problem(
        "crop_and_resize",
        [
            make_features(1, 9, 12, 2),
            make_positions(_rng.uniform(-0.2, 1.2, (5, 4))),
            make_indices(0, 0, 0, 0, 0),
        ],
        crop_size=(1, 6),
        method="nearest",
    ),
    Problem(
        "roi_align",
        [make_features(2, 9, 12, 3), make_boxes(2, 3)],
        output_size=2,
        box_format="center_xywh",
    ),
]

SWEEP_PROBLEMS = [
    *map(_make_sweep_problem, range(36)),
    *(
        Problem(
            "crop_and_resize",
            [
                make_features(1, 90, 70, channels),
                make_positions([[0.9, -0.1, 0.05, 0.8]]),
                make_indices(0),
            ],
            crop_size=(130, 150),
        )
        for channels in (1, 3, 70)
    ),
    # Pairs of taps, with each use of a vector's lanes. The boxes of 40 channels are sorted.
    *(_make_crop_problem((2, 11, 9, x), 70, crop_size=(5, 11)) for x in (1, 2, 3, 4, 8, 16, 40)),
    *(_make_crop_problem((2, 11, 9, x), 9, crop_size=(4, 9), method="nearest") for x in (1, 3)),
    # Blended rows without zero weights, of a map narrower than a vector, and too sparse to blend.
    *(
        _make_crop_problem((2, *size, channels), 4, (0.1, 0.9), crop_size=(3, 35))
        for size, channels in [((9, 70), 1), ((9, 70), 3), ((2, 2), 1), ((40, 301), 3)]
    ),
    # Blended rows of wide pixels.
    Problem(
        "prroi_pool",
        [make_features(1, 30, 30, 43, rng=_rng), make_boxes(5, size=30, rng=_rng)],
        output_size=(2, 5),
    ),
    # Position-sensitive tasks of several bin rows, with all channels and with blocks of them.
    *(
        Problem(
            "roi_align",
            [make_features(1, 7, 9, channels * 35, rng=_rng), make_boxes(6, size=8, rng=_rng)],
            output_size=(5, 7),
            position_sensitive=True,
        )
        for channels in (5, 67)
    ),
    # Flipped boxes.
    Problem(
        "roi_align",
        [
            make_features(2, 9, 11, 8),
            make_positions(_rng.uniform(-2, 13, (12, 4))),
            make_indices(*[1, 0] * 6),
        ],
        output_size=(5, 3),
        sampling_ratio=5,
    ),
    # More taps than the CPU caches, and than a GPU plans in one pass.
    Problem(
        "prroi_pool", [make_features(1, 300, 3, 5), _make_tall_boxes(1500, 300, 3)], output_size=1
    ),
    Problem(
        "prroi_pool", [make_features(1, 9000, 1, 1), _make_tall_boxes(1000, 9000, 1)], output_size=1
    ),
]

MULTITHREADED_PROBLEMS = [
    # Large boxes on few channels, whose gradient applies the x taps first.
    Problem(
        "roi_align",
        [make_features(1, 90, 70, 3, rng=_rng), make_boxes(60, size=80, rng=_rng)],
        output_size=(5, 3),
    ),
    Problem("prroi_pool", [make_features(1, 40, 50, 80), make_boxes(300, size=45)], output_size=5),
    Problem(
        "roi_align",
        [make_features(1, 40, 50, 81), make_boxes(300, size=45)],
        output_size=3,
        position_sensitive=True,
    ),
    Problem(
        "crop_and_resize",
        [make_features(1, 90, 80, 3), make_boxes(5, size=1), make_indices(*[0] * 5)],
        crop_size=99,
    ),
    _make_crop_problem((2, 90, 80, 1), 900, crop_size=7),
]


ATTRIBUTE_LIMITS = [
    *((operator, "sampling_ratio", 256) for operator in ("roi_align", "multilevel_roi_align")),
    *((x, "output_size", 65536) for x in ("prroi_pool", "roi_align", "multilevel_roi_align")),
    ("crop_and_resize", "crop_size", 65536),
]


def _make_irregular_corners(count, size, rng):
    """Some boxes are flipped, empty or far outside the map."""
    corners = make_boxes(count, size=size, rng=rng).value
    for box in corners:
        kinds = [box, box, box[[2, 1, 0, 3]], box[[2, 3, 0, 1]], box[[0, 1, 2, 1]], box + 9 * size]
        box[:] = kinds[rng.integers(len(kinds))]
    return corners


def draw_problem(operator, shape, sampler):
    rng = sampler.rng
    box_count, size = sampler.choose(range(1, 7)), sampler.choose_pair([1, 2, 3, 7, 17])
    box_indices = make_indices(*rng.integers(0, shape[0], box_count))
    if operator == "crop_and_resize":
        options = sampler.choose_options(
            method=["bilinear", "nearest"], extrapolation_value=[0, -1.5]
        )
        boxes = make_positions(_make_irregular_corners(box_count, 1, rng))
        inputs = [make_features(*shape, rng=rng), boxes, box_indices]
        return Problem(operator, inputs, crop_size=size, **options)
    box_format = sampler.choose(["xyxy", "yxyx", "xywh", "center_xywh"])
    options = {"output_size": size, "box_format": box_format}
    if operator != "prroi_pool":
        options |= sampler.choose_options(sampling_ratio=[0, 1, 2, 5], aligned=[True, False])
    scale = sampler.choose([1, 0.25, 0.1])
    if operator == "multilevel_roi_align":
        levels = range(sampler.choose([1, 2, 3]))
        features = [
            make_features(shape[0], *(-(-x >> i) for x in shape[1:3]), shape[3], rng=rng)
            for i in levels
        ]
        options |= {"spatial_scales": [scale / 2**i for i in levels], "canonical_size": 60}
    else:
        options |= {"spatial_scale": scale, "position_sensitive": sampler.choose([False, True])}
        if options["position_sensitive"]:
            shape[3] = min(shape[3], 2) * size[0] * size[1]
        features = make_features(*shape, rng=rng)
    corners = _make_irregular_corners(box_count * shape[0], max(shape[1:3]) / scale, rng)
    if sampler.choose([False, True]):
        inputs = [features, make_positions(corners.reshape(shape[0], box_count, 4))]
    else:
        inputs = [features, make_positions(corners[:box_count]), box_indices]
    return Problem(operator, inputs, **options)
