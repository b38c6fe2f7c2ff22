"""Known answers, errors and memory of the deformable operators."""

import weakref
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import tf_vision_ops as tvo
from tests.cases import CASE_BY_OPERATOR
from tests.families.deformable import make_attention, make_convolution
from tests.harness import Case, run_forward_backward, use_stock_forms
from tests.problems import RAMP
from tests.tolerances import assert_close
from tf_vision_ops._operator import Operator
from tf_vision_ops.ops import _column_product

ATTENTION = CASE_BY_OPERATOR["deformable_attention"]
CONVOLUTION = CASE_BY_OPERATOR["deform_conv2d"]
for_both_operators = pytest.mark.parametrize("case", [ATTENTION, CONVOLUTION], ids=repr)


def attend_to_ramp(location, **options):
    return tvo.deformable_attention(
        RAMP.reshape(1, 25, 1, 1),
        tf.reshape(location, [1, 1, 1, 1, 1, 2]),
        np.ones((1, 1, 1, 1, 1)),
        **{"spatial_shapes": [(5, 5)], **options},
    )


@pytest.mark.parametrize(
    ("location", "method", "expected", "expected_gradient"),
    [
        ([0.5, 0.3], "bilinear", 7, [5, 25]),
        # On the last pixel, the derivative is the one towards the zeros outside.
        ([0.9, 0.9], "bilinear", 24, [-120, -120]),
        ([1.0, 0.5], "bilinear", 7, [-70, 12.5]),
        ([0.5, 0.3], "discrete", 13, [0, 0]),
        ([-7.0, 3e38], "discrete", 20, [0, 0]),
    ],
)
def test_attention_on_a_ramp(location, method, expected, expected_gradient):
    output, gradient = run_forward_backward(
        lambda x: attend_to_ramp(x, method=method), [tf.constant(location)]
    )
    assert_close(output, [[[expected]]], "float32")
    assert_close(gradient, expected_gradient, "float32")


@pytest.mark.parametrize(
    "spatial_shapes",
    [
        np.array([[5, 5]]),
        tf.constant([[5, 5]], tf.int64),
        [tf.constant([5, 5])],
        [(tf.constant(5), np.int16(5))],
        [tf.TensorShape([5, 5])],
    ],
    ids=["array", "tensor", "vectors", "scalars", "shapes"],
)
def test_forms_of_spatial_shapes(spatial_shapes):
    assert attend_to_ramp([0.5, 0.3], spatial_shapes=spatial_shapes) == 7


@pytest.mark.parametrize("jit_compile", [False, True])
def test_spatial_shapes_from_maps_of_unknown_size(jit_compile):
    @tf.function(input_signature=[tf.TensorSpec([1, None, None, 1])], jit_compile=jit_compile)
    def attend(image):
        return attend_to_ramp([0.5, 0.3], spatial_shapes=[tf.shape(image)[1:3]])

    assert attend(RAMP) == 7
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"add up to the 25 pixels.*got 20"):
        attend(RAMP[:, :4])


def test_no_queries_give_zero_gradients():
    case = Case.from_problem(make_attention((2, 0, 2, 3), [(2, 2)], 4))
    output, gradient, *_ = run_forward_backward(case, case.make_tensors())
    assert output.shape == (2, 0, 6)
    np.testing.assert_array_equal(gradient, np.zeros((2, 4, 2, 3)))


@pytest.mark.parametrize(
    ("size", "options", "padding"),
    [
        ((8, 6), {"strides": 2, "padding": "same"}, "SAME"),
        ((7, 9), {"strides": (3, 1), "padding": "VALID"}, "VALID"),
        ((7, 9), {"dilation_rate": 2, "padding": (1, 4)}, [[0, 0], [1, 1], [4, 4], [0, 0]]),
    ],
)
def test_zero_offsets_give_conv2d(size, options, padding, rng):
    image, kernel = rng.normal(size=(2, *size, 5)), rng.normal(size=(3, 3, 5, 4))
    strides, dilations = (options.get(name, 1) for name in ("strides", "dilation_rate"))
    expected = tf.nn.conv2d(image, kernel, strides, padding, dilations=dilations)
    offsets = np.zeros((*expected.shape[:3], 18))
    assert_close(tvo.deform_conv2d(image, offsets, kernel, **options), expected)


