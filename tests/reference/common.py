"""Functions that several families' references share."""

import numpy as np


def to_pair(value):
    return np.broadcast_to(value, 2).tolist()


def compute_hat(t):
    return np.maximum(0, 1 - abs(t))


def make_grid(*sizes):
    """Each pixel's (x, y), or with three sizes each voxel's (x, y, z)."""
    return np.stack(np.indices(sizes)[::-1], -1)
