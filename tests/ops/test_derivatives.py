"""Higher-order and forward-mode derivatives of every operator."""

import pytest
import tensorflow as tf

from tests.cases import for_each_case, for_each_case_slow_except_first, for_each_operator
from tests.harness import filter_floating, run_forward_backward
from tests.tolerances import assert_close


def make_direction(rng, tensors):
    return [tf.constant(rng.normal(size=x.shape)) if x.dtype.is_floating else 0 for x in tensors]


def estimate_derivatives(function, tensors, direction, step=1e-7):
    """The derivative of each result of `function` along `direction`, by central differences."""
    above, below = (
        function(
            [
                x + h * d if x.dtype.is_floating else x
                for x, d in zip(tensors, direction, strict=True)
            ]
        )
        for h in (step, -step)
    )
    return [(a - b) / (2 * step) for a, b in zip(above, below, strict=True)]


@for_each_case_slow_except_first
@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_second_derivatives(case, mode, rng):
    """Hessian-vector products of a loss whose upstream gradient varies too."""
    tensors = case.make_tensors("float64")
    direction = make_direction(rng, tensors)

    def compute_gradients(xs):
        return run_forward_backward(lambda *xs: tf.sin(case(*xs)), xs)[1:]

    def compute_directional_derivative(*xs):
        tangents = [d for d in direction if tf.is_tensor(d)]
        return tf.add_n(
            [tf.reduce_sum(g * d) for g, d in zip(compute_gradients(xs), tangents, strict=True)]
        )

    def compute_products(xs):
        return run_forward_backward(compute_directional_derivative, xs)[1:]

    if mode != "eager":
        compute_products = tf.function(compute_products, jit_compile=mode == "xla", autograph=False)
    for actual, expected in zip(
        compute_products(tensors),
        estimate_derivatives(compute_gradients, tensors, direction),
        strict=True,
    ):
        assert_close(actual, expected, "float32")


@for_each_operator
def test_third_derivatives(case, rng):
    tensors = case.make_tensors("float64")
    direction = make_direction(rng, tensors)

    def compute_penalty(*xs):
        gradients = run_forward_backward(lambda *xs: tf.sin(case(*xs)), xs)[1:]
        return tf.add_n([tf.reduce_sum(g**2) for g in gradients])

    def sum_second_derivatives(*xs):
        return tf.add_n([tf.reduce_sum(g) for g in run_forward_backward(compute_penalty, xs)[1:]])

    third_derivatives = run_forward_backward(sum_second_derivatives, tensors)[1:]
    tangents = [d for d in direction if tf.is_tensor(d)]
    actual = sum(tf.reduce_sum(g * d) for g, d in zip(third_derivatives, tangents, strict=True))
    assert_close(
        actual,
        estimate_derivatives(lambda xs: [sum_second_derivatives(*xs)], tensors, direction)[0],
        "float32",
    )


@for_each_case
def test_forward_mode(case, rng):
    tensors = case.make_tensors("float64")
    direction = make_direction(rng, tensors)
    tangents = [d for d in direction if tf.is_tensor(d)]
    with tf.autodiff.ForwardAccumulator(filter_floating(tensors), tangents) as accumulator:
        output = case(*tensors)
    (expected,) = estimate_derivatives(lambda xs: [case(*xs)], tensors, direction)
    assert_close(accumulator.jvp(output), expected, "float32")
