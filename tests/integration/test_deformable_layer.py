"""`DeformableConv2D` with offsets of its own. test_layers.py covers it with given offsets."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.tolerances import assert_close

keras = tf.keras


@pytest.mark.parametrize(
    "options",
    [{"strides": 2, "padding": "same", "groups": 2}, {"dilation_rate": (2, 1), "use_bias": False}],
)
def test_it_starts_as_conv2d(options, rng):
    image = np.float32(rng.normal(size=(2, 8, 9, 4)))
    options = {**options, "activation": "tanh", "bias_initializer": "random_normal"}
    plain = keras.layers.Conv2D(6, (3, 2), **options)
    expected = plain(image)
    for modulated in (False, True):
        layer = tvo.layers.DeformableConv2D(6, (3, 2), modulated=modulated, **options)
        layer.build(image.shape)
        kernel, *bias = plain.get_weights()
        # The mask starts at 0.5.
        layer.set_weights([(1 + modulated) * kernel, *bias, *layer.get_weights()[-2:]])
        assert_close(layer(image), expected, "float32")


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_predicted_offsets_in_channels_first(policy, set_policy, rng, tmp_path):
    """Also after saving, with regularizers and a constraint."""
    set_policy(policy)
    layer = tvo.layers.DeformableConv2D(
        3,
        2,
        offset_groups=2,
        padding=(1, 0),
        data_format="channels_first",
        kernel_regularizer=keras.regularizers.L2(0.5),
        activity_regularizer="l1",
        kernel_constraint="non_neg",
    )
    inputs = keras.Input((4, None, None))
    model = keras.Model(inputs, layer(inputs))
    assert tuple(model.output.shape) == (None, 3, None, None)
    kernel, bias, offset_kernel, offset_bias = weights = [
        rng.integers(-2, 3, x.shape) / 8 for x in layer.get_weights()
    ]
    layer.set_weights(weights)
    model.save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    assert model.layers[1].get_config() == layer.get_config()

    image = rng.integers(-2, 3, (2, 5, 6, 4)) / 2
    predictions = tf.nn.conv2d(image, offset_kernel, 1, [[0, 0], [1, 1], [0, 0], [0, 0]])
    offsets, logits = tf.split(predictions + offset_bias, [16, 8], 3)
    expected = tvo.deform_conv2d(image, offsets, kernel, tf.sigmoid(logits), padding=(1, 0)) + bias
    output = model(np.float32(image).transpose(0, 3, 1, 2))
    dtype = policy.removeprefix("mixed_")
    assert output.dtype == dtype
    assert_close(tf.transpose(output, [0, 2, 3, 1]), expected, dtype, factor=3)
    assert len(model.losses) == 2
    assert isinstance(model.layers[1].kernel.constraint, keras.constraints.NonNeg)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"filters": 0}, (8, 8, 4), "`filters` must be at least 1"),
        ({"kernel_size": (3, -1)}, (8, 8, 4), "`kernel_size` must be at least 1"),
        ({"groups": 4}, (8, 8, 4), "`filters` must be a multiple of `groups`"),
        ({"padding": "causal"}, (8, 8, 4), "`padding` must be"),
        ({"offset_groups": 3}, (8, 8, 4), "`offset_groups` divide"),
        ({}, (8, 8, None), "a known number of channels"),
        ({}, (2, 8, 4), "padded height of 3"),
        ({"strides": 2, "dilation_rate": 2}, (8, 8, 4), "`strides` or `dilation_rate` must be 1"),
    ],
)
def test_invalid_arguments(options, shape, message):
    with pytest.raises(ValueError, match=message):
        tvo.layers.DeformableConv2D(**{"filters": 6, "kernel_size": 3, **options})(
            keras.Input(shape)
        )


def test_layer_that_was_built_for_given_offsets_needs_them():
    layer, image = tvo.layers.DeformableConv2D(2, 1), tf.ones([1, 4, 4, 3])
    layer([image, tf.zeros([1, 4, 4, 2])])
    assert len(layer.weights) == 2
    with pytest.raises(ValueError, match="built for given offsets"):
        layer(image)


def make_displacement_task(rng, count):
    """Each target is a wave, moved by up to 4 pixels. The other two channels give the move."""
    y, x = np.mgrid[:16, :16]
    shifts = rng.uniform(-1, 1, (2, count, 1, 1))
    frequencies, phases = (
        rng.uniform(-0.45, 0.45, (2, 4, count, 1, 1)),
        rng.uniform(0, 7, (4, count, 1, 1)),
    )

    def render(y, x):
        return np.sin(frequencies[0] * y + frequencies[1] * x + phases).sum(0) / np.sqrt(2)

    inputs = np.stack(np.broadcast_arrays(render(y, x), *shifts), -1)
    targets = render(y + 4 * shifts[0], x + 4 * shifts[1])
    return np.float32(inputs), np.float32(targets[:, 4:-4, 4:-4, None])


def test_fit_beats_plain_convolutions_on_a_task_that_needs_offsets(rng):
    training, test = make_displacement_task(rng, 256), make_displacement_task(rng, 64)

    def measure_error(layer_class):
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [
                keras.Input((16, 16, 3)),
                layer_class(8, 3, activation="tanh"),
                keras.layers.Conv2D(1, 1),
                keras.layers.Cropping2D(3),
            ]
        )
        model.compile(keras.optimizers.Adam(0.02), "mse")
        model.fit(*training, batch_size=16, epochs=12, verbose=0)
        return np.mean((model(test[0]) - test[1]) ** 2)

    errors = measure_error(tvo.layers.DeformableConv2D), measure_error(keras.layers.Conv2D)
    assert errors[0] < 0.25 * errors[1], errors
