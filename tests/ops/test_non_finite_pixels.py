"""A NaN pixel affects only the derivatives that depend on it."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.cases import CASES, OPERATOR_CASES
from tests.harness import filter_floating, run_forward_backward
from tests.problems import RAMP
from tests.tolerances import assert_close

_FIXED_RATIO = next(case for case in CASES if case.options.get("sampling_ratio"))
_INTERPOLATING = ("pool", "align", "resize", "sample", "warp", "splat")
_CASES = [
    *(case for case in OPERATOR_CASES if case.operator.endswith(_INTERPOLATING)),
    _FIXED_RATIO,
]


def compute_tangent(function, tensors, tangents):
    with tf.autodiff.ForwardAccumulator(filter_floating(tensors)[: len(tangents)], tangents) as jvp:
        output = function(*tensors)
    return jvp.jvp(output)


def differentiate_along(function, tangents):
    """The derivative of the sum of `function` along `tangents`, by reverse mode."""

    def compute_derivative(*tensors):
        gradients = run_forward_backward(function, tensors)[1:]
        return tf.add_n([tf.reduce_sum(g * t) for g, t in zip(gradients, tangents, strict=True)])

    return compute_derivative


@pytest.mark.parametrize("case", _CASES, ids=repr)
def test_derivatives_are_nan_where_they_depend_on_the_pixel(case, rng):
    image, *others = case.make_tensors("float64")
    tangents = [tf.constant(rng.normal(size=x.shape)) for x in filter_floating([image, *others])]
    weights = np.abs(run_forward_backward(case, [image, *others])[1][0]).sum(-1)
    pixel = (0, *np.unravel_index(weights.argmax(), weights.shape))
    first = differentiate_along(lambda *xs: tf.sin(case(*xs)), tangents)

    def compute_derivatives(value):
        edited = image.numpy()
        edited[pixel] = value
        tensors = [tf.constant(edited), *others]
        return [compute_tangent(case, tensors, tangents), *run_forward_backward(first, tensors)[1:]]

    results = map(compute_derivatives, (np.nan, 0.3, 1.7))
    dependent_count = 0
    for actual, expected, other in zip(*results, strict=True):
        is_dependent = np.abs(expected - other) > 1e-13
        # The kernels may also give NaN for the other coordinates of a dependent box.
        is_sibling = np.isnan(actual) & is_dependent.any(-1, keepdims=True)
        assert_close(actual, np.where(is_dependent | is_sibling, np.nan, expected))
        dependent_count += is_dependent.sum()
    assert dependent_count > 0


@pytest.mark.parametrize("pool", [tvo.roi_align, tvo.prroi_pool])
def test_nan_pixel_outside_every_box_affects_no_derivative(pool):
    boxes = tf.constant([[0, 0.2, 0.4, 2.1, 2.3], [1, 1.2, 0.4, 4.7, 4.6]])

    def function(*tensors):
        return tf.sin(pool(*tensors, 2))

    def compute_derivatives(value):
        features = np.tile(RAMP / 25, (2, 1, 1, 1))
        features[0, 4, 4] = value
        tensors = [tf.constant(features), boxes]
        tangents = list(map(tf.ones_like, tensors))
        second = differentiate_along(differentiate_along(function, tangents), tangents)
        third = run_forward_backward(second, tensors)[1:]
        return [compute_tangent(function, tensors, tangents[:1]), *third]

    for actual, expected in zip(compute_derivatives(np.nan), compute_derivatives(0), strict=True):
        assert_close(actual, expected, "float32")


def test_gradient_penalty_that_masks_a_nan_pixel_is_finite():
    depth = RAMP**2 / 100
    depth[0, 2, 2] = np.nan
    flow = tf.fill([1, 5, 5, 2], 0.25)

    def compute_loss(flow):
        warped = tvo.warp(depth, flow)
        return tf.where(tf.math.is_finite(warped), warped, 0) ** 2

    _, gradient = run_forward_backward(
        lambda x: run_forward_backward(compute_loss, [x])[1] ** 2, [flow]
    )
    assert np.isfinite(gradient).all()
    assert not np.any(gradient[0, 1:3, 1:3])
    assert np.all(gradient[0, 3, :4])


def test_nan_pixel_outside_every_lookup_window_affects_no_derivative(rng):
    a, b = rng.normal(size=(2, 2, 6, 6, 40))
    coords = tf.constant(rng.uniform(0.1, 0.9, (2, 6, 6, 2)))

    def function(*tensors):
        return tf.sin(tvo.correlation_lookup(*tensors, radius=1, levels=1))

    def compute_derivatives(value):
        b[0, 5, 5] = value
        tensors = [tf.constant(a), tf.constant(b), coords]
        tangents = list(map(tf.ones_like, tensors))
        second = run_forward_backward(differentiate_along(function, tangents), tensors)[1:]
        return [compute_tangent(function, tensors, tangents), *second]

    for actual, expected in zip(compute_derivatives(np.nan), compute_derivatives(0), strict=True):
        assert_close(actual, expected)
