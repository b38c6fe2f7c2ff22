"""Known results, all ranks and dtypes, and invalid arguments of `crop`."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.harness import run_forward_backward
from tests.problems import RAMP


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shape": (2, 2), "offsets": 0}, [[0, 1], [5, 6]]),
        ({"shape": (2, 2), "offsets": "center"}, [[6, 7], [11, 12]]),
        ({"shape": (None, -1), "offsets": (4, 3)}, [[23, 24]]),
        ({"shape": (1, 1, None, None), "offsets": "center"}, [[10, 11, 12, 13, 14]]),
        ({"shape": tf.TensorShape([None, 1, 2, 1]), "offsets": np.int8(1)}, [[6, 7]]),
        ({"shape": (tf.constant(1), None), "offsets": tf.constant([2, 3])}, [[13, 14]]),
        ({"shape": [1, 1], "offsets": (2, 0), "axis": -2}, [[2], [7], [12], [17], [22]]),
    ],
    ids=str,
)
def test_windows_of_a_ramp(options, expected):
    def call(x):
        return tvo.crop(x, **options)

    for run in (call, tf.function(call), tf.function(call, jit_compile=True)):
        np.testing.assert_array_equal(run(RAMP)[0, ..., 0], expected)


def test_uncropped_axes_of_like_need_not_match():
    cropped = tvo.crop(
        tf.ones([1, 3, 6, 6]), like=tf.ones([1, 8, 4, 4], tf.int8), axis=2, offsets=1
    )
    assert cropped.shape == (1, 3, 4, 4)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint64", "complex64", "complex128"]
)
@pytest.mark.parametrize("jit_compile", [False, True])
def test_every_type(dtype, jit_compile):
    x = (RAMP % 3).astype(dtype)
    run = tf.function(
        lambda x, offsets: tvo.crop(x, shape=(2, 3), offsets=offsets), jit_compile=jit_compile
    )
    for offsets in (1, tf.constant(1)):
        np.testing.assert_array_equal(run(x, offsets), x[:, 1:3, 1:4], strict=True)


@pytest.mark.parametrize("seed", range(48))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    rank = seed % 8 + 1
    input_shape = rng.integers(seed % 5 > 0, 2 + 3e6 ** (1 / rank), rank)
    size = np.where(
        rng.random(rank) < 0.4, input_shape, rng.integers(input_shape // 2, input_shape + 1)
    )
    start = rng.integers(0, input_shape - size + 1)
    window = tuple(map(slice, start, start + size))
    x, upstream = rng.random(input_shape), rng.random(size)
    output, gradient = run_forward_backward(
        lambda x: tvo.crop(x, shape=size, offsets=start, axis=0), [tf.constant(x)], upstream
    )
    np.testing.assert_array_equal(output, x[window])
    np.testing.assert_array_equal(
        gradient, np.pad(upstream, np.stack([start, input_shape - size - start], 1))
    )


def test_xla_lowering_uses_slice_and_pad():
    @tf.function(jit_compile=True)
    def step(x):
        return run_forward_backward(lambda x: tvo.crop(x, shape=(2, 2), offsets=1), [x])

    hlo = step.experimental_get_compiler_ir(tf.constant(RAMP))("hlo")
    assert "slice(" in hlo
    assert "pad(" in hlo
    assert "custom-call" not in hlo


@pytest.mark.cpu_only
def test_xla_lowering_calls_the_kernel_for_a_large_result():
    crop = tf.function(lambda x: tvo.crop(x, shape=(1024, 1024), offsets=1), jit_compile=True)
    x = tf.random.uniform([1, 1025, 1025, 1])
    assert "custom-call" in crop.experimental_get_compiler_ir(x)("hlo")
    np.testing.assert_array_equal(crop(x), x[:, 1:, 1:])


def test_xla_checks_run_time_offsets():
    run = tf.function(
        lambda offsets: tvo.crop(RAMP, shape=(2, 2), offsets=offsets), jit_compile=True
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit axis 2"):
        run(tf.constant([0, 4]))


def test_shape_inference_with_partly_known_sizes():
    def infer_shape(function):
        specs = tf.TensorSpec([None, 9, 9, 3]), tf.TensorSpec([1, 4, None, 1])
        return tf.function(function).get_concrete_function(*specs).output_shapes.as_list()

    assert infer_shape(lambda x, y: tvo.crop(x, like=y, offsets=0)) == [None, 4, None, 3]
    assert infer_shape(lambda x, y: tvo.crop(x, shape=tf.shape(y)[1:3], offsets=0)) == [
        None,
        4,
        None,
        3,
    ]
    assert infer_shape(lambda x, y: tvo.crop(x, shape=(-1, 2), offsets=tf.shape(y)[2])) == [
        None,
        None,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"shape": (4, 4), "offsets": 2}, ValueError, "does not fit axis 1"),
        ({"shape": (2, 6), "offsets": "center"}, ValueError, "does not fit axis 2"),
        ({"shape": (-1, 1), "offsets": 2**62}, ValueError, "does not fit axis 1"),
        ({"offsets": -1}, ValueError, "`offsets` must be at least 0"),
        ({"offsets": (1, 1, 1)}, ValueError, "`offsets` must be one integer"),
        ({"offsets": "centre"}, ValueError, '`offsets` must be integers or "center"'),
        ({"offsets": 0.5}, TypeError, "`offsets` must be an integer"),
        ({"shape": None}, ValueError, "exactly one of `like` and `shape`"),
        ({"like": RAMP}, ValueError, "exactly one of `like` and `shape`"),
        ({"shape": None, "like": RAMP[0]}, ValueError, "`like` must have the rank of `x`"),
        ({"shape": (2, 2, 1)}, ValueError, "`shape` must have an entry for each"),
        ({"shape": (2, -2)}, ValueError, "`shape` must .* got -2"),
        ({"offsets": np.array([0, -2])}, ValueError, "`offsets` must .* got -2"),
        ({"shape": (1, 2, 2, 3)}, ValueError, "axis 3 is not cropped"),
        ({"axis": 4}, ValueError, "`axis` must be at most 3"),
        ({"x": RAMP[0]}, ValueError, "without `axis`, `x` must have rank 4 or more"),
        ({"x": np.ones([1] * 9)}, ValueError, "`x` must have rank 1 to 8"),
        ({"x": ["text"]}, TypeError, "`x` must be numeric or bool"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments(arguments, error, message, assert_rejects):
    assert_rejects(
        tvo.crop, {"x": RAMP, "shape": (2, 2), "offsets": 0, **arguments}, error, message
    )


@pytest.mark.parametrize("size", [(2990, 1403), (2, 1403), (2990, 1200)])
def test_results_written_with_non_temporal_stores(size, rng):
    """The copied and the zeroed ranges start and end at any offset in a cache line."""
    array = rng.random((3001, 1501), np.float32)
    window_slices = np.s_[3 : 3 + size[0], 5 : 5 + size[1]]
    x = tf.constant(array)
    with tf.GradientTape() as tape:
        tape.watch(x)
        window = tvo.crop(x, shape=size, offsets=(3, 5), axis=0)
    padded = np.zeros_like(array)
    padded[window_slices] = array[window_slices]
    np.testing.assert_array_equal(window, array[window_slices])
    np.testing.assert_array_equal(tape.gradient(window, x, window), padded)
