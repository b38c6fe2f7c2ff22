"""Known results, edge cases and invalid arguments of the correlation family."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.harness import run_forward_backward
from tests.tolerances import assert_close


def test_dx_is_the_fastest_displacement_axis():
    a, b = np.zeros((2, 1, 8, 8, 1), np.float32)
    a[0, 3, 3] = b[0, 2, 5] = 1
    expected = np.zeros((1, 8, 8, 81))
    expected[0, 3, 3, 33] = 1
    np.testing.assert_array_equal(tvo.correlation(a, b, max_displacement=4), expected)


def test_stride_with_padding_starts_at_the_first_pixel():
    x = np.broadcast_to(np.float32([1, 2, 3])[:, None], (1, 3, 3, 2))
    rounded_up = tvo.layers.CorrelationCost(1, 2, 2, 2, 2, "channels_last")([x, x])
    rounded_down = tvo.correlation(x, x, max_displacement=2, stride1=2, stride2=2, padding=2)
    assert rounded_up.shape == (1, 2, 2, 9)
    assert rounded_down.shape == (1, 1, 1, 9)
    for volume in (rounded_up, rounded_down):
        np.testing.assert_array_equal(volume[0, 0, 0], [0, 0, 0, 0, 1, 3, 0, 1, 3])


def test_window_as_large_as_the_image():
    ones = tf.ones([1, 3, 3, 1])
    volume = tvo.correlation(ones, ones, kernel_size=3, max_displacement=0, padding=0)
    np.testing.assert_array_equal(volume, [[[[1]]]])


def test_last_pixel_is_computed():
    ones = tf.ones([1, 11, 11, 32])
    volume = tvo.correlation(ones, ones, max_displacement=1).numpy()
    assert volume.sum() == 961
    np.testing.assert_array_equal(volume[0, -1, -1], [1, 1, 0, 1, 1, 0, 0, 0, 0])


@pytest.mark.parametrize(("shape", "kernel"), [((1, 1, 6, 1), (1, 3)), ((1, 6, 1, 1), (3, 1))])
def test_large_value_causes_no_cancellation_in_later_windows(shape, kernel):
    large, ones = tf.reshape([1e8, 1, 1, 1, 1, 1], shape), tf.ones(shape)

    def correlate(a):
        return tvo.correlation(a, ones, kernel_size=kernel, max_displacement=0, normalize=False)

    assert correlate(large).numpy().flat[3] == 3
    assert run_forward_backward(correlate, [tf.ones(shape)], large)[1].numpy().flat[3] == 3


def test_half_sums_do_not_overflow(simd_target):
    x = tf.fill([1, 2, 2, 256], np.float16(20))
    np.testing.assert_array_equal(tvo.correlation(x, x, max_displacement=0), 400)


def test_absolute_differences_use_zero_padding():
    ones = tf.ones([1, 2, 2, 1])
    volume = tvo.correlation(3 * ones, ones, max_displacement=1, is_multiply=False)
    np.testing.assert_array_equal(volume[0, 0, 0], [3, 3, 3, 3, 2, 2, 3, 2, 2])


@pytest.mark.parametrize("channels", [3, 16])
def test_gradient_of_a_zero_absolute_difference_is_zero(channels, simd_target):
    def correlate(a, b):
        return tvo.correlation(a, b, max_displacement=(0, 1), is_multiply=False)[:, :, 1:-1]

    # Each row compares equal values, among them zeros of either sign.
    a, b = (
        tf.constant(np.broadcast_to(np.float32(column)[:, None, None], (1, 5, 6, channels)))
        for column in ([1, 0.0, -0.0, 0.0, -0.0], [1, 0.0, 0.0, -0.0, -0.0])
    )
    for result in run_forward_backward(correlate, [a, b]):
        np.testing.assert_array_equal(result, 0)


def test_second_derivative_with_one_tensor_as_both_inputs():
    def compute_penalty_gradient(x, copy):
        def correlate(x):
            return tvo.correlation(x, copy(x), max_displacement=1, is_multiply=False) ** 2

        return run_forward_backward(lambda x: run_forward_backward(correlate, [x])[1] ** 2, [x])[1]

    x = tf.constant(np.random.default_rng(0).normal(size=(1, 3, 4, 2)))
    assert_close(
        compute_penalty_gradient(x, lambda x: x), compute_penalty_gradient(x, lambda x: x + 0)
    )


def test_displacement_and_window_larger_than_the_image():
    ones = tf.ones([1, 2, 2, 64])
    volume = tvo.correlation(ones, ones, max_displacement=300, kernel_size=255, normalize=False)
    assert volume.shape == (1, 2, 2, 601**2)
    assert volume.numpy().sum() == 4 * 16 * 64


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stride1": 0}, ValueError, "`stride1` must be at least 1, got 0"),
        ({"stride2": (1, 4097)}, ValueError, "`stride2` must be at most 4096, got 4097"),
        ({"kernel_size": 4}, ValueError, "correlation: `kernel_size` must be odd, got 4"),
        ({"kernel_size": 257}, ValueError, "`kernel_size` must be at most 255"),
        ({"kernel_size": 9, "padding": 0}, ValueError, "no output fits .* `kernel_size` 9"),
        ({"max_displacement": -1}, ValueError, "`max_displacement` must be at least 0"),
        ({"max_displacement": 2**70}, ValueError, "`max_displacement` is out of range"),
        ({"max_displacement": 1.0}, TypeError, "`max_displacement` must be an integer"),
        ({"padding": (1, 2, 3)}, ValueError, "`padding` must be one integer or"),
        ({"padding": "same"}, TypeError, "`padding` must be an integer, got 'same'"),
        ({"groups": 0}, ValueError, "`groups` must be at least 1"),
        ({"groups": 3}, ValueError, "`groups` must divide the 4 channels, got 3"),
        ({"normalize": "no"}, TypeError, "`normalize` must be True or False"),
        (
            {"b": np.ones((1, 5, 6, 4), "f")},
            ValueError,
            r"`b` must have the shape of `a`, \[1, 5, 5",
        ),
        ({"b": np.ones((1, 5, 5, 4))}, TypeError, "`b` must be float32 like `a`, got float64"),
        ({"a": np.ones((1, 5, 5, 4), "i")}, TypeError, "`a` must be float16, .* got int32"),
    ],
    ids=str,
)
def test_invalid_arguments(options, error, message, assert_rejects):
    ones = tf.ones([1, 5, 5, 4])
    assert_rejects(
        tvo.correlation, {"a": ones, "b": ones, "max_displacement": 1, **options}, error, message
    )


def test_fast_xcor_and_stereo_attribute_limits(assert_rejects):
    ones = tf.ones([1, 5, 5, 4])
    xcor, stereo = {"input": ones, "filter": ones}, {"left": ones, "right": ones}
    assert_rejects(tvo.fast_xcor, {**xcor, "delta": 4097}, ValueError, "fast_xcor: `delta`")
    assert_rejects(tvo.fast_xcor, {**xcor, "delta": 1, "stride_w": 0}, ValueError, "`stride_w`")
    assert_rejects(
        tvo.stereo_correlation, {**stereo, "num_disparities": 0}, ValueError, "`num_disp"
    )


def test_output_too_large_for_memory():
    ones = tf.ones([1, 512, 512, 1])
    with pytest.raises(tf.errors.ResourceExhaustedError, match="does not fit in memory"):
        tvo.correlation(ones, ones, max_displacement=4096)
