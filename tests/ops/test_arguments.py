"""The accepted forms of arguments, and the dtypes in which the ops receive them."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.cases import for_each_operator
from tests.problems import RAMP
from tests.tolerances import assert_close

IMAGES = tf.constant(np.concatenate([RAMP, -2 * RAMP]))
CROP_ARGUMENTS = {
    "image": IMAGES,
    "boxes": [[0.1, 0.2, 0.8, 0.9], [0.1, 0.1, 0.6, 1.7]],
    "box_indices": [1, 0],
    "crop_size": (2, 3),
}


@pytest.mark.parametrize(
    "arguments",
    [
        {"box_indices": np.zeros(2), "crop_size": IMAGES.shape[1:3]},
        {"box_indices": np.float16([1, 0])},
        {"box_indices": np.array([1, 0], object)},
        {"box_indices": range(2)},
        {"box_indices": [tf.constant(1), 0]},
        {"boxes": np.array(CROP_ARGUMENTS["boxes"], object)},
        {"boxes": [[tf.constant(0.1), 0.2, 0.8, 0.9], [0.3, 0.1, 0.6, 0.7]]},
        {"boxes": np.zeros((0, 4)), "box_indices": np.array([])},
        {"crop_size": np.ceil([1.5, 2.5])},
        {"crop_size": np.uint8([2, 3])},
        {"crop_size": [np.array(2), np.array(3)]},
        {"crop_size": IMAGES.shape.dims[1:3]},
        {"crop_size": [tf.constant(2), 3]},
        {"method": b"nearest"},
        {"method": None, "extrapolation_value": None},
        {"extrapolation_value": True},
    ],
    ids=lambda arguments: "-".join(arguments),
)
def test_crop_and_resize_accepts_the_arguments_of_tf_image(arguments):
    def call():
        return tvo.crop_and_resize(**CROP_ARGUMENTS | arguments)

    expected = tf.image.crop_and_resize(**CROP_ARGUMENTS | arguments)
    for actual in (call(), tf.function(call, autograph=False)()):
        np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"box_indices": np.array([1, 0.9])}, "`box_indices` must be integers, got 0.9"),
        ({"box_indices": np.array([np.inf, np.nan])}, "`box_indices` must be integers, got inf"),
        ({"box_indices": np.array([True, False])}, "`box_indices` must be integers, got bool"),
        ({"box_indices": [tf.constant(0.9), 0]}, "`box_indices` must be integers, got float32"),
        ({"box_indices": [np.float32(0.9), 0]}, "`box_indices` must be integers, got float32"),
        ({"box_indices": [tf.constant(0), 0.9]}, "`box_indices`"),
        ({"box_indices": [np.int32(0), 0.9]}, "`box_indices`"),
        ({"crop_size": np.array([2, 2.5])}, "`crop_size` must be integers, got 2.5"),
        ({"crop_size": [tf.constant(2.5), 2]}, "`crop_size` must be integers, got float32"),
        ({"crop_size": tf.TensorShape([2, None])}, "`crop_size` must be an integer, got None"),
        ({"crop_size": tf.TensorShape(None)}, "`crop_size` .* unknown rank"),
        ({"boxes": tf.ragged.constant([[0.0] * 4] * 2)}, "`boxes` must be a dense tensor"),
        ({"image": [IMAGES[0], np.float64(IMAGES[1])]}, "`image` .* float32 and float64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arguments_are_not_cast_or_truncated(arguments, message, assert_rejects):
    assert_rejects(tvo.crop_and_resize, CROP_ARGUMENTS | arguments, TypeError, message)


@for_each_operator
def test_lists_follow_the_dtype_rules(case, assert_rejects):
    tensors = case.make_tensors()
    assert_close(case(*map(list, tensors)), case.compute_reference(), "float32")
    invalid_dtypes = {"positions": tf.bfloat16, "integers": tf.float32}
    for index, (tensor, spec) in enumerate(zip(tensors, case.inputs, strict=True)):
        may_be_half = spec.role in ("flow", "weights") and case.operator != "correlation_lookup"
        if spec.has_feature_dtype or may_be_half:
            continue
        dtype = invalid_dtypes.get(spec.role, tf.float16)
        # Only the last element is invalid.
        elements = [*tensor[:-1], tf.cast(tensor[-1], dtype)]
        inputs = [*tensors[:index], elements, *tensors[index + 1 :]]
        assert_rejects(
            lambda inputs: case(*inputs), {"inputs": inputs}, TypeError, f"got {dtype.name}"
        )


def test_list_elements_keep_their_values():
    """An integer tensor does not make the list's other coordinates integers."""
    coords = [[[tf.constant(1), 0.5], [np.float64(2.25), np.int64(1)]]]
    np.testing.assert_array_equal(tvo.resample(RAMP, coords)[0, :, 0], [3.5, 7.25])


@pytest.mark.parametrize("convert", [tf.TensorShape, np.array])
def test_pairs_take_shapes_and_arrays(convert):
    size = convert([1, 3])
    for pool in (tvo.prroi_pool, tvo.roi_align):
        assert pool(RAMP, [[0, 0, 4, 4]], size).shape == [1, 1, 3, 1]
    assert tvo.correlation(RAMP, RAMP, max_displacement=size).shape == [1, 5, 5, 3 * 7]
    np.testing.assert_array_equal(
        tvo.crop(RAMP, shape=size, offsets=convert([1, 2])), RAMP[:, 1:2, 2:]
    )


@pytest.mark.parametrize(
    "get_size",
    [
        lambda x: (2, 3),
        lambda x: np.int64([2, 3]),
        lambda x: tf.TensorShape([2, 3]),
        lambda x: tf.shape(x)[:2],
        lambda x: [tf.shape(x)[0], 3],
    ],
    ids=["tuple", "array", "TensorShape", "tensor", "list"],
)
def test_sizes_reach_the_ops_as_int32(get_size):
    """On a GPU, an int64 size or a Cast would be copied back from the device on every call."""

    def call(x):
        resized = tvo.crop_and_resize(x, tf.zeros([1, 4]), tf.constant([0]), get_size(x))
        cropped = tvo.crop(x, shape=get_size(x), offsets=get_size(x))
        return tf.gradients([resized, cropped, tvo.crop(x, like=x, offsets=0)], x)

    graph = (
        tf.function(call, [tf.TensorSpec([None] * 4)], autograph=False)
        .get_concrete_function()
        .graph
    )
    operations = graph.get_operations()
    assert "Cast" not in {op.type for op in operations}
    plugin_ops = [op for op in operations if op.type.startswith("VisionOps>")]
    assert {op.type.removeprefix("VisionOps>") for op in plugin_ops} == {
        "Crop",
        "CropGrad",
        "CropAndResize",
        "CropAndResizeGrad",
    }
    assert {x.dtype for op in plugin_ops for x in op.inputs} == {tf.float32, tf.int32}


def test_sizes_beyond_int32_are_not_wrapped(assert_rejects):
    for offsets in (2**32 + 1, [0, 2**32 + 1], [tf.constant(0), 2**32 + 1]):
        arguments = {"x": RAMP, "shape": (1, 1), "offsets": offsets}
        assert_rejects(tvo.crop, arguments, ValueError, "offset is 4294967297")
