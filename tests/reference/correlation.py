"""References of the correlation family."""

import itertools
import math

import numpy as np

from tests.reference.common import to_pair


def gather_pixels(image, ys, xs):
    """image[:, ys, xs] for every to_pair of a row and a column, with 0 outside."""
    _, height, width, _ = image.shape
    inside = ((ys >= 0) & (ys < height))[:, None] & ((xs >= 0) & (xs < width))
    gathered = image[:, ys.clip(0, height - 1)][:, :, xs.clip(0, width - 1)]
    return np.where(inside[..., None], gathered, 0)


def compute_cost_volume(
    a, b, ys, xs, displacements, kernel, is_multiply=True, groups=None, normalize=True
):
    group_count = groups or 1
    volume = np.zeros((len(a), len(displacements), len(ys), len(xs), group_count))
    for d, (dy, dx) in enumerate(displacements):
        for u, v in np.ndindex(*kernel):
            s, t = gather_pixels(a, ys + u, xs + v), gather_pixels(b, ys + u + dy, xs + v + dx)
            terms = s * t if is_multiply else abs(s - t)
            volume[:, d] += terms.reshape(*s.shape[:3], group_count, -1).sum(-1)
    if normalize:
        volume /= math.prod(kernel) * a.shape[3] / group_count
    return volume if groups else np.moveaxis(volume[..., 0], 1, 3)


def correlation(
    a,
    b,
    max_displacement,
    kernel_size=1,
    stride1=1,
    stride2=1,
    padding=None,
    ceil_mode=False,
    **options,
):
    starts, displacements = [], []
    for axis in range(2):
        displacement, k, s1, s2 = (
            to_pair(v)[axis] for v in (max_displacement, kernel_size, stride1, stride2)
        )
        border = displacement + (k - 1) // 2
        pad = border if padding is None else to_pair(padding)[axis]
        rounding = math.ceil if ceil_mode or padding is None else math.floor
        size = rounding((a.shape[1 + axis] + 2 * pad - 2 * border) / s1)
        starts.append(np.arange(size) * s1 + displacement - pad)
        displacements.append(np.arange(-(displacement // s2), displacement // s2 + 1) * s2)
    return compute_cost_volume(
        a, b, *starts, list(itertools.product(*displacements)), to_pair(kernel_size), **options
    )


def fast_xcor(input, filter, delta, stride_h=1, stride_w=1):
    ys, xs = np.arange(input.shape[1]), np.arange(input.shape[2])
    out = np.zeros((*input.shape[:3], 2 * delta + 1, 2 * delta + 1))
    for p, q in np.ndindex(out.shape[3:]):
        shifted = gather_pixels(filter, ys + stride_h * (p - delta), xs + stride_w * (q - delta))
        out[..., p, q] = (input * shifted).mean(-1)
    return out


def stereo_correlation(left, right, num_disparities, kernel_size=1, **options):
    kernel = to_pair(kernel_size)
    ys, xs = (np.arange(left.shape[1 + axis]) - kernel[axis] // 2 for axis in range(2))
    displacements = [(0, -d) for d in range(num_disparities)]
    return compute_cost_volume(left, right, ys, xs, displacements, kernel, **options)
