"""Every operator in graphs, under XLA and with vectorization, tf.data and tf.distribute."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import op_selector

import tf_vision_ops as tvo
from tests.cases import for_each_case, for_each_operator
from tests.harness import filter_floating, run_forward_backward
from tests.problems import make_boxes, make_feature_pair, make_features
from tests.tolerances import TOLERANCE, assert_close

# Results are compared bit for bit.
pytestmark = pytest.mark.usefixtures("deterministic")


def make_step(case):
    upstream = case.make_upstream()
    return lambda *tensors: run_forward_backward(case, tensors, upstream)


def assert_identical(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@for_each_case
@pytest.mark.parametrize("shape", [lambda x: x.shape, lambda x: [None] * x.ndim, lambda x: None])
def test_unknown_sizes(case, shape):
    tensors = case.make_tensors()
    specs = [tf.TensorSpec(shape(x), x.dtype) for x in tensors]
    step = make_step(case)
    function = tf.function(step, specs, autograph=False)
    assert_identical(function(*tensors), step(*tensors))


@for_each_case
def test_shape_inference(case):
    tensors = case.make_tensors()
    expected = case(*tensors).shape

    def infer_shape(shape):
        specs = [tf.TensorSpec(shape(x), x.dtype) for x in tensors]
        return tf.function(case, autograph=False).get_concrete_function(*specs).output_shapes

    assert infer_shape(lambda x: x.shape) == expected
    assert infer_shape(lambda x: [None, *x.shape[1:]]).as_list() == [None, *expected[1:]]


@for_each_case
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_xla_runs_the_same_kernels(case, dtype):
    tensors = case.make_tensors(dtype)
    step = make_step(case)
    function = tf.function(step, jit_compile=True, autograph=False)
    case.assert_same_results(function(*tensors), step(*tensors))


@for_each_operator
def test_xla_with_sizes_that_depend_on_data(case):
    """A mask selects the images' rows, or the queries, so XLA knows only a bound on them."""
    tensors = case.make_tensors()
    ranks = (5, 6) if case.operator == "deformable_attention" else (4,)

    def run_on_selected_rows(row_mask, *xs):
        def select_rows(x):
            if x.shape.rank not in ranks:
                return x
            return tf.gather(x, tf.where(row_mask[: x.shape[1]])[:, 0], axis=1)

        xs = case.map_batched(select_rows, xs)
        return run_forward_backward(lambda *xs: tf.square(case(*xs)), xs)

    row_mask = tf.range(100) != 1
    compiled = tf.function(run_on_selected_rows, jit_compile=True, autograph=False)
    case.assert_same_results(compiled(row_mask, *tensors), run_on_selected_rows(row_mask, *tensors))


@for_each_operator
def test_unused_gradients_are_pruned(case):
    def compute_first_gradient(*xs):
        with tf.GradientTape() as tape:
            tape.watch(xs[0])
            output = case(*xs)
        return tape.gradient(output, xs[0])

    graph = (
        tf.function(compute_first_gradient, autograph=False)
        .get_concrete_function(*case.make_tensors())
        .graph
    )
    ops = graph.get_operations()
    if case.uses_matmul:  # Its custom gradient adds nodes that the result does not depend on.
        ops = op_selector.get_backward_walk_ops(graph.outputs)
        assert sum("MatMul" in op.type for op in ops) == 1
    assert [op.get_attr("wrt") for op in ops if op.type.endswith("Grad")] == [0]


@for_each_operator
def test_vectorized_map(case):
    tensors = case.make_tensors()
    other = [-tensors[0], *tensors[1:]]
    stacked = [tf.stack(xs) for xs in zip(tensors, other, strict=True)]
    case.assert_same_results(
        tf.vectorized_map(lambda xs: case(*xs), stacked), [case(*tensors), case(*other)]
    )


@for_each_operator
def test_gradient_through_vectorized_map_under_xla(case):
    first, *others = case.make_tensors()

    def compute_gradient(map_function, stack):
        return run_forward_backward(lambda x: map_function(lambda y: case(y, *others), x), [stack])

    stack = tf.stack([first, -2 * first])
    compiled = tf.function(compute_gradient, jit_compile=True, autograph=False)
    expected = compute_gradient(lambda f, xs: tf.stack(list(map(f, xs))), stack)
    case.assert_same_results(compiled(tf.vectorized_map, stack), expected)


def test_jacobian_inside_a_gradient_under_xla(rng):
    def compute_gradient(use_pfor, image, coords):
        def compute_penalty(image):
            with tf.GradientTape(persistent=not use_pfor) as tape:
                tape.watch(coords)
                samples = tvo.resample(image, coords)
            return tape.jacobian(samples, coords, experimental_use_pfor=use_pfor) ** 2

        return run_forward_backward(compute_penalty, [image])[1]

    tensors = tf.constant(rng.normal(size=(1, 4, 5, 2))), tf.constant(rng.uniform(0, 3, (1, 2, 2)))
    compiled = tf.function(compute_gradient, jit_compile=True, autograph=False)
    assert_close(compiled(True, *tensors), compute_gradient(False, *tensors))


def test_second_derivatives_under_xla_with_a_box_count_that_depends_on_data(rng):
    def compute_gradient(features, corners):
        def compute_penalty(features):
            kept = tf.boolean_mask(corners, corners[:, 0] > 2)
            return run_forward_backward(lambda x: tvo.roi_align(features, x, 2), [kept])[1] ** 2

        return run_forward_backward(compute_penalty, [features])[1]

    tensors = [tf.constant(x.value) for x in (make_features(1, 9, 12, 2), make_boxes(9, rng=rng))]
    specs = [tf.TensorSpec.from_tensor(tensors[0]), tf.TensorSpec([None, 4], tf.float64)]
    compiled = tf.function(compute_gradient, specs, jit_compile=True, autograph=False)
    assert_close(compiled(*tensors), compute_gradient(*tensors))


def test_third_derivatives_of_absolute_differences_under_xla():
    def differentiate(function):
        return lambda a, b: run_forward_backward(function, [a, b])[1] ** 2

    def compute_costs(a, b):
        return tf.sin(tvo.stereo_correlation(a, b, 2, is_multiply=False))

    third = differentiate(differentiate(differentiate(compute_costs)))
    tensors = [tf.constant(x.value) for x in make_feature_pair(1, 2, 4, 2)]
    assert_close(tf.function(third, jit_compile=True, autograph=False)(*tensors), third(*tensors))


@for_each_operator
def test_jacobian_rows_equal_gradients(case):
    """Row `i` differentiates a weighted sum of the output with weights of its own."""
    tensors, upstream = case.make_tensors("float64"), case.make_upstream()
    weights = np.stack([upstream, np.roll(upstream, 1)])
    source = filter_floating(tensors)[-1]
    with tf.GradientTape() as tape:
        tape.watch(source)
        sums = tf.reduce_sum(tf.reshape(case(*tensors) * weights, [2, -1]), 1)
    for row, row_weights in zip(tape.jacobian(sums, source), weights, strict=True):
        assert_close(row, run_forward_backward(case, tensors, row_weights)[-1])


@for_each_operator
def test_data_and_distribute(case):
    tensors = case.make_tensors()
    expected = case(*tensors)
    assert_identical(tf.data.Dataset.from_tensors(tuple(tensors)).map(case), [expected])
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    result = strategy.run(tf.function(case, autograph=False), tensors)
    assert_identical(strategy.experimental_local_results(result), [expected])
