"""Tensors of more than 2**31 elements. Each test takes 4 to 9 GB."""

import math
import os

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.harness import run_forward_backward
from tests.problems import RAMP

MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(MEMORY_BYTES < 20e9, reason="needs 20 GB of memory"),
    pytest.mark.xdist_group("large"),
]


def test_roi_output():
    features = np.float16(RAMP).repeat(64, 3)
    corners = np.tile([0.0, 0, 1, 1], (2**13 + 2, 1))
    corners[-1] = 0.5, 0, 1, 0.5
    box_indices = np.zeros(len(corners), int)
    output = tvo.crop_and_resize(features, corners, box_indices, 64)
    assert output.shape.num_elements() > 2**31
    np.testing.assert_array_equal(
        output[-1], tvo.crop_and_resize(features, corners[-1:], [0], 64)[0]
    )


def test_correlation_output(rng):
    x = np.float16(rng.random((1, 1400, 1420, 1)))
    output = tvo.correlation(x, x, max_displacement=16)
    assert output.shape.num_elements() > 2**31
    corner = x[:, -20:, -20:]
    np.testing.assert_array_equal(
        output[0, -1, -1], tvo.correlation(corner, corner, max_displacement=16)[0, -1, -1]
    )


def test_reading_the_end_of_an_image():
    side = 2**15 + 8
    image = tf.pad(np.uint8(RAMP).repeat(2, 3), [[0, 0], [side - 5, 0], [side - 5, 0], [0, 0]])
    assert image.shape.num_elements() > 2**31
    np.testing.assert_array_equal(tvo.crop(image, shape=(5, 5), offsets=side - 5)[..., 1:], RAMP)
    np.testing.assert_array_equal(
        tvo.roi_align(image, [[side - 5] * 2 + [side] * 2], 5)[..., 1:], RAMP
    )
    point = tf.constant([[side - 1.5, side - 1.0]])
    value, position_gradient = run_forward_backward(lambda p: tvo.resample(image, p), [point])
    np.testing.assert_array_equal(value, [[23.5, 23.5]])
    np.testing.assert_array_equal(position_gradient, [[2, -47]])


def test_lookup_output():
    a, b = np.ones((1, 360, 360, 1), np.float16), np.float16(RAMP)
    points = np.full((1, 360, 360, 2), 1000.0)
    points[0, -1, -1] = 2.5, 1
    output = tvo.correlation_lookup(a, b, points, radius=64, levels=1)
    assert output.shape.num_elements() > 2**31
    expected = tvo.correlation_lookup(a[:, :1, :1], b, points[:, -1:, -1:], radius=64, levels=1)
    np.testing.assert_array_equal(output[0, -1, -1], expected[0, 0, 0])


@pytest.mark.parametrize(
    "read",
    [
        lambda x, end: tvo.crop(x, shape=(2, 2), offsets=end - 2),
        lambda x, end: tvo.roi_align(x, [[end - 2] * 2 + [end] * 2], 2),
        lambda x, end: tvo.resample(x, [[[end - 1.5, end - 1.25]]]),
    ],
    ids=["crop", "roi", "sampling"],
)
def test_gradient_at_the_end_of_an_image(read):
    def compute_corner_gradient(side):
        image = tf.zeros([1, side, side, 16], tf.half)
        gradient = run_forward_backward(lambda x: read(x, side), [image])[1]
        return gradient[0, -3:, -3:]

    large_side = math.isqrt(2**31 // 16) + 15
    np.testing.assert_array_equal(compute_corner_gradient(large_side), compute_corner_gradient(5))
