"""Invalid input that every operator must reject, also when it bypasses the Python checks."""

import contextlib

import pytest
import tensorflow as tf

from tests.cases import for_each_operator
from tests.problems import RAMP
from tf_vision_ops._plugin import library


@for_each_operator
@pytest.mark.parametrize("axis", [1, 2, 3])
def test_empty_images_are_rejected(case, axis):
    first, *others = case.make_tensors()
    empty = tf.gather(first, tf.zeros([0], tf.int32), axis=axis)
    if case.operator == "crop":
        assert case(empty, shape=(-1, -1), offsets=0).shape == empty.shape
        return
    sizes = "pixels, heads" if case.operator == "deformable_attention" else "a height, width"
    with pytest.raises(ValueError, match=f"^{case.operator}: `.*` must have {sizes} and"):
        case(empty, *others)


@for_each_operator
def test_kernels_check_shapes_unknown_during_tracing(case):
    tensors = case.make_tensors()
    function = tf.function(case, [tf.TensorSpec(None, x.dtype) for x in tensors], autograph=False)
    for i, tensor in enumerate(tensors):
        for invalid in (tensor[0], tf.reshape(tensor, [-1])[0]):
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"{case.operator}: .*`"):
                function(*tensors[:i], invalid, *tensors[i + 1 :])


@for_each_operator
def test_unknown_data_format_is_rejected(case, assert_rejects):
    message = '`data_format` must be .* "NHWC"' if case.supports_channels_first else "data_format"
    error = ValueError if case.supports_channels_first else TypeError
    assert_rejects(lambda: case(*case.make_tensors(), data_format="NHWC"), {}, error, message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, None),
        ({"wrt": 2}, "`wrt` must be at most 1"),
        ({"wrt": -1}, "`wrt` must be at least 0"),
        ({"grad": RAMP[:, 1:]}, "`grad` must have the output's shape"),
        ({"grad": RAMP.astype("float16")}, "the output must have the features' type"),
        ({"Tgradient": tf.float16}, "the gradient of `image` must have its type"),
        ({"flow": RAMP.repeat(2, 3).astype("float64")}, "`flow` must be float64 for float64"),
        ({"image": RAMP.astype("uint8"), "Tgradient": tf.uint8}, "`image` has no gradient"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_gradient_op_validates_its_arguments(arguments, message):
    valid = {
        "image": RAMP,
        "flow": RAMP.repeat(2, 3),
        "grad": RAMP,
        "wrt": 0,
        "Tgradient": tf.float32,
    }
    expect_error = pytest.raises(tf.errors.InvalidArgumentError, match=message)
    with expect_error if message else contextlib.nullcontext():
        assert library.vision_ops_warp_grad(**valid | arguments).shape == RAMP.shape
