"""`affine_grid` consists of stock ops, so the table's common tests do not apply to it."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.harness import run_forward_backward
from tests.reference import sampling as reference
from tests.tolerances import assert_close

IDENTITY = np.eye(2, 3, dtype=np.float32)[None]
for_each_convention = pytest.mark.parametrize("align_corners", [False, True])


@for_each_convention
@pytest.mark.parametrize("size", [(3, 5), (1, 4), (2, 1, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_and_gradient(align_corners, size, dtype, rng):
    theta = rng.normal(size=(2, len(size), len(size) + 1)).astype(dtype)
    upstream = rng.normal(size=(2, *size, len(size)))
    grid, gradient = run_forward_backward(
        lambda x: tvo.affine_grid(x, size, align_corners=align_corners),
        [tf.constant(theta)],
        upstream,
    )
    assert grid.dtype == dtype
    assert_close(grid, reference.affine_grid(theta, size, align_corners), dtype)
    direction = rng.normal(size=theta.shape)
    derivative = reference.affine_grid(direction, size, align_corners)
    assert_close(np.sum(gradient * direction), np.sum(upstream * derivative), dtype, min_scale=1)


@for_each_convention
def test_identity_returns_the_image_and_has_a_gradient(align_corners, rng):
    image = np.float32(rng.normal(size=(1, 6, 9, 2)))

    def transform(theta):
        grid = tvo.affine_grid(theta, (6, 9), align_corners=align_corners)
        return tvo.grid_sample(image, grid, align_corners=align_corners)

    output, gradient = run_forward_backward(transform, [tf.constant(IDENTITY)])
    assert_close(output, image, "float32")
    assert np.all(gradient)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("get_size", "shape"),
    [
        (lambda x: (4, 5), [None, 4, 5, 2]),
        (lambda x: [tf.shape(x)[1], np.int64(5)], [None, None, 5, 2]),
        (lambda x: tf.shape(x)[1:3], [None, None, None, 2]),
    ],
    ids=["tuple", "list", "tensor"],
)
def test_graphs_with_unknown_sizes(get_size, shape, jit_compile):
    function = tf.function(
        lambda theta, image: tvo.affine_grid(theta, get_size(image)),
        [tf.TensorSpec(None), tf.TensorSpec([None] * 4)],
        jit_compile=jit_compile,
        autograph=False,
    )
    assert function.get_concrete_function().output_shapes.as_list() == shape
    grid = function(IDENTITY, tf.zeros([1, 4, 5, 1]))
    assert_close(grid, reference.affine_grid(IDENTITY, (4, 5)), "float32")
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        function(tf.eye(3, batch_shape=[2]), tf.zeros([1, 4, 5, 1]))


def test_empty_batch():
    assert tvo.affine_grid(IDENTITY[:0], (4, 5)).shape == (0, 4, 5, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"theta": IDENTITY[0]}, ValueError, r"`theta` must have shape \[N, 2, 3\]"),
        ({"size": (2, 3, 4)}, ValueError, r"`theta` must have shape \[N, 3, 4\]"),
        ({"theta": np.float16(IDENTITY)}, TypeError, "autocast=False"),
        ({"size": (1, 3, 4, 5)}, ValueError, r"`size` must be \(H, W\) or \(D, H, W\)"),
        ({"size": 4}, ValueError, r"`size` must be \(H, W\) or \(D, H, W\)"),
        ({"size": (4, 0)}, ValueError, "`size` must be from 1 to"),
        ({"size": (4, 2**31)}, ValueError, "`size` must be from 1 to"),
        ({"size": (4, 2.5)}, TypeError, "`size` must be an integer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments(arguments, error, message, assert_rejects):
    assert_rejects(tvo.affine_grid, {"theta": IDENTITY, "size": (4, 5)} | arguments, error, message)


def test_layer_keeps_float32_under_mixed_precision_and_reloads(set_policy, tmp_path):
    set_policy("mixed_bfloat16")
    theta = tf.keras.Input([2, 3])
    grid = tvo.layers.AffineGrid((4, 1001), align_corners=True)(theta)
    assert tuple(grid.shape) == (None, 4, 1001, 2)
    tf.keras.Model(theta, grid).save(tmp_path / "model.keras")
    actual = tf.keras.models.load_model(tmp_path / "model.keras")(IDENTITY / 3)
    assert_close(actual, reference.affine_grid(IDENTITY / 3, (4, 1001), True), "float32")
