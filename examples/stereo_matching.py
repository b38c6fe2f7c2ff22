"""The stereo example's algorithm: descriptors, cost volume, consistency check and hole filling."""

import math
import sys
from typing import Any

import cv2
import numpy as np
import skimage
import tensorflow as tf
from scipy import ndimage

import tf_vision_ops as tvo

Array = np.ndarray[Any, Any]

WINDOW_SIZE = 7
# The rows above and below a pixel that its descriptor and window read.
HALO_ROWS = 2 + WINDOW_SIZE // 2
# Larger images are downscaled to this size, so that a window covers enough texture.
MAX_SEARCH_PIXELS = 1_000_000
# The image size at which `select_disparities` searches the whole width.
RANGE_ESTIMATE_PIXELS = 120_000
# Exceeds the motorcycle's largest disparity, 60.
MIN_DEFAULT_DISPARITIES = 64
# The number of floats in the cost volume and descriptors of one strip of rows.
STRIP_ELEMENTS = 2**24
DESCRIPTOR_SIZE = 25
# A window without texture along x scores the same at every disparity.
MIN_PEAK_SLOPE = 1e-4
# The maximum `num_disparities` of `stereo_correlation`.
MAX_DISPARITIES = 4096
PAIR_REQUIREMENT = "The pair must be rectified, with the left image first."


def log_message(message: str) -> None:
    print(message, file=sys.stderr)


def downscale_image(image: Array, max_pixels: int) -> Array:
    """`image` as float32 from 0 to 1, shrunk to about `max_pixels` if it is larger."""
    height, width = image.shape[:2]
    scale = min(1, math.sqrt(max_pixels / (height * width)))
    size = math.ceil(width * scale), math.ceil(height * scale)
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    result: Array = skimage.util.img_as_float32(resized)
    return result


