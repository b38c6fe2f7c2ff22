"""The reference of `crop`."""

import numpy as np


def crop(x, like=None, *, offsets, shape=None, axis=1):
    shape = shape or like.shape[1:3]
    start = np.subtract(x.shape[1:3], shape) // 2 if offsets == "center" else offsets
    return x[
        (slice(None),) * axis
        + tuple(map(slice, np.add(start, shape) - shape, np.add(start, shape)))
    ]
