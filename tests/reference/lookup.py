"""The reference of `correlation_lookup`."""

import itertools

import numpy as np

from tests.reference.sampling import resample


def correlation_lookup(a, b, coords, radius=4, levels=4, stereo=False):
    """Samples a pyramid of the all-pairs volume, as RAFT does."""
    volume = np.einsum("nijc,nyxc->nijyx", a, b).reshape(-1, *b.shape[1:3], 1) / np.sqrt(a.shape[3])
    steps = range(-radius, radius + 1)
    window = np.array(list(itertools.product(steps, [0] if stereo else steps)))
    rows = 1 if stereo else 2
    outputs = []
    for level in range(levels):
        centers = coords.reshape(-1, 1, 2) / [2**level, rows**level]
        outputs.append(resample(volume, centers + window).reshape(*a.shape[:3], -1))
        h, w = volume.shape[1] // rows, volume.shape[2] // 2
        volume = volume[:, : h * rows, : w * 2].reshape(len(volume), h, rows, w, 2, 1).mean((2, 4))
    return np.concatenate(outputs, -1)
