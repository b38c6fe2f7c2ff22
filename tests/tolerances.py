"""Rounding, and comparisons with a tolerance per type. This module needs no TensorFlow."""

import numpy as np

# The allowed error, as a fraction of the largest expected magnitude. Half types are rounded once.
TOLERANCE = {"float64": 1e-11, "float32": 2e-5, "float16": 6e-4, "bfloat16": 4e-3}
_SIGNIFICANT_BITS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}
_MIN_SCALE = 1e-3


def assert_close(actual, expected, dtype="float64", factor=1, min_scale=_MIN_SCALE):
    actual, expected = (np.asarray(x).astype(np.float64) for x in (actual, expected))
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=min_scale, where=np.isfinite(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=factor * TOLERANCE[dtype] * scale)


def round_to_type(array, dtype):
    """The nearest values with the precision of `dtype`, as float64."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(array).astype(np.float16) if dtype == "float16" else array
    mantissa, exponent = np.frexp(np.float64(rounded))
    bits = _SIGNIFICANT_BITS[dtype]
    return np.ldexp(np.round(np.ldexp(mantissa, bits)), exponent - bits)


def assert_rounded_once(actual, expected, dtype):
    """Each element may have the error of its own rounding to `dtype`, plus that of the sums."""
    actual, expected = (np.asarray(x).astype(np.float64) for x in (actual, expected))
    assert actual.shape == expected.shape
    accumulator_dtype = "float64" if dtype == "float64" else "float32"
    np.testing.assert_allclose(
        actual,
        expected,
        rtol=2.0 ** -_SIGNIFICANT_BITS[dtype],
        atol=TOLERANCE[accumulator_dtype] * np.abs(expected).max(initial=_MIN_SCALE),
    )
