"""Properties of every shape, option and value. `--hypothesis-profile=long` draws more examples."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.cases import CASE_BY_OPERATOR
from tests.families import correlation, deformable
from tests.harness import run_forward_backward, use_stock_forms
from tests.ops import strategies
from tests.table import FAMILY_BY_OPERATOR
from tests.tolerances import TOLERANCE, assert_close

pytestmark = pytest.mark.usefixtures("deterministic")

POSITION_ROLES = ("positions", "flow")
OPERATORS = list(CASE_BY_OPERATOR)
OPERATORS_WITH_POSITIONS = [
    operator
    for operator, case in CASE_BY_OPERATOR.items()
    if any(x.role in POSITION_ROLES for x in case.inputs)
    and operator != "splat"  # Its points have no outputs of their own.
    and FAMILY_BY_OPERATOR[operator] is not deformable  # Several positions share an output.
]
DTYPES = st.sampled_from(list(TOLERANCE))


def draw_step(data, case, dtype="float64"):
    """A function that runs forward and backward in a drawn layout."""
    function = data.draw(st.sampled_from(case.get_layout_functions()), label="layout")
    upstream = case.make_upstream(dtype)
    return lambda *tensors: run_forward_backward(function, tensors, upstream)


def run_in_every_mode(case, step, tensors):
    """Returns the eager results, which graphs and XLA must equal in values and inferred shapes."""
    eager_results = step(*tensors)
    for jit_compile in (False, True):
        function = tf.function(step, jit_compile=jit_compile, autograph=False)
        shapes = function.get_concrete_function(*tensors).output_shapes
        assert shapes == [x.shape for x in eager_results]
        for actual, expected in zip(function(*tensors), eager_results, strict=True):
            if not case.uses_matmul:
                np.testing.assert_array_equal(*(tf.cast(x, tf.float64) for x in (actual, expected)))
            elif all(np.all(abs(tf.cast(x, tf.float64)) < 100) for x in tensors):
                assert_close(actual, expected, tensors[0].dtype.name, factor=3, min_scale=1)
    return eager_results


@pytest.mark.parametrize("operator", OPERATORS)
@given(data=st.data())
def test_finite_values_match_the_reference(operator, data):
    dtype = data.draw(DTYPES)
    case = data.draw(strategies.cases(operator)).round_features(dtype)
    step, tensors = draw_step(data, case, dtype), case.make_tensors("float64")
    float64_results = step(*tensors)
    assert_close(float64_results[0], case.compute_reference(), factor=100)
    with use_stock_forms():
        for actual, expected in zip(step(*tensors), float64_results, strict=True):
            assert_close(actual, expected, factor=1000)
    results = run_in_every_mode(case, step, case.make_tensors(dtype))
    roles = ["output", *(x.role for x in case.inputs if x.role != "integers")]
    for actual, expected, role in zip(results, float64_results, roles, strict=True):
        # A gradient of positions may be the small difference of large sums.
        min_scale = 10 if role in POSITION_ROLES else 1e-3
        if case.uses_matmul:
            assert_close(actual, expected, dtype, factor=3, min_scale=1)
        else:
            assert_close(actual, expected, actual.dtype.name, min_scale=min_scale)


@pytest.mark.parametrize("operator", OPERATORS)
@given(data=st.data())
def test_gradients_are_adjoint(operator, data):
    """<op(x), g> = <x, grad(g)> for each argument in which the operator is linear."""
    case = data.draw(strategies.cases(operator))
    for name, linear_value in (("is_multiply", True), ("extrapolation_value", 0)):
        if name in case.options:
            case.options[name] = linear_value
    output, *gradients = draw_step(data, case)(*case.make_tensors("float64"))
    floating_inputs = [x for x in case.inputs if x.role != "integers"]
    products = [
        np.sum(x.value * gradient)
        for x, gradient in zip(floating_inputs, gradients, strict=True)
        if x.role == "features"
    ]
    expected = pytest.approx(np.sum(output * case.make_upstream()), abs=1e-9)
    for product in case.pack_inputs(products):
        assert np.sum(product) == expected


@pytest.mark.parametrize("operator", OPERATORS_WITH_POSITIONS)
@given(data=st.data())
def test_extreme_positions_affect_only_their_own_outputs(operator, data):
    case = data.draw(strategies.cases(operator))
    extreme_case = data.draw(strategies.cases_with_extreme_values(case, POSITION_ROLES))
    step, dtype = draw_step(data, case), data.draw(st.sampled_from(["float32", "float64"]))
    tensors = extreme_case.make_tensors(dtype)
    output, *gradients = map(np.asarray, run_in_every_mode(case, step, tensors))
    before, after = (
        next(x.value for x in inputs if x.role in POSITION_ROLES)
        for inputs in (case.inputs, extreme_case.inputs)
    )
    is_unchanged, is_finite = (before == after).all(-1), np.isfinite(after).all(-1)
    expected = case.compute_reference()
    assert_close(output[is_unchanged], expected[is_unchanged], dtype, factor=100, min_scale=1)
    assert np.isnan(output[~is_finite]).all()
    assert all(np.isfinite(x).all() for x in (output[is_finite], *gradients))
    np.testing.assert_array_equal(gradients[-1][~is_finite], 0)
    with use_stock_forms():
        stock_output = step(*tensors)[0]
    # Stock ops clamp huge coordinates, which matters where a sample returns to the image.
    huge_count = (np.abs(after) > 1e8).sum(-1)
    if case.options.get("padding") == "reflection":
        returns_to_image = huge_count > 0
    elif operator == "crop_and_resize" or case.options.get("sampling_ratio"):
        # A huge box's middle sample. One huge size makes two huge edges.
        returns_to_image = huge_count > (case.options.get("box_format") != "center_xywh")
    else:
        returns_to_image = np.zeros_like(is_finite)
    stock_output = np.array(stock_output)
    stock_output[is_finite & returns_to_image] = output[is_finite & returns_to_image]
    assert_close(stock_output, output, "float32", factor=10, min_scale=1)


@pytest.mark.parametrize("operator", OPERATORS)
@given(data=st.data())
def test_extreme_features_affect_only_dependent_outputs(operator, data):
    dtype = data.draw(DTYPES)
    case = data.draw(strategies.cases(operator)).round_features(dtype)
    extreme_case = data.draw(strategies.cases_with_extreme_values(case, ("features",)))
    output = run_in_every_mode(case, draw_step(data, case), extreme_case.make_tensors(dtype))[0]
    if FAMILY_BY_OPERATOR[operator] is correlation:
        return  # The product of NaN and the zero padding is unspecified.
    # Perturbing those pixels changes each output in which they have a nonzero weight.
    rng = np.random.default_rng(0)
    base = [rng.random(x.value.shape) if x.role == "features" else x.value for x in case.inputs]
    perturbed = [
        array + 10**6 * (x.value != y.value)
        for array, x, y in zip(base, case.inputs, extreme_case.inputs, strict=True)
    ]
    is_independent = abs(case.compute_reference(*base) - case.compute_reference(*perturbed)) < 1e-12
    expected = case.compute_reference()[is_independent]
    factor = 3 if case.uses_matmul else 1
    assert_close(np.asarray(output)[is_independent], expected, dtype, factor, min_scale=2)