def test_offsets_have_dy_first_and_may_be_half():
    offsets = tf.broadcast_to(tf.constant([1, 0], tf.bfloat16), [1, 5, 5, 2])
    mask = tf.ones([1, 5, 5, 1], tf.float16)
    assert tvo.deform_conv2d(RAMP, offsets, tf.ones([1, 1, 1, 1]), mask)[0, 0, 0, 0] == 5


@pytest.mark.parametrize(
    ("case", "arguments", "error", "message"),
    [
        (ATTENTION, {"spatial_shapes": [(5, 7), (2, 2)]}, ValueError, "the 41 pixels.*got 39"),
        (ATTENTION, {"spatial_shapes": [(41, 1), (0, 2)]}, ValueError, "at least 1, got 0"),
        (ATTENTION, {"spatial_shapes": [(1, 41)]}, ValueError, r"`locations`.*\[2, \?, 3, 1, "),
        (ATTENTION, {"spatial_shapes": [(1, 1)] * 17}, ValueError, "1 to 16 levels, got 17"),
        (ATTENTION, {"spatial_shapes": (5, 7)}, ValueError, r"a \(height, width\) for each"),
        (ATTENTION, {"spatial_shapes": [(5.0, 7)]}, TypeError, "must be an integer"),
        (ATTENTION, {"points_per_level": [3, 3]}, ValueError, r"sum\(points_per_level\), 2\]"),
        (ATTENTION, {"points_per_level": [6]}, ValueError, "a count for each level"),
        (ATTENTION, {"points_per_level": 3}, TypeError, "a count for each level"),
        (ATTENTION, {"weights": np.ones((2, 5, 3, 2, 4))}, ValueError, "`weights` must have"),
        (ATTENTION, {"method": "nearest"}, ValueError, '"bilinear" or "discrete"'),
        (CONVOLUTION, {"padding": "full"}, ValueError, '"valid", "same" or integers, got "full"'),
        (CONVOLUTION, {"padding": "valid"}, ValueError, r"`offsets`.*\[2, 5, 3, \?\]"),
        (CONVOLUTION, {"padding": 0, "dilation_rate": 4}, ValueError, "padded height of 9"),
        (CONVOLUTION, {"strides": 0}, ValueError, "`strides` must be at least 1"),
        (CONVOLUTION, {"offsets": np.ones((2, 7, 3, 14))}, ValueError, "a multiple of 12"),
        (CONVOLUTION, {"offsets": np.ones((2, 7, 3, 48))}, ValueError, "offset groups.*got 4"),
        (CONVOLUTION, {"mask": np.ones((2, 7, 3, 6))}, ValueError, r"`mask`.*\[2, 7, 3, 18\]"),
        (CONVOLUTION, {"kernel": tf.ones([3, 2, 4, 4])}, ValueError, "for the 6 channels"),
        (CONVOLUTION, {"kernel": tf.ones([3, 2, 3, 5])}, ValueError, "its 2 groups as filters"),
        (CONVOLUTION, {"kernel": tf.ones([256, 2, 3, 4])}, ValueError, "at most 255"),
        (CONVOLUTION, {"kernel": np.ones((3, 2, 3, 4))}, TypeError, "float32 like `image`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments(case, arguments, error, message, assert_rejects):
    arguments = case.name_inputs(case.make_tensors()) | case.options | arguments
    assert_rejects(getattr(tvo, case.operator), arguments, error, f"{case.operator}: .*{message}")


@for_both_operators
def test_non_finite_position_gives_nan_and_no_gradient(case):
    def run_with_first_element(input_index, value):
        arrays = [x.value.copy() for x in case.inputs]
        arrays[input_index].flat[0] = value
        return [np.array(x) for x in run_forward_backward(case, list(map(tf.constant, arrays)))]

    expected = run_with_first_element(-1, 0)
    # These are the channels of the first head, or the filters of the first group.
    expected[0].flat[: 8 if case is ATTENTION else 2] = np.nan
    expected[-1].flat[0] = 0
    with use_stock_forms():
        stock_results = run_with_first_element(1, np.inf)
    for results in (run_with_first_element(1, np.nan), stock_results):
        for a, b in zip(results, expected, strict=True):
            assert_close(a, b)


@for_both_operators
def test_nan_pixel_affects_no_derivative_of_another_image(case):
    def compute_derivatives(value):
        image, *others = case.make_tensors("float64")
        tensors = [tf.tensor_scatter_nd_update(image, [[0, 3, 1, 0]], np.array([value])), *others]
        with tf.autodiff.ForwardAccumulator(tensors[1], tf.ones_like(tensors[1])) as accumulator:
            output, *gradients = run_forward_backward(lambda *xs: tf.sin(case(*xs)), tensors)
        return [x[1] for x in accumulator.jvp([output, *gradients[:2], gradients[-1]])]

    for actual, expected in zip(compute_derivatives(np.nan), compute_derivatives(0.0), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_slices_of_the_batch_give_the_same_results(jit_compile, monkeypatch):
    case = Case.from_problem(make_convolution((5, 4, 6, 4), (2, 2, 2, 6), 2))
    tensors, upstream = case.make_tensors("float64"), case.make_upstream()
    expected = run_forward_backward(case, tensors, upstream)
    monkeypatch.setattr(_column_product, "_SLICE_BYTES", 4000)
    step = tf.function(
        lambda *xs: run_forward_backward(case.call_channels_first, xs, upstream),
        jit_compile=jit_compile,
    )
    ops = step.get_concrete_function(*tensors).graph.get_operations()
    batches = [op.inputs[0].shape[0] for op in ops if op.type == "VisionOps>DeformColumns"]
    assert batches == [1, 2, 2] * 2
    for a, b in zip(step(*tensors), expected, strict=True):
        assert_close(a, b)


def test_gradient_through_saved_control_flow(tmp_path):
    case = Case.from_problem(make_convolution((1, 4, 5, 2), (2, 2, 2, 2), padding="same"))

    def convolve_three_times(image, *others):
        _, result = tf.while_loop(
            lambda i, _: i < 2, lambda i, x: (i + 1, case(x, *others)), (0, image)
        )
        return tf.cond(image[0, 0, 0, 0] < 9, lambda: case(result, *others), lambda: result)

    tensors, module = case.make_tensors("float64"), tf.Module()
    specs = list(map(tf.type_spec_from_value, tensors))
    module.run = tf.function(convolve_three_times, specs, autograph=False)
    tf.saved_model.save(module, tmp_path)
    expected = run_forward_backward(convolve_three_times, tensors)
    for function in (module.run, tf.saved_model.load(tmp_path).run):
        for a, b in zip(run_forward_backward(function, tensors), expected, strict=True):
            assert_close(a, b)


def test_tape_keeps_no_columns():
    references, call = [], Operator.__call__

    def record_output(*arguments, **options):
        output = call(*arguments, **options)
        references.append(weakref.ref(output))
        return output

    tensors = CONVOLUTION.make_tensors()
    with tf.GradientTape() as tape, mock.patch.object(Operator, "__call__", record_output):
        tape.watch(tensors)
        output = CONVOLUTION(*tensors)
    assert [reference() for reference in references] == [None]
    assert np.any(tape.gradient(output, tensors[2]))


def test_graphs_compute_the_columns_again(tmp_path):
    """From a SavedModel, the forward function returns no columns, and no optimizer merges them."""
    tensors = CONVOLUTION.make_tensors()
    module = tf.Module()
    module.run = tf.function(
        lambda *xs: CONVOLUTION(*xs), list(map(tf.type_spec_from_value, tensors))
    )
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)

    def step(*xs):
        return run_forward_backward(lambda *xs: tf.sin(loaded.run(*xs)), xs)

    ops = tf.function(step).get_concrete_function(*tensors).graph.get_operations()
    forward_call = next(op for op in ops if op.type.endswith("PartitionedCall"))
    assert {tuple(x.shape) for x in forward_call.outputs[1:]} <= {tuple(x.shape) for x in tensors}
    with context.collect_graphs(optimized=True) as graphs:
        results = tf.function(step)(*tensors)
    assert [node.op for node in graphs[0].node].count("VisionOps>DeformColumns") == 2
    CONVOLUTION.assert_same_results(
        results, run_forward_backward(lambda *xs: tf.sin(CONVOLUTION(*xs)), tensors)
    )
    compiled = tf.function(step, jit_compile=True).experimental_get_compiler_ir(*tensors)
    assert compiled("optimized_hlo").count('DeformColumns", input_counts') == 2
