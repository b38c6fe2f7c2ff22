"""References of the sampling operators."""

import numpy as np

from tests.reference.common import compute_hat, make_grid


def _pad(t, size, padding, margin):
    """Maps positions into the axis. Its mirrors lie `margin` outside the outermost pixels."""
    if padding == "reflection" and size > 1:
        span = size - 1 + 2 * margin
        t = span - abs((t + margin) % (2 * span) - span) - margin
    return t if padding == "zeros" else np.clip(t, 0, size - 1)


def _compute_cubic(d, a=-0.75):
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))


def _compute_weights(
    t, size, method, padding, margin=0, round_to_pixel=lambda t: np.floor(t + 0.5)
):
    """The weight of every pixel, on a new last axis."""
    if method == "bicubic":
        pixels = np.floor(t)[..., None] + np.arange(-1, 3)
        is_source = _pad(pixels, size, padding, margin)[..., None] == np.arange(size)
        return (_compute_cubic(abs(t[..., None] - pixels))[..., None] * is_source).sum(-2)
    t = _pad(t, size, padding, margin)
    return compute_hat(
        (round_to_pixel(t) if method == "nearest" else t)[..., None] - np.arange(size)
    )


def resample(image, coords, method="bilinear", padding="zeros", **conventions):
    positions = np.moveaxis(coords.reshape(len(image), -1, coords.shape[-1]), -1, 0)[::-1]
    first, *others = (
        _compute_weights(t, size, method, padding, **conventions)
        for t, size in zip(positions, image.shape[1:-1], strict=True)
    )
    sums = first @ image.reshape(*image.shape[:2], -1)
    for weights in others:
        sums = np.einsum("npx,npxc->npc", weights, sums.reshape(*weights.shape, -1))
    return sums.reshape(*coords.shape[:-1], -1)


def warp(image, flow, **sampling_options):
    return resample(image, flow + make_grid(*image.shape[1:-1]), **sampling_options)


def grid_sample(image, grid, align_corners=False, **sampling_options):
    sizes = np.array(image.shape[-2:0:-1])
    coords = (grid + 1) * (sizes - 1) / 2 if align_corners else ((grid + 1) * sizes - 1) / 2
    margin = 0 if align_corners else 0.5
    return resample(image, coords, **sampling_options, margin=margin, round_to_pixel=np.round)


def affine_grid(theta, size, align_corners=False):
    sizes = np.array(size[::-1])
    lengths = np.maximum(sizes - 1, 1) if align_corners else sizes
    base = (2 * make_grid(*size) - (sizes - 1)) / lengths
    return np.einsum("nij,...j->n...i", theta, np.insert(base, len(size), 1, -1))


def splat(image, flow, weights=None, normalize=False):
    batch, height, width, _ = image.shape
    x, y = np.moveaxis((flow + make_grid(height, width)).reshape(batch, -1, 2), -1, 0)
    wy = compute_hat(y[..., None] - np.arange(height)).transpose(0, 2, 1)
    wx = compute_hat(x[..., None] - np.arange(width))

    def scatter(values):
        rows = wx[..., None] * values.reshape(batch, height * width, 1, -1)
        return (wy @ rows.reshape(batch, height * width, -1)).reshape(values.shape)

    weights = np.ones((batch, height, width, 1)) if weights is None else weights
    sums, totals = scatter(weights * image), scatter(weights)
    return sums / np.where(totals == 0, np.inf, totals) if normalize else sums