def standardize_image(image: Array) -> Array:
    """The luminance, `[H, W, 1]`, with mean 0 and variance 1."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    result: Array = (gray - gray.mean()) / (gray.std() or 1)
    return result


def compute_descriptors(gray: Array) -> tf.Tensor:
    """A soft census: whether each of 5 x 5 neighbours is brighter or darker than the pixel."""
    # Zero padding would give the borders of both images an edge that matches at disparity 0.
    padded = np.pad(gray[None], [(0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    patches = tf.image.extract_patches(padded, [1, 5, 5, 1], [1] * 4, [1] * 4, "VALID")
    return tf.tanh((patches - gray) * 40)


def find_peaks(volume: Array) -> Array:
    """The argmax along the last axis, to a fraction of a pixel, or -1 where there is no peak."""
    argmax = np.argmax(volume, 2, keepdims=True)
    last = volume.shape[2] - 1
    scores = np.take_along_axis(volume, np.clip(argmax + np.arange(-1, 2), 0, last), 2)
    before, peak, after = np.moveaxis(scores, 2, 0)
    # Fits a symmetric V to the peak and its two neighbours.
    slope = np.maximum(peak - np.minimum(before, after), MIN_PEAK_SLOPE)
    peaks = np.clip(argmax[..., 0] + (after - before) / (2 * slope), 0, last)
    return np.where(slope > MIN_PEAK_SLOPE, peaks, -1)


def match_left_to_right(left: Array, right: Array, num_disparities: int) -> Array:
    """Builds the cost volume in strips of rows, to bound its memory."""
    height, width, _ = left.shape
    strip_height = max(
        STRIP_ELEMENTS // (width * (num_disparities + 2 * DESCRIPTOR_SIZE)), HALO_ROWS
    )
    strips = []
    for top in range(0, height, strip_height):
        start = max(top - HALO_ROWS, 0)
        features = [
            compute_descriptors(gray[start : top + strip_height + HALO_ROWS])
            for gray in (left, right)
        ]
        volume = tvo.stereo_correlation(
            features[0], features[1], num_disparities, kernel_size=WINDOW_SIZE
        )
        strips.append(find_peaks(np.asarray(volume)[0, top - start :][:strip_height]))
    return np.concatenate(strips)


def match_with_consistency_check(left: Array, right: Array, num_disparities: int) -> Array:
    """The disparity of each pixel of `left`, or NaN unless matching from `right` confirms it."""
    left, right = standardize_image(left), standardize_image(right)
    num_disparities = min(num_disparities, left.shape[1], MAX_DISPARITIES)
    disparity = match_left_to_right(left, right, num_disparities)
    # Flipping both images horizontally swaps their roles.
    reverse = match_left_to_right(right[:, ::-1], left[:, ::-1], num_disparities)[:, ::-1]
    x, rounded = np.arange(left.shape[1]), np.rint(disparity).astype(np.int16)
    reverse_at_match = np.take_along_axis(reverse, np.clip(x - rounded, 0, x[-1]), 1)
    is_consistent = (abs(disparity - reverse_at_match) <= 1) & (rounded >= 0) & (rounded <= x)
    rounded[~ndimage.binary_opening(is_consistent, np.ones((3, 3)))] = -1
    # False matches form regions of up to a few windows.
    cv2.filterSpeckles(rounded, -1, 4 * WINDOW_SIZE**2, 1)
    return np.where(rounded < 0, np.nan, disparity)


def fill_unmatched(disparity: Array) -> Array:
    """Replaces each NaN by the smaller of the nearest disparities to its left and right.

    Most unmatched pixels are hidden from the right camera, so they lie on the farther surface.
    """
    x, is_matched = np.arange(disparity.shape[1]), np.isfinite(disparity)
    before = np.maximum.accumulate(np.where(is_matched, x, -1), 1)
    after = np.minimum.accumulate(np.where(is_matched, x, x.size)[:, ::-1], 1)[:, ::-1]
    padded = np.pad(disparity, [(0, 0), (0, 1)], constant_values=np.nan)
    filled: Array = np.fmin(*(np.take_along_axis(padded, side, 1) for side in (before, after)))
    # Rows without any match take the nearest row that has one.
    matched_rows = is_matched.any(1)
    if not matched_rows.any():
        raise ValueError(f"no pixels match within --disparities. {PAIR_REQUIREMENT}")
    _, (nearest_rows,) = ndimage.distance_transform_edt(~matched_rows, return_indices=True)
    return np.take(filled, np.asarray(nearest_rows), 0)


def estimate_disparity(left: Array, right: Array, num_disparities: int) -> Array:
    """The disparity of each pixel of `left`, in its pixels."""
    height, width = left.shape[:2]
    left, right = (
        downscale_image(left, MAX_SEARCH_PIXELS),
        downscale_image(right, MAX_SEARCH_PIXELS),
    )
    scale = width / left.shape[1]
    log_message(
        f"Matching at {left.shape[1]}x{left.shape[0]}, for disparities below {num_disparities} px"
    )
    disparity = fill_unmatched(
        match_with_consistency_check(left, right, math.ceil((num_disparities - 1) / scale) + 1)
    )
    filtered = cv2.medianBlur((disparity * scale).astype(np.float32), 5)
    result: Array = cv2.resize(filtered, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return result


def select_disparities(left: Array, right: Array, requested_count: int | None) -> int:
    """The search range, from downscaled images. Warns if `requested_count` is too small."""
    small_left, small_right = (
        downscale_image(left, RANGE_ESTIMATE_PIXELS),
        downscale_image(right, RANGE_ESTIMATE_PIXELS),
    )
    scale = left.shape[1] / small_left.shape[1]
    coarse_disparity = scale * match_with_consistency_check(
        small_left, small_right, small_left.shape[1]
    )
    matched_fraction = np.mean(np.isfinite(coarse_disparity))
    if matched_fraction < 0.5:
        log_message(
            f"Warning: only {matched_fraction:.0%} of the pixels match, so the result is "
            f"unreliable. {PAIR_REQUIREMENT}"
        )
    # The margin is for near objects that the downscaled images do not resolve.
    sufficient_count = math.ceil(1.25 * np.nanmax(coarse_disparity, initial=0) + 2 * scale)
    if requested_count is None:
        return max(sufficient_count, MIN_DEFAULT_DISPARITIES)
    exceeding_fraction = np.mean(coarse_disparity > requested_count - 1 + scale / 2)
    if exceeding_fraction > 0.005:
        log_message(
            f"Warning: {exceeding_fraction:.0%} of the pixels have a disparity of "
            f"{requested_count} or more, and will be wrong. "
            f"Pass --disparities {sufficient_count}, or omit that option."
        )
    return requested_count
