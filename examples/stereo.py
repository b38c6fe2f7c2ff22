"""Estimates depth from a rectified stereo pair with `stereo_correlation`.

Without images it uses the Middlebury motorcycle from scikit-image, whose true disparity is known.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import skimage
from matplotlib.figure import Figure
from stereo_matching import (
    MAX_SEARCH_PIXELS,
    MIN_DEFAULT_DISPARITIES,
    Array,
    downscale_image,
    estimate_disparity,
    log_message,
    select_disparities,
)
from stereo_timing import compare_with_stock


def read_image(path: Path) -> Array:
    """An upright RGB image, in the file's own bit depth."""
    encoded = np.fromfile(path, np.uint8)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    image = cv2.imdecode(encoded, flags) if encoded.size else None
    if image is None:
        raise ValueError(
            f"cannot read {path}: it is corrupt, or not PNG or JPEG (convert HEIC first)"
        )
    return image


def plot_disparity(left: Array, disparity: Array, ground_truth: Array | None, path: Path) -> None:
    # Matplotlib would make several float64 copies of a full-size image.
    step = math.ceil(math.sqrt(disparity.size / MAX_SEARCH_PIXELS))
    left, disparity = downscale_image(left, MAX_SEARCH_PIXELS), disparity[::step, ::step]
    max_disparity = np.percentile(disparity, 99.9)
    maps = {"Estimated disparity": (disparity, "turbo", max_disparity)}
    if ground_truth is not None:
        maps["True disparity"] = (ground_truth, "turbo", max_disparity)
        maps["Error"] = (abs(disparity - ground_truth), "magma", 8)
    row_count = (len(maps) + 1) // 2
    figure = Figure((13, 4.2 * row_count), layout="constrained")
    image_axes, *map_axes = figure.subplots(row_count, 2).flat
    image_axes.imshow(left / (left.max() or 1))
    image_axes.set(title="Left image", xticks=[], yticks=[])
    for axes, (title, (values, colormap, limit)) in zip(map_axes, maps.items(), strict=True):
        figure.colorbar(axes.imshow(values, colormap, vmin=0, vmax=limit), label="pixels")
        axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def process_pair(paths: Sequence[Path], num_disparities: int | None, output_path: Path) -> None:
    if num_disparities is not None and num_disparities < 1:
        raise ValueError(f"--disparities must be at least 1, got {num_disparities}")
    if len(paths) not in (0, 2):
        raise ValueError(f"give a left and a right image, got {len(paths)} path(s)")
    if output_path.exists() and any(map(output_path.samefile, paths)):
        raise ValueError(f"--output would overwrite the input {output_path}")
    if paths:
        left, right, ground_truth = *map(read_image, paths), None
    else:
        *pair, ground_truth = skimage.data.stereo_motorcycle()
        left, right = map(skimage.util.img_as_float32, pair)
        num_disparities = num_disparities or MIN_DEFAULT_DISPARITIES
    if left.shape != right.shape:
        sizes = [f"{x.shape[1]}x{x.shape[0]}" for x in (left, right)]
        raise ValueError(f"the sizes differ: {paths[0]} is {sizes[0]}, {paths[1]} is {sizes[1]}")

    log_message(f"Measuring the disparity range of the {left.shape[1]}x{left.shape[0]} pair")
    num_disparities = select_disparities(left, right, num_disparities)
    disparity = estimate_disparity(left, right, num_disparities)
    print(f"Median disparity: {np.median(disparity):.0f} px")
    if ground_truth is not None:
        error = abs(disparity - ground_truth)[np.isfinite(ground_truth)]
        print(f"Mean error: {error.mean():.2f} px; {np.mean(error <= 2):.1%} are within 2 px")
    plot_disparity(left, disparity, ground_truth, output_path)
    print(f"Wrote {output_path}")
    if not paths:
        log_message("Timing the cost volume")
        compare_with_stock(left, right, num_disparities)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", type=Path, help="left and right, as PNG or JPEG")
    parser.add_argument(
        "--disparities", type=int, help="the search range in pixels (default: estimated)"
    )
    parser.add_argument("--output", type=Path, default=Path("out/stereo.png"))
    options = parser.parse_args(argv)
    try:
        process_pair(options.images, options.disparities, options.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
