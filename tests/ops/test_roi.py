"""Known results, edge cases and invalid arguments of the region-of-interest operators."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

import tf_vision_ops as tvo
from tests.harness import run_forward_backward
from tests.problems import RAMP, make_boxes, make_features
from tests.tolerances import assert_close


def resize(features, boxes, size, box_indices=(0,), **options):
    return tvo.crop_and_resize(features, boxes, box_indices, size, **options)


def pool_pyramid(features, boxes, size, **options):
    levels = [features, features[:, ::2, ::2]]
    return tvo.multilevel_roi_align(levels, boxes, size, spatial_scales=(1, 0.5), **options)


POOLING_FUNCTIONS = {
    "prroi": tvo.prroi_pool,
    "adaptive": tvo.roi_align,
    "fixed": functools.partial(tvo.roi_align, sampling_ratio=2, aligned=False),
    "pyramid": functools.partial(pool_pyramid, canonical_size=48),
}
ROI_FUNCTIONS = {**POOLING_FUNCTIONS, "resize": resize}
for_each_pooling = pytest.mark.parametrize(
    "pool", POOLING_FUNCTIONS.values(), ids=POOLING_FUNCTIONS
)
for_each_roi_function = pytest.mark.parametrize("pool", ROI_FUNCTIONS.values(), ids=ROI_FUNCTIONS)


def compute_results(pool, features, boxes, size=1, upstream=None, **options):
    """Returns the output and the gradients of `features` and `boxes`, as arrays."""
    tensors = [tf.constant(features), tf.constant(boxes, tf.float32)]
    results = run_forward_backward(lambda *xs: pool(*xs, size, **options), tensors, upstream)
    return [x.numpy() for x in results]


def test_prroi_on_a_ramp():
    output, _, boxes_gradient = compute_results(tvo.prroi_pool, RAMP, [[1, 1, 3, 3]])
    assert output.item() == 12
    np.testing.assert_allclose(boxes_gradient, [[0.5, 2.5, 0.5, 2.5]])


def test_prroi_divides_by_the_whole_bin():
    assert tvo.prroi_pool(tf.ones([1, 4, 4, 1]), [[0, 0, 4, 4]], 1).numpy().item() == 0.765625


@pytest.mark.parametrize(("low", "high"), [(2.3, 2.3001), (1.99995, 2.00005), (2.3, 2.3000002)])
def test_prroi_with_tiny_bins(low, high):
    output, _, boxes_gradient = compute_results(tvo.prroi_pool, RAMP, [[low, low, high, high]], 7)
    np.testing.assert_allclose(output, 6 * low, atol=1e-3)
    np.testing.assert_allclose(boxes_gradient / 49, [[0.5, 2.5, 0.5, 2.5]], rtol=1e-4)


@pytest.mark.parametrize("box", [(3, 3, 1, 1), (2, 2, 2, 4)])
@pytest.mark.parametrize("pool", [tvo.prroi_pool, tvo.roi_align])
def test_boxes_without_area(pool, box):
    for result in compute_results(pool, RAMP, [box]):
        np.testing.assert_array_equal(result, 0)


def test_prroi_equals_numerical_integration(rng):
    image, (x1, y1, x2, y2) = rng.normal(size=(6, 7)), (-1.7, 0.4, 5.2, 6.9)
    midpoints = (np.arange(1200) + 0.5) / 1200
    points = np.meshgrid(y1 + (y2 - y1) * midpoints, x1 + (x2 - x1) * midpoints, indexing="ij")
    surface = ndimage.map_coordinates(image, points, order=1, mode="grid-constant")
    actual = tvo.prroi_pool(image[None, ..., None], [[x1, y1, x2, y2]], (2, 3))
    np.testing.assert_allclose(
        actual[0, ..., 0], surface.reshape(2, 600, 3, 400).mean((1, 3)), atol=2e-5
    )


@pytest.mark.parametrize(
    ("box", "size", "options", "first_row"),
    [
        ((1, 1, 3, 3), 4, {}, [4.5, 5, 5.5, 6]),
        ((1, 1, 3, 3), 4, {"aligned": False}, [7.5, 8, 8.5, 9]),
        ((2, 2, 2.5, 2.5), 1, {}, [10.5]),
        ((2, 2, 2.5, 2.5), 1, {"aligned": False}, [15]),
        ((2, 2, 2, 2), 1, {}, [0]),
        ((2, 2, 2, 2), 1, {"sampling_ratio": 2}, [9]),
        ((3, 0, 0, 3), 3, {"sampling_ratio": 1}, [2, 1, 0]),
    ],
)
def test_roi_align_on_a_ramp(box, size, options, first_row):
    np.testing.assert_allclose(tvo.roi_align(RAMP, [box], size, **options)[0, 0, :, 0], first_row)


def test_roi_align_at_the_border():
    np.testing.assert_array_equal(tvo.roi_align(RAMP, [[0, 0, 5, 5]], 5), RAMP)
    assert tvo.roi_align(tf.ones_like(RAMP), [[0, 0, 0.5, 0.5]], 1).numpy().item() == 1


def test_sample_count_is_computed_in_the_boxes_dtype():
    """In float32 the scaled box is exactly one pixel long, and so takes one sample."""
    impulse = np.float32([0, 1, 0]).reshape(1, 1, 3, 1)
    box = [[10, 0, 20.0, 10]]
    assert tvo.roi_align(
        impulse, box, 1, spatial_scale=0.1 + 1e-12
    ).numpy().item() == pytest.approx(1)
    exact = tvo.roi_align(np.float64(impulse), box, 1, spatial_scale=0.1 + 1e-12)
    assert exact.numpy().item() == pytest.approx(0.75)


def test_box_gradient_at_integer_positions():
    row = np.float32([0, 1, 4, 9]).reshape(1, 1, 4, 1)
    for x, aligned, resized in [(0, 1, 3), (1, 3, 9), (2, 5, 15), (3, 0, 15)]:
        box = [[x + 0.5, 0, x + 0.5, 1]]
        assert (
            compute_results(tvo.roi_align, row, box, sampling_ratio=1)[2][0, ::2].sum() == aligned
        )
        box = [[0, 0, 0, 1]]
        boxes_gradient = compute_results(
            resize, row, box, (1, 4), upstream=np.eye(4)[x].reshape(1, 1, 4, 1)
        )[2]
        assert boxes_gradient[0, 1::2].sum() == pytest.approx(resized)


def test_pyramid_level_assignment():
    levels = [tf.fill([1, 256 >> i, 256 >> i, 1], i + 2.0) for i in range(4)]
    sides = [(0, 900), (-300, -300), (111.9, 111.9), (112, 112), (448, 112), (448, 448), (900, 900)]
    corners = [[400, 400, 400 + w, 400 + h] for w, h in sides]
    scales = (1 / 4, 1 / 8, 1 / 16, 1 / 32)
    output = tvo.multilevel_roi_align(levels, corners, 1, spatial_scales=scales, sampling_ratio=1)
    np.testing.assert_array_equal(output[:, 0, 0, 0], [2, 2, 2, 3, 4, 5, 5])


@pytest.mark.parametrize(("size", "crop"), [(8, 14), (15, 14), (4, 22), (56, 28)])
def test_full_image_box_never_extrapolates(size, crop):
    np.testing.assert_allclose(resize(tf.ones([1, size, size, 1]), [[0, 0, 1, 1]], crop), 1, 1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 3, 8, 17])
def test_full_image_box_returns_the_image(dtype, channels, rng, simd_target):
    for size in range(2, 65):
        image = rng.normal(size=(1, size, size, channels)).astype(dtype)
        image.flat[rng.choice(image.size, 4, False)] = (
            np.nan,
            np.inf,
            -0.0,
            np.finfo(dtype).tiny / 4,
        )
        assert resize(image, [[0, 0, 1, 1]], size).numpy().tobytes() == image.tobytes()


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_crop_and_resize_matches_tf_image(method):
    box_indices = tf.constant([0, 1] * 10)
    tensors = [
        tf.constant(x.value, tf.float32)
        for x in (make_features(2, 11, 13, 4), make_boxes(20, size=1))
    ]
    results, stock_results = (
        run_forward_backward(
            lambda *xs, f=f: f(*xs, box_indices, tf.constant([5, 7]), method, 2.0), tensors
        )
        for f in (tvo.crop_and_resize, tf.image.crop_and_resize)
    )
    if method == "nearest":
        stock_results[2] = tf.zeros_like(stock_results[2])
    for actual, expected in zip(results, stock_results, strict=True):
        assert_close(actual, expected, "float32")


@for_each_roi_function
@pytest.mark.parametrize("non_finite", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", range(4))
def test_non_finite_box_gives_nan_and_no_gradient(pool, non_finite, column):
    corners = np.array([[0.1, 0.2, 0.7, 0.9]] * 3)
    valid = compute_results(pool, RAMP, corners[:2], 2, box_indices=[0, 0])
    corners[1, column] = non_finite
    upstream = np.array([1, np.nan, 1]).reshape(3, 1, 1, 1) * np.ones((2, 2, 1))
    output, features_gradient, boxes_gradient = compute_results(
        pool, RAMP, corners, 2, upstream, box_indices=[0, 0, 0]
    )
    assert np.isnan(output[1]).all()
    np.testing.assert_array_equal(output[::2], valid[0])
    np.testing.assert_array_equal(features_gradient, valid[1])
    np.testing.assert_array_equal(boxes_gradient, np.insert(valid[2], 1, 0, 0))


@for_each_roi_function
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    "box", [(-3e38, -3e38, 3e38, 3e38), (0, 0, 1e9, 1e9), (3e38, 1, -3e38, 1e13)]
)
def test_huge_boxes(pool, box, size):
    results = compute_results(pool, RAMP, [box], size)
    assert all(np.isfinite(x).all() for x in results)
    if pool in (tvo.prroi_pool, tvo.roi_align):
        np.testing.assert_allclose(results[0], 0, atol=1e-12)
    assert np.isfinite(pool(np.float64(RAMP), np.sign([box]) * 1.7e308, size)).all()


@for_each_pooling
@pytest.mark.parametrize("channels", [1, 3, 20])
def test_nan_pixel_affects_only_bins_with_nonzero_weight(pool, channels):
    impulse = np.zeros((1, 8, 8, channels), np.float32)
    impulse[0, 3, 4] = 1
    box = [[0, 0, 8, 8]]
    np.testing.assert_array_equal(
        np.isnan(pool(np.where(impulse, np.nan, impulse), box, 8)), pool(impulse, box, 8) != 0
    )


@pytest.mark.parametrize("channels", [1, 3, 8])
def test_nan_upstream_gradient_affects_only_pixels_with_nonzero_weight(channels):
    image = np.ones((1, 5, 5, channels), np.float32)
    # Bins that lie on a pixel, between two, between four, and outside the image.
    impulses = np.zeros((1, 11, 11, channels), np.float32)
    impulses[0, [0, 2, 5, 8, 10], [0, 5, 5, 8, 2]] = 1
    nan_gradient, impulse_gradient = (
        compute_results(resize, image, [[0, 0, 1.25, 1.25]], 11, upstream)[1]
        for upstream in (np.where(impulses, np.nan, impulses), impulses)
    )
    np.testing.assert_array_equal(np.isnan(nan_gradient), impulse_gradient != 0)


@pytest.mark.parametrize("pool", [tvo.prroi_pool, resize], ids=["prroi", "resize"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_streamed_result_equals_a_small_one(pool, dtype, data_format, rng):
    """The CPU writes results of 24 MB or more with non-temporal stores."""
    features = rng.normal(size=(1, 64, 64, 64)).astype(dtype)
    boxes = make_boxes(3, size=1 if pool is resize else 64, rng=rng).value
    small, large = (
        pool(
            features,
            np.tile(boxes, (repeats, 1)),
            15,
            box_indices=[0] * 3 * repeats,
            data_format=data_format,
        ).numpy()
        for repeats in (1, 300)
    )
    assert large.nbytes >= 24 << 20
    assert (large.reshape(-1, *small.shape) == small).all()


@for_each_roi_function
@pytest.mark.parametrize("dtype", [np.uint8, bool, np.int16, np.int64])
@pytest.mark.parametrize("channels", [1, 3, 21])
def test_integer_images(pool, dtype, channels, rng, simd_target):
    image = (rng.integers(0, 256, (1, 9, 30, channels)) * rng.integers(0, 2, 30)[:, None]).astype(
        dtype
    )
    box = [[0.1, 0.2, 0.9, 0.8]] if pool is resize else [[1, 0.5, 28, 7]]
    output, _, boxes_gradient = compute_results(pool, np.float32(image), box, (3, 5))
    for actual, expected in zip(
        compute_results(pool, image, box, (3, 5)), (output, boxes_gradient), strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
    if pool is not POOLING_FUNCTIONS["pyramid"]:
        channels_first_output = pool(
            image.transpose(0, 3, 1, 2), box, (3, 5), data_format="channels_first"
        )
        assert_close(channels_first_output, output.transpose(0, 3, 1, 2), "float32")


@for_each_pooling
def test_batched_indexed_and_prefixed_boxes_agree(pool):
    features, rows = np.float32(make_features(2, 9, 9, 2).value), make_boxes(2, 3).value
    order = [4, 0, 2, 5, 1, 3]
    flat, box_indices = rows.reshape(6, 4)[order], np.repeat([0, 1], 3)[order]
    batched = compute_results(pool, features, rows, 2)
    indexed = compute_results(pool, features, flat, 2, box_indices=box_indices.astype(np.uint8))
    prefixed = compute_results(pool, features, np.column_stack([box_indices, flat]), 2)
    np.testing.assert_array_equal(indexed[0], batched[0].reshape(6, 2, 2, 2)[order])
    np.testing.assert_array_equal(prefixed[0], indexed[0])
    np.testing.assert_array_equal(prefixed[2], np.insert(indexed[2], 0, 0, 1))


@for_each_pooling
def test_center_xywh_equals_its_corners(pool):
    features = np.float32(make_features(1, 9, 9, 2).value)
    centers = np.array([[4.25, 3.5, 5, 2.5], [1, 7.5, 3.5, 4.5], [5, 4, 30, 26], [3, 3, -2, 2]])
    to_corners = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    actual = compute_results(pool, features, centers, (2, 3), box_format="center_xywh")
    expected = compute_results(pool, features, centers @ to_corners, (2, 3))
    expected[2] = expected[2] @ to_corners.T
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_close(actual_array, expected_array, "float32")


@pytest.mark.parametrize(
    ("pool", "options", "padded_with_zero", "padded_with_minus_one"),
    [
        (tvo.prroi_pool, {}, 0, 0),
        (tvo.roi_align, {}, 0, 0),
        (tvo.roi_align, {"sampling_ratio": 2}, 7, 0),
        (tvo.roi_align, {"sampling_ratio": 2, "spatial_scale": 0.25}, 7, 7),
        (tvo.roi_align, {"aligned": False}, 10, 7),
        (resize, {"extrapolation_value": -3}, 7, -3),
    ],
)
def test_padding_boxes(pool, options, padded_with_zero, padded_with_minus_one):
    output = pool(RAMP + 7, [[0] * 4, [-1] * 4], 1, box_indices=[0, 0], **options)
    np.testing.assert_allclose(output[:, 0, 0, 0], [padded_with_zero, padded_with_minus_one])


@for_each_roi_function
def test_no_boxes(pool):
    output, features_gradient, boxes_gradient = compute_results(
        pool, RAMP, np.zeros((0, 4)), 2, box_indices=[]
    )
    assert (output.shape, boxes_gradient.shape) == ((0, 2, 2, 1), (0, 4))
    np.testing.assert_array_equal(features_gradient, np.zeros_like(RAMP))


@for_each_roi_function
@pytest.mark.parametrize("threshold", [0.5, 2.0])
def test_xla_after_non_maximum_suppression(pool, threshold, rng):
    def run_head(features, corners, scores):
        kept = tf.image.non_max_suppression(corners, scores, 12, 0.5, threshold)

        def pool_kept(features, corners):
            return tf.square(pool(features, tf.gather(corners, kept), 2, box_indices=kept % 2))

        return run_forward_backward(pool_kept, [features, corners])

    corners = make_boxes(12, size=1 if pool is resize else 9).value
    tensors = [
        tf.constant(x, tf.float32)
        for x in (make_features(2, 9, 9, 3).value, corners, rng.random(12))
    ]
    eager_results = run_head(*tensors)
    assert len(eager_results[0]) < 12
    compiled_results = tf.function(run_head, jit_compile=True)(*tensors)
    for actual, expected in zip(compiled_results, eager_results, strict=True):
        assert_close(actual, expected, "float32")


def test_crop_size_as_a_tensor():
    def resize_like(template):
        return resize(RAMP, [[0, 0, 1, 1]], tf.shape(template))

    assert tf.function(resize_like).get_concrete_function(
        tf.TensorSpec([3, None])
    ).output_shapes.as_list() == [1, 3, None, 1]
    np.testing.assert_array_equal(tf.function(resize_like, jit_compile=True)(tf.ones([5, 5])), RAMP)


@for_each_roi_function
@pytest.mark.parametrize("index", [-1, 1, 2**32])
def test_invalid_box_index_raises_or_gives_nan(pool, index, device):
    def call():
        return pool(RAMP, [[0, 0, 1, 1]], 1, box_indices=[index])

    for run in (call, tf.function(call), tf.function(call, jit_compile=True)):
        if device == "GPU":
            assert np.isnan(run()).all()
            continue
        with pytest.raises(
            tf.errors.InvalidArgumentError, match=rf"\[0, 1\), got {index} for box 0"
        ):
            run()


@pytest.mark.cpu_only
@for_each_pooling
def test_scores_in_the_last_column_are_rejected(pool):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"first column .* got 0.5"):
        pool(RAMP, [[0.5, 1, 3, 3, 0.9]], 1)


@for_each_roi_function
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            {"boxes": np.zeros((0, 4, 0, 1))},
            ValueError,
            r"`boxes` must have shape .* \[0, 4, 0, 1\]",
        ),
        ({"boxes": [0, 0, 1, 1]}, ValueError, "`boxes` must have shape"),
        ({"boxes": [[0, 0, 0, 1, 1]]}, ValueError, r"\[K, 4\] when there are `box_indices`"),
        ({"boxes": [[[0, 0, 1, 1]]]}, ValueError, r"\[K, 4\] when there are `box_indices`"),
        ({"boxes": np.ones((1, 4), np.float16)}, TypeError, "`boxes` must be float32 or float64"),
        (
            {"box_indices": np.zeros((1, 0), int)},
            ValueError,
            r"`box_indices` must have shape \[1\]",
        ),
        ({"box_indices": [0.5]}, TypeError, "`box_indices` must be integers"),
        ({"features": RAMP[:0]}, ValueError, "a batch of 0"),
        ({"size": 0}, ValueError, "_size` must be at least 1"),
        ({"size": (2065374891, 1145309325)}, ValueError, "_size` must be at most 65536"),
        ({"size": (2.0, 2.0)}, TypeError, "_size` must be an integer"),
    ],
    ids=str,
)
def test_invalid_arguments(pool, arguments, error, message, assert_rejects):
    valid = {"features": RAMP, "boxes": [[0, 0, 1, 1]], "size": 1, "box_indices": [0]}
    assert_rejects(
        lambda features, boxes, size, **kwargs: pool(features, boxes, size, **kwargs),
        valid | arguments,
        error,
        message,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": np.ones((2, 4, 4, 1))}, "need `box_indices` unless the batch is 1"),
        ({"boxes": np.ones((2, 1, 4))}, "a row for each of the 1 images"),
        ({"spatial_scale": 0}, "`spatial_scale` must be finite and above 0"),
        ({"spatial_scale": np.nan}, "`spatial_scale` must be finite and above 0"),
        ({"sampling_ratio": 257}, "`sampling_ratio` must be at most 256"),
        ({"box_format": "cxcywh"}, '`box_format` must be "xyxy" or "yxyx" or "xywh"'),
        ({"position_sensitive": True}, "a multiple of 2 x 2 channels"),
    ],
    ids=str,
)
def test_invalid_pooling_options(arguments, message, assert_rejects):
    valid = {"features": RAMP, "boxes": [[0, 0, 1, 1]], "output_size": 2}
    assert_rejects(tvo.roi_align, valid | arguments, ValueError, message)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"spatial_scales": (0.25, 0.5)}, ValueError, "half of the one before"),
        ({"spatial_scales": (0.25,)}, ValueError, "one entry for each of the 2 maps"),
        ({"spatial_scales": 0.25}, TypeError, "a list of numbers"),
        ({"features": RAMP}, TypeError, "a list of feature maps"),
        ({"features": [RAMP, RAMP.repeat(2, 3)]}, ValueError, "same batch and channels"),
        ({"features": [RAMP[:, ::2], RAMP]}, ValueError, "from the finest level to the coarsest"),
        ({"features": [RAMP[:, :, ::2], RAMP]}, ValueError, r"\[1, 5, 3, 1\] before the larger"),
        ({"features": [RAMP, np.float64(RAMP)]}, TypeError, r"`features\[1\]` must be float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_pyramids(arguments, error, message, assert_rejects):
    valid = {"features": [RAMP, RAMP], "boxes": [[0, 0, 1, 1]], "spatial_scales": (0.5, 0.25)}
    assert_rejects(
        tvo.multilevel_roi_align, {**valid, "output_size": 1, **arguments}, error, message
    )


@pytest.mark.parametrize("jit_compile", [False, True])
def test_kernels_reject_a_reversed_pyramid(jit_compile):
    def pool(*levels):
        return tvo.multilevel_roi_align(levels, [[0, 0, 5, 5]], 1, spatial_scales=(1, 0.5))

    traced = tf.function(pool, [tf.TensorSpec([1, None, None, 1])] * 2, jit_compile=jit_compile)
    assert traced(RAMP, RAMP[:, ::2, ::2]).numpy().item() == pytest.approx(12)
    with pytest.raises(tf.errors.InvalidArgumentError, match="finest level to the coarsest"):
        traced(RAMP[:, ::2, ::2], RAMP)


def test_output_too_large_for_memory():
    with pytest.raises(tf.errors.ResourceExhaustedError, match="does not fit in memory"):
        tvo.roi_align(RAMP, tf.ones([1000, 4]), 65536)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        tvo.roi_align(tf.ones([1, 1, 1, 10**5]), tf.ones([10**5, 4]), 65536)
