"""Every case, by set and by name."""

import dataclasses
import functools
from collections.abc import Iterable

from benchmarks.cases import (
    Case,
    make_attention_case,
    make_convolution_case,
    make_correlation_case,
    make_crop_case,
    make_lookup_case,
    make_pyramid_case,
    make_regions_case,
    make_warp_case,
)
from benchmarks.drawn import DRAWN_CASES
from benchmarks.gpu_cases import adapt_case

_MAP = (2, 100, 152, 256)

CASES = [
    make_correlation_case("pwc_fine", (4, 96, 128, 32), max_displacement=4),
    make_correlation_case("pwc_coarse", (4, 24, 32, 96), max_displacement=4),
    make_correlation_case("flownetc", (1, 48, 64, 256), max_displacement=20, stride2=2),
    make_correlation_case("correlation_c50", (2, 61, 93, 50), max_displacement=3),
    make_correlation_case("stereo", (1, 96, 312, 64), num_disparities=48),
    make_correlation_case("stereo_groups", (1, 96, 312, 64), num_disparities=48, groups=8),
    make_regions_case("prroi_tracker", "prroi_pool", (8, 36, 36, 256), 128, output_size=5),
    make_regions_case("prroi_detector", "prroi_pool", _MAP, 512, output_size=7),
    make_regions_case("roi_align", "roi_align", _MAP, 512, output_size=7, sampling_ratio=2),
    make_regions_case("roi_align_adaptive", "roi_align", _MAP, 512, output_size=7),
    make_regions_case(
        "ps_roi_align",
        "roi_align",
        (1, 38, 63, 21 * 49),
        300,
        output_size=7,
        position_sensitive=True,
    ),
    make_pyramid_case("fpn", (1, 200, 304, 256), 1000),
    make_regions_case("crop_features", "crop_and_resize", _MAP, 512, crop_size=14),
    make_regions_case(
        "crop_images",
        "crop_and_resize",
        (4, 720, 1280, 3),
        64,
        sides=(60, 500),
        uint8=True,
        crop_size=224,
    ),
    make_regions_case("crop_c1", "crop_and_resize", (3, 333, 501, 1), 9999, crop_size=7),
    make_regions_case(
        "crop_sparse",
        "crop_and_resize",
        (1, 999, 1501, 3),
        500,
        sides=(900, 1500),
        crop_size=7,
    ),
    make_crop_case("crop", (8, 136, 136, 64), shape=(104, 104), offsets=16),
    make_warp_case("warp_features", (4, 96, 128, 32)),
    make_warp_case("warp_image", (1, 1080, 1920, 3)),
    make_warp_case("warp_depth", (1, 1080, 1920, 1)),
    make_warp_case("warp_flow", (1, 720, 1280, 2)),
    make_warp_case("bicubic_image", (1, 1080, 1920, 3), method="bicubic"),
    make_warp_case("bicubic_grid", (1, 1080, 1920, 3), operator="grid_sample", method="bicubic"),
    make_warp_case("warp_volume", (1, 128, 128, 128, 1)),
    make_warp_case("splat_features", (1, 256, 448, 32), operator="splat"),
    make_convolution_case("deform_conv", (2, 64, 64, 128), 128),
    make_attention_case("attention_encoder", 1, (100, 152), 4),
    make_attention_case("attention_decoder", 4, (80, 80), 3, 300),
    make_lookup_case("raft_sintel", (1, 55, 128, 256)),
    make_lookup_case("raft_scattered", (1, 55, 128, 256), scattered=True),
    dataclasses.replace(make_lookup_case("raft_1080p", (1, 135, 240, 256)), trained=()),
]

# Shapes that the kernels were not tuned for.
ODD_CASES = [
    make_correlation_case("correlation_c1", (1, 201, 303, 1), max_displacement=3),
    make_correlation_case("correlation_c3", (2, 99, 101, 3), max_displacement=1),
    make_correlation_case("correlation_c17", (3, 37, 53, 17), max_displacement=5),
    make_correlation_case("correlation_tiny", (8, 6, 7, 196), max_displacement=4),
    make_regions_case("one_box", "roi_align", _MAP, 1, output_size=7),
    make_regions_case("many_boxes", "roi_align", (1, 61, 83, 17), 10000, output_size=7),
    make_regions_case(
        "mask_targets", "roi_align", (20, 401, 603, 1), 200, sides=(20, 300), output_size=28
    ),
    make_regions_case(
        "whole_map", "roi_align", (1, 101, 151, 64), 50, sides=(999, 999), output_size=7
    ),
    make_regions_case(
        "prroi_whole_map", "prroi_pool", (1, 37, 41, 17), 200, sides=(99, 99), output_size=5
    ),
    make_regions_case(
        "crop_one_large",
        "crop_and_resize",
        (1, 333, 501, 3),
        1,
        sides=(200, 300),
        crop_size=999,
    ),
    make_crop_case("crop_narrow", (16, 333, 501, 1), shape=(301, 7), offsets=5),
    make_warp_case("warp_c1", (1, 333, 501, 1)),
    make_warp_case("warp_c17", (3, 57, 75, 17)),
    make_warp_case("warp_scattered", (1, 701, 1001, 3), scattered=True),
    make_lookup_case("lookup_c17", (2, 23, 31, 17)),
]

SETS = {"main": CASES, "odd": ODD_CASES, "drawn": DRAWN_CASES}
BY_NAME = {case.name: case for cases in SETS.values() for case in cases}


@functools.cache
def get_case(name: str, device: str, dtype: str) -> Case:
    return BY_NAME[name] if device == "cpu" else adapt_case(BY_NAME[name], device, dtype)


def get_cases(names: Iterable[str], device: str) -> list[Case]:
    """A GPU also runs bfloat16, except for the case whose image is uint8."""
    return [
        get_case(name, device, dtype)
        for name in names
        for dtype in ("float32", "bfloat16")
        if dtype == "float32" or (device != "cpu" and name != "crop_images")
    ]
