"""Known results, edge cases and invalid arguments of the sampling operators."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.families.sampling import SAMPLING_OPTIONS
from tests.harness import compute_float32_results, run_forward_backward, use_stock_forms
from tests.problems import RAMP, make_features, make_flow
from tests.reference import sampling as reference
from tests.tolerances import assert_close

for_each_sampling_option = pytest.mark.parametrize("options", SAMPLING_OPTIONS, ids=str)


def test_warp_samples_at_the_pixel_plus_its_flow():
    impulse = np.zeros((1, 12, 14, 1), np.float32)
    impulse[0, 5, 10] = 1
    warped = tvo.warp(impulse, np.broadcast_to([4, 3], (1, 12, 14, 2)))
    assert np.argwhere(warped).tolist() == [[0, 2, 6, 0]]


@pytest.mark.parametrize(
    ("padding", "position_gradient"),
    [
        ("border", [0, 1, 1, 1, 1, 0]),
        ("zeros", [10, 1, 1, 1, 1, -14]),
        ("reflection", [-1, 1, 1, 1, 1, 0]),
    ],
)
def test_coords_gradient_at_integer_positions(padding, position_gradient):
    points = [[[x, 2] for x in range(-1, 5)]]
    np.testing.assert_array_equal(
        compute_float32_results(tvo.resample, RAMP, points, padding=padding)[2][0, :, 0],
        position_gradient,
    )


def test_nearest_rounds_halves_up():
    points = [[[x, 1] for x in (-0.5, 0.49999997, 0.5, 1.5, 4.5)]]
    np.testing.assert_array_equal(
        tvo.resample(RAMP, points, method="nearest")[0, :, 0], [5, 5, 6, 7, 0]
    )


def make_row(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


def test_grid_sample_rounds_halves_to_even():
    row = make_row(0, 1, 2, 3)
    sampled = tvo.grid_sample(row, [[[-0.5, 0], [0, 0]]], method="nearest")
    np.testing.assert_array_equal(sampled[0, :, 0], [0, 2])
    sampled = tvo.resample(row, [[[0.5, 0], [1.5, 0]]], method="nearest")
    np.testing.assert_array_equal(sampled[0, :, 0], [1, 2])


def test_reflection_mirrors_as_often_as_needed():
    points = [[[x, 0] for x in (-0.5, 2.5, 4_000_001, -(2.0**40))]]
    sampled = tvo.resample(make_row(10, 20, 30), points, padding="reflection")
    np.testing.assert_array_equal(sampled[0, :, 0], [15, 25, 20, 10])


def test_bicubic_weights():
    sampled = tvo.resample(make_row(0, 0, 1, 0, 0), [[[1.5, 0], [0.5, 0]]], method="bicubic")
    np.testing.assert_array_equal(sampled[0, :, 0], [0.59375, -0.09375])


def test_volume_is_as_exact_as_an_image():
    volume = np.broadcast_to(
        np.arange(256, dtype=np.float32)[:, None, None, None], (1, 256, 256, 8, 1)
    )
    assert tvo.resample(volume, [[3.5, 100.25, 200.25]]).numpy().item() == 200.25


@pytest.mark.parametrize("padding", ["border", "reflection"])
def test_grid_gradient_is_zero_on_the_first_and_last_pixel(padding):
    grid = [[[x, 0] for x in (-1, -0.5, 0.5, 1)]]
    results = compute_float32_results(
        tvo.grid_sample, RAMP, grid, padding=padding, align_corners=True
    )
    np.testing.assert_array_equal(results[2][0, :, 0], [0, 2, 2, 0])


@for_each_sampling_option
@pytest.mark.parametrize("align_corners", [None, False, True])
def test_stock_form_matches_on_pixels_ties_and_mirrors(options, align_corners, rng):
    """With these sizes, positions are exact multiples of a quarter pixel. None is `resample`."""
    function, side, scale = tvo.resample, 5, 1 / 4
    if align_corners is not None:
        function, side, scale = tvo.grid_sample, 4 + align_corners, 1 / 8
        options = options | {"align_corners": align_corners}
    image, points = rng.normal(size=(1, 2, side, side, 2)), rng.integers(-50, 50, (1, 3000, 3))
    expected_results = compute_float32_results(function, image, points * scale, **options)
    with use_stock_forms():
        results = compute_float32_results(function, image, points * scale, **options)
    for actual, expected in zip(results, expected_results, strict=True):
        assert_close(actual, expected, "float32")


def test_small_flow_keeps_its_precision_in_a_wide_image():
    image = np.float32(np.arange(5000) % 2).reshape(1, 1, -1, 1)
    warped = tvo.warp(image, np.broadcast_to([1e-4, 0], (1, 1, 5000, 2)))
    assert warped.numpy()[0, 0, 4998, 0] == pytest.approx(1e-4)


@for_each_sampling_option
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 3, 7, 33])
def test_zero_flow_returns_the_image(options, dtype, channels, rng, simd_target):
    image = rng.normal(size=(2, 9, 31, channels)).astype(dtype)
    image.flat[rng.choice(image.size, 40, False)] = [
        np.nan,
        np.inf,
        -0.0,
        np.finfo(dtype).tiny / 4,
    ] * 10
    zero_flow = np.zeros((2, 9, 31, 2), np.float16)
    assert tvo.warp(image, zero_flow, **options).numpy().tobytes() == image.tobytes()
    image, zero_flow = (x.transpose(0, 3, 1, 2) for x in (image, zero_flow))
    assert (
        tvo.warp(image, zero_flow, data_format="channels_first", **options).numpy().tobytes()
        == image.tobytes()
    )


@pytest.mark.parametrize("channels", [1, 3, 19])
def test_masked_nan_pixels_do_not_affect_gradients(channels, simd_target):
    image, flow = make_features(1, 6, 7, channels).value, make_flow(1, 6, 7, max_offset=1).value
    image_with_nan = image.copy()
    image_with_nan[0, 2, 3, 0] = np.nan
    is_finite = np.isfinite(tvo.warp(image_with_nan, flow))
    assert not is_finite.all()
    for actual, expected in zip(
        compute_float32_results(tvo.warp, image_with_nan, flow, upstream=is_finite)[1:],
        compute_float32_results(tvo.warp, image, flow, upstream=is_finite)[1:],
        strict=True,
    ):
        np.testing.assert_array_equal(actual, expected)


def look_up_self_correlation(image, points, **options):
    return tvo.correlation_lookup(image, image, points, radius=1, levels=2, **options)


SAMPLERS = [(f, options) for f in (tvo.resample, tvo.warp) for options in SAMPLING_OPTIONS] + [
    (look_up_self_correlation, {"stereo": stereo}) for stereo in (False, True)
]
for_each_sampler = pytest.mark.parametrize(("function", "options"), SAMPLERS)


@for_each_sampler
@pytest.mark.parametrize("non_finite", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("axis", [0, 1])
def test_non_finite_position_gives_nan_and_no_gradient(function, options, non_finite, axis):
    image, points = make_features(1, 5, 6, 3).value, make_flow(1, 5, 6).value
    upstream = np.ones(function(image, points, **options).shape)
    upstream[0, 2, 3] = 0
    expected_results = compute_float32_results(
        function, image, points, upstream=upstream, **options
    )
    points[0, 2, 3, axis] = non_finite
    upstream[0, 2, 3] = expected_results[0][0, 2, 3] = np.nan
    results = compute_float32_results(function, image, points, upstream=upstream, **options)
    for actual, expected in zip(results, expected_results, strict=True):
        assert_close(actual, expected, "float32")


@for_each_sampler
@pytest.mark.parametrize("position", [3e9, -3e38, 3e38])
def test_huge_positions(function, options, position):
    output, _, position_gradient = compute_float32_results(
        function, RAMP + 1, np.full((1, 5, 5, 2), position), **options
    )
    if options.get("padding") == "reflection":
        assert np.all((output >= 1) & (output <= 25) & np.isfinite(position_gradient).all())
        return
    corner = 25 if position > 0 else 1
    np.testing.assert_array_equal(output, corner if options.get("padding") == "border" else 0)
    np.testing.assert_array_equal(position_gradient, 0)


@pytest.mark.parametrize("dtype", [np.uint8, bool, np.int32])
@pytest.mark.parametrize("channels", [1, 3, 21])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_integer_images(dtype, channels, axes, rng, simd_target):
    image = (rng.integers(0, 256, (2, 6, 7, channels)) * rng.integers(0, 2, (7, 1))).astype(dtype)
    flow = tf.constant(make_flow(2, 6, 7).value.transpose(axes), tf.float32)
    layout = "channels_last" if axes[1] == 1 else "channels_first"
    actual, expected = (
        run_forward_backward(
            lambda f, x=x: tvo.warp(x.transpose(axes), f, data_format=layout), [flow]
        )
        for x in (image, np.float32(image))
    )
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize(("normalize", "expected"), [(False, [0, 6, 0]), (True, [0, 3, 0])])
def test_splat_adds_pixels_that_collide(normalize, expected):
    flow = [[[[1, 0], [0, 0], [0, 0]]]]
    output, *gradients = compute_float32_results(
        tvo.splat, make_row(2, 4, 0), flow, make_row(1, 1, 1), normalize=normalize
    )
    np.testing.assert_array_equal(output.ravel(), expected)
    assert all(np.isfinite(x).all() for x in gradients)


def test_splat_is_the_image_gradient_of_warp():
    image, flow = make_features(2, 6, 7, 5).value, make_flow(2, 6, 7).value
    gradient = compute_float32_results(tvo.warp, image, flow, upstream=image)[1]
    assert_close(tvo.splat(np.float32(image), flow), gradient, "float32")


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 3e38])
@pytest.mark.parametrize("is_stock", [False, True])
def test_splat_ignores_a_pixel_whose_flow_is_extreme(normalize, value, is_stock, rng):
    image, flow = make_features(1, 5, 6, 3).value, make_flow(1, 5, 6).value
    weights, upstream = rng.uniform(1, 2, (1, 5, 6, 1)), rng.normal(size=image.shape)
    options = {"normalize": normalize, "upstream": upstream}
    flow[0, 2, 3, 0] = 100
    expected_results = compute_float32_results(tvo.splat, image, flow, weights, **options)
    flow[0, 2, 3, 0], image[0, 2, 3] = value, np.nan
    with use_stock_forms() if is_stock else contextlib.nullcontext():
        results = compute_float32_results(tvo.splat, image, flow, weights, **options)
    for actual, expected in zip(results, expected_results, strict=True):
        assert_close(actual, expected, "float32")


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("is_stock", [False, True])
def test_splat_moves_nan_only_where_it_has_weight(normalize, is_stock):
    """Pixel 1 is NaN, pixel 2 is NaN with weight 0, and pixel 4 has a weight of NaN."""
    image, weights = make_row(1, np.nan, np.nan, 4, 5), make_row(1, 1, 0, 1, np.nan)
    with use_stock_forms() if is_stock else contextlib.nullcontext():
        output = tvo.splat(image, np.zeros((1, 1, 5, 2)), weights, normalize=normalize)
    np.testing.assert_array_equal(output, make_row(1, np.nan, 0, 4, np.nan))


def test_normalized_splat_takes_weights_beyond_the_range_of_its_features():
    """As in softmax splatting."""
    image, flow = np.float16(make_features(1, 5, 6, 8).value), make_flow(1, 5, 6).value
    expected = reference.splat(np.float64(image), flow, normalize=True)
    for weight in (1e-25, 1e25):
        tensors = [tf.constant(image), tf.constant(flow, tf.float32), tf.fill([1, 5, 6, 1], weight)]
        output, *gradients = run_forward_backward(
            lambda *xs: tvo.splat(*xs, normalize=True), tensors
        )
        assert_close(output, expected, "float16")
        assert all(np.isfinite(x).all() for x in gradients)


def test_no_samples():
    output, image_gradient, _ = compute_float32_results(tvo.resample, RAMP, np.zeros((1, 3, 0, 2)))
    assert output.shape == (1, 3, 0, 1)
    np.testing.assert_array_equal(image_gradient, np.zeros_like(RAMP))


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (
            tvo.resample,
            {"coords": np.ones((1, 3))},
            ValueError,
            r"`coords` must have shape \[N, ..., 2\]",
        ),
        (tvo.resample, {"coords": np.ones((2, 3, 2))}, ValueError, "with the N of `image`"),
        (tvo.resample, {"coords": np.ones((1, 2), np.float16)}, TypeError, "autocast=False"),
        (tvo.resample, {"coords": [[1, 1]], "method": "cubic"}, ValueError, "`method` must be"),
        (tvo.resample, {"coords": [[1, 1]], "padding": "wrap"}, ValueError, "`padding` must be"),
        (
            tvo.warp,
            {"flow": np.ones((1, 4, 5, 2))},
            ValueError,
            r"`flow` must have shape \[1, 5, 5, 2\]",
        ),
        (tvo.grid_sample, {"grid": np.ones((1, 2), np.float16)}, TypeError, "autocast=False"),
        (tvo.grid_sample, {"grid": [[1, 1]], "align_corners": None}, TypeError, "True or False"),
        (
            tvo.grid_sample,
            {"image": RAMP[None], "grid": [[1, 1]]},
            ValueError,
            r"`grid` must have shape \[N, ..., 3\]",
        ),
        (
            tvo.warp,
            {"image": RAMP[None], "flow": np.ones((1, 1, 5, 5, 2))},
            ValueError,
            r"`flow` must have shape \[1, 1, 5, 5, 3\]",
        ),
        (
            tvo.resample,
            {"image": RAMP[None, :0], "coords": [[1, 1, 1]]},
            ValueError,
            "a depth, height",
        ),
        (
            tvo.splat,
            {"image": RAMP[None], "flow": np.ones((1, 1, 5, 5, 3))},
            ValueError,
            "`image` must have rank 4",
        ),
        (
            tvo.splat,
            {"flow": np.ones((1, 5, 5, 2)), "weights": np.ones((1, 5, 5))},
            ValueError,
            r"`weights` must have shape \[1, 5, 5, 1\]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments(function, arguments, error, message, assert_rejects):
    assert_rejects(function, {"image": RAMP, **arguments}, error, message)
