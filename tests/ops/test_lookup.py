"""Known results, edge cases and invalid arguments of `correlation_lookup`."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.harness import compute_float32_results
from tests.problems import RAMP
from tests.reference.common import make_grid


def test_lookup_of_ones():
    ones = np.ones((1, 4, 4, 4))
    output, a_gradient, b_gradient, _ = compute_float32_results(
        tvo.correlation_lookup, ones, ones, make_grid(4, 4)[None], radius=0, levels=1
    )
    np.testing.assert_array_equal(output, 2)
    np.testing.assert_array_equal([a_gradient, b_gradient], 0.5)


def test_dy_is_the_fastest_axis_and_nan_stays_local():
    b = np.zeros((1, 5, 5, 1), np.float32)
    b[0, 1, 3], b[0, 3, 1] = 1, np.nan
    output = tvo.correlation_lookup(
        tf.ones([1, 1, 2, 1]), b, [[[[2, 2], [2.5, 2.5]]]], radius=1, levels=1
    )
    np.testing.assert_array_equal(output[0, 0, 0], [0, 0, np.nan, 0, 0, 0, 1, 0, 0])


def test_lookup_coords_gradient_at_integer_positions():
    position_gradient = compute_float32_results(
        tvo.correlation_lookup, np.ones((1, 1, 1, 1)), RAMP**2, [[[[2, 1]]]], radius=0, levels=1
    )[3]
    np.testing.assert_array_equal(position_gradient.ravel(), [8**2 - 7**2, 12**2 - 7**2])


def test_lookup_needs_no_all_pairs_volume():
    """That volume would take 4 TB here."""
    ones = np.ones((1, 1000, 1000, 1))
    output, *gradients = compute_float32_results(
        tvo.correlation_lookup, ones, ones, make_grid(1000, 1000)[None], radius=0, levels=1
    )
    np.testing.assert_array_equal([output, *gradients[:2]], 1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"levels": 4}, ValueError, "`levels` of 4 leaves no pixels"),
        ({"levels": 17}, ValueError, "`levels` must be at most 16"),
        ({"radius": 65}, ValueError, "`radius` must be at most 64"),
        ({"b": RAMP.repeat(2, 3)}, ValueError, "`b` must have the batch and channels of `a`"),
        ({"coords": np.ones((1, 2, 5, 5))}, ValueError, "`coords` must have shape"),
        ({"coords": np.ones((1, 5, 5, 2), np.float16)}, TypeError, "autocast=False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_lookups(arguments, error, message, assert_rejects):
    valid = {"a": RAMP, "b": RAMP, "coords": np.ones((1, 5, 5, 2)), "levels": 1}
    assert_rejects(tvo.correlation_lookup, valid | arguments, error, message)
