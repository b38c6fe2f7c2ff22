"""Values and first derivatives of every operator."""

import keras
import numpy as np
import tensorflow as tf

from tests.cases import CASE_BY_OPERATOR, for_each_case, for_each_operator
from tests.harness import OPERATOR_NAMES, filter_floating, run_forward_backward, use_stock_forms
from tests.tolerances import TOLERANCE, assert_close


def test_table_has_every_operator():
    assert set(CASE_BY_OPERATOR) == OPERATOR_NAMES


@for_each_case
def test_every_type_and_layout(case, simd_target):
    case.check_dtypes(TOLERANCE)


@for_each_case
def test_stock_form(case):
    """It matches the kernels in both layouts, with unknown sizes and no plugin op."""
    tensors, upstream = case.make_tensors("float64"), case.make_upstream()
    kernel_results = run_forward_backward(case, tensors, upstream)
    specs = [tf.TensorSpec([None] * (x.shape.rank - 1) + x.shape[-1:], x.dtype) for x in tensors]
    for layout_function in case.get_layout_functions():
        step = tf.function(
            lambda *xs, f=layout_function: run_forward_backward(f, xs, upstream), autograph=False
        )
        with use_stock_forms():
            function = step.get_concrete_function(*specs)
        assert b"VisionOps" not in function.graph.as_graph_def().SerializeToString()
        for actual, expected in zip(function(*tensors), kernel_results, strict=True):
            assert_close(actual, expected)


@for_each_operator
def test_empty_batch(case):
    tensors = case.map_batched(lambda x: x[:0], case.make_tensors())
    output, *gradients = run_forward_backward(case, tensors)
    assert output.shape == (0, *case.compute_reference().shape[1:])
    assert [g.shape for g in gradients] == [x.shape for x in filter_floating(tensors)]


@for_each_operator
def test_arrays_lists_and_variables(case):
    tensors = case.make_tensors()
    expected = case(*tensors)
    for convert in (np.array, tf.Variable, keras.Variable, lambda x: x.numpy().tolist()):
        np.testing.assert_array_equal(case(*map(convert, tensors)), expected)
