"""Ragged boxes give what the same boxes give with `box_indices`."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.harness import run_forward_backward
from tests.problems import make_boxes, make_features

_rng = np.random.default_rng(0)
FEATURES = tf.constant(make_features(4, 9, 9, 2, rng=_rng).value, tf.float32)
BOXES = tf.constant(make_boxes(5, rng=_rng).value, tf.float32)
ROW_LENGTHS, BOX_INDICES = [0, 3, 2, 0], [1, 1, 1, 2, 2]
RAGGED_BOXES = tf.RaggedTensor.from_row_lengths(BOXES, ROW_LENGTHS)


def pool_pyramid(features, boxes, **options):
    levels = [features, features[:, ::2, ::2]]
    return tvo.multilevel_roi_align(levels, boxes, 2, spatial_scales=(1, 0.5), **options)


roi_align = functools.partial(tvo.roi_align, output_size=2)
CONSTRUCTORS = {
    "row_lengths": lambda values: tf.RaggedTensor.from_row_lengths(values, ROW_LENGTHS),
    "int32": lambda values: tf.RaggedTensor.from_row_lengths(values, tf.constant(ROW_LENGTHS)),
    "stack": lambda values: tf.ragged.stack(tf.split(values, ROW_LENGTHS)),
}


@pytest.mark.parametrize("make_ragged", CONSTRUCTORS.values(), ids=CONSTRUCTORS)
@pytest.mark.parametrize(
    "pool",
    [functools.partial(tvo.prroi_pool, output_size=2), roi_align, pool_pyramid],
    ids=["prroi_pool", "roi_align", "multilevel_roi_align"],
)
def test_values_and_gradients(pool, make_ragged):
    output = pool(FEATURES, make_ragged(BOXES))
    assert output.shape.as_list() == [4, None, 2, 2, 2]
    np.testing.assert_array_equal(output.row_lengths(), ROW_LENGTHS)
    inputs = [FEATURES, BOXES]
    actual = run_forward_backward(lambda x, values: pool(x, make_ragged(values)).values, inputs)
    expected = run_forward_backward(functools.partial(pool, box_indices=BOX_INDICES), inputs)
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_tensor, expected_tensor)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("ragged_rank", [1, 2])
def test_graphs_with_unknown_sizes(ragged_rank, jit_compile):
    ragged_boxes = tf.ragged.constant(RAGGED_BOXES.to_list(), ragged_rank=ragged_rank)
    shape = [None, None, 4 if ragged_rank == 1 else None]
    specs = [tf.TensorSpec([None] * 4), tf.RaggedTensorSpec(shape, ragged_rank=ragged_rank)]
    pool = tf.function(lambda x, y: roi_align(x, y), specs, jit_compile=jit_compile)
    expected = roi_align(FEATURES, BOXES, box_indices=BOX_INDICES)
    np.testing.assert_array_equal(pool(FEATURES, ragged_boxes).values, expected)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a.row.for.each.image"):
        pool(FEATURES, ragged_boxes[1:])


def test_no_boxes():
    output = roi_align(FEATURES, tf.ragged.stack([BOXES[:0]] * 4))
    assert output.to_list() == [[]] * 4
    assert output.values.shape == [0, 2, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"box_indices": BOX_INDICES}, "`box_indices` must be None with ragged `boxes`"),
        ({"boxes": RAGGED_BOXES[1:]}, "a row for each of the 4 images"),
        ({"boxes": RAGGED_BOXES.with_values(tf.ones([5, 5]))}, r"shape \[N, \(R\), 4\]"),
        ({"boxes": tf.ragged.constant([[1.0] * 4] * 4)}, r"shape \[N, \(R\), 4\]"),
        ({"boxes": tf.split(BOXES, ROW_LENGTHS)}, r"tf\.ragged\.stack"),
        ({"boxes": np.split(BOXES.numpy(), [0, 3, 5])}, r"tf\.ragged\.stack"),
        ({"boxes": RAGGED_BOXES.to_list()}, r"tf\.ragged\.stack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_boxes(arguments, message, assert_rejects):
    valid_arguments = {"features": FEATURES, "boxes": RAGGED_BOXES}
    assert_rejects(roi_align, valid_arguments | arguments, ValueError, message)


def test_every_box_needs_four_coordinates():
    """The total, 8, would also fit two boxes."""
    ragged_boxes = tf.ragged.constant([[[0.0, 0, 1], [1, 0, 0, 2, 2]]])
    for pool in (roi_align, tf.function(lambda x, y: roi_align(x, y))):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"shape \[N, \(R\), 4\]"):
            pool(FEATURES[:1], ragged_boxes)


def test_half_precision_boxes_are_rejected():
    with pytest.raises(TypeError, match="`boxes` must be float32 or float64"):
        roi_align(FEATURES, tf.cast(RAGGED_BOXES, tf.bfloat16))
