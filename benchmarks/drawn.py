"""A seeded draw of realistic shapes, from tiny ones to ten times the benchmark cases."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.cases import Case

_CHANNELS = (1, 2, 3, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)


def _draw_cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)

    def choose(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def draw_shape(values: float) -> tuple[int, ...]:
        """A shape of about that many values."""
        channels = choose(*_CHANNELS)
        batch = choose(*(n for n in (1, 2, 4, 8) if n == 1 or values > 2000 * n * channels))
        side, aspect = math.sqrt(values / batch / channels), rng.uniform(1, 1.5)
        return batch, max(16, round(side / aspect)), max(16, round(side * aspect)), channels

    # Each operator gets a small, a medium and a large share of its benchmark's work.
    for min_share, max_share in ((0.003, 0.05), (0.05, 1), (1, 10)):

        def draw_size(
            benchmark: float, bounds: tuple[float, float] = (min_share, max_share)
        ) -> float:
            return float(benchmark * np.exp(rng.uniform(*np.log(bounds))))

        displacement = choose(2, 3, 4)
        yield cases.make_correlation_case(
            "", draw_shape(draw_size(1.5e6)), max_displacement=displacement
        )
        yield cases.make_correlation_case(
            "", draw_shape(draw_size(2e6)), num_disparities=choose(12, 24, 48)
        )
        yield cases.make_correlation_case("", draw_shape(draw_size(1.5e6)), delta=choose(1, 2, 3))
        for operator, option, sizes, values in [
            ("prroi_pool", "output_size", (3, 4, 5, 7), 1e6),
            ("roi_align", "output_size", (7, 14), 3e6),
            ("crop_and_resize", "crop_size", (7, 14, 32, 64), 4e6),
        ]:
            shape, side = draw_shape(draw_size(values)), choose(*sizes)
            count = shape[0] * math.ceil(
                min(draw_size(values) / side**2 / shape[3], 2000) / shape[0]
            )
            sides = (4, choose(28, 28, 100))
            yield cases.make_regions_case("", operator, shape, count, sides=sides, **{option: side})
        yield cases.make_pyramid_case("", draw_shape(draw_size(4e6)), math.ceil(draw_size(200)))
        shape = draw_shape(draw_size(9e6))
        window = tuple(round(side * rng.uniform(0.3, 0.8)) for side in shape[1:3])
        yield cases.make_crop_case("", shape, shape=window, offsets=2)
        yield cases.make_warp_case("", draw_shape(draw_size(3e6)))
        yield cases.make_warp_case("", draw_shape(draw_size(3e6)), operator="resample")
        method = choose("bilinear", "bicubic")
        yield cases.make_warp_case(
            "", draw_shape(draw_size(3e6)), operator="grid_sample", method=method
        )
        yield cases.make_warp_case("", draw_shape(draw_size(2e6)), operator="splat")
        yield cases.make_convolution_case("", draw_shape(draw_size(1e5)), choose(16, 64, 128))
        side = max(8, round(math.sqrt(draw_size(1000))))
        yield cases.make_attention_case("", 1, (side, side), choose(3, 4), choose(0, 300, 900))
        # The peer's volume grows with the square of the pixels.
        side = max(16, round(math.sqrt(min(draw_size(1500), 6000))))
        yield cases.make_lookup_case("", (1, side, side, choose(64, 96, 128, 256)))


DRAWN_CASES = [
    dataclasses.replace(case, name=f"{case.operator}_{i}")
    for i, case in enumerate(_draw_cases(2028))
]
