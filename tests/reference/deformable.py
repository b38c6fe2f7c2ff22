"""References of the deformable operators."""

import itertools

import numpy as np

from tests.reference.common import make_grid, to_pair
from tests.reference.sampling import resample


def deformable_attention(
    value, locations, weights, spatial_shapes, points_per_level=None, method="bilinear"
):
    batch, query_count, head_count = weights.shape[:3]
    levels = np.repeat(range(len(spatial_shapes)), points_per_level or weights.shape[-1])
    locations = locations.reshape(batch, query_count, head_count, len(levels), 2)
    weights = weights.reshape(locations.shape[:-1])
    maps = np.split(value, np.cumsum(np.prod(spatial_shapes, 1))[:-1], 1)
    output = np.zeros((batch, query_count, head_count, value.shape[3]))
    for (level, (height, width)), m in itertools.product(
        enumerate(spatial_shapes), range(head_count)
    ):
        positions = locations[:, :, m, levels == level] * [width, height]
        if method == "discrete":
            positions = np.clip(np.trunc(positions + 0.5), 0, [width - 1, height - 1]) + 0.5
        if positions.size:
            image = maps[level][:, :, m].reshape(batch, height, width, -1)
            samples = resample(image, positions - 0.5)
            output[:, :, m] += np.einsum(
                "nqp,nqpd->nqd", weights[:, :, m, levels == level], samples
            )
    return output.reshape(batch, query_count, -1)


def compute_columns(image, offsets, kernel, mask=None, strides=1, padding="valid", dilation_rate=1):
    """The masked samples that the kernel multiplies, `[groups, N, h, w, kh * kw * C / groups]`."""
    (batch, height, width), (kh, kw, group_size) = offsets.shape[:3], kernel.shape[:3]
    strides, dilation = np.array(to_pair(strides)), np.array(to_pair(dilation_rate))
    if padding == "same":
        extent = (np.array([height, width]) - 1) * strides + (np.array([kh, kw]) - 1) * dilation + 1
        padding = np.maximum(extent - image.shape[1:3], 0) // 2
    elif padding == "valid":
        padding = 0
    # These are (y, x), as the offsets are.
    corners = make_grid(height, width)[..., ::-1] * strides - padding
    taps = make_grid(kh, kw).reshape(-1, 2)[:, ::-1] * dilation
    offsets = offsets.reshape(batch, height, width, -1, kh * kw, 2)
    positions = corners[:, :, None, None] + taps + offsets
    mask = np.ones(offsets.shape[:-1]) if mask is None else mask.reshape(offsets.shape[:-1])
    samples = [
        mask[:, :, :, g, :, None] * resample(channels, positions[:, :, :, g, :, ::-1])
        for g, channels in enumerate(np.split(image, offsets.shape[3], 3))
    ]
    columns = np.split(np.concatenate(samples, -1), image.shape[3] // group_size, -1)
    return np.reshape(columns, (len(columns), batch, height, width, -1))


def deform_conv2d(image, offsets, kernel, mask=None, **window_options):
    columns = compute_columns(image, offsets, kernel, mask, **window_options)
    filters = np.split(kernel.reshape(-1, kernel.shape[3]), len(columns), 1)
    return np.concatenate([a @ b for a, b in zip(columns, filters, strict=True)], -1)
