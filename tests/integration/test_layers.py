"""Every operator as a Keras layer. CI repeats this file under `TF_USE_LEGACY_KERAS=1`."""

import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.cases import CASE_BY_OPERATOR, LAYER_CASES, for_each_layer, for_each_layer_case
from tests.paths import DATA_DIRECTORY
from tests.tolerances import assert_close

keras = tf.keras
IS_LEGACY = os.environ.get("TF_USE_LEGACY_KERAS") == "1"
PACKAGE, OTHER_PACKAGE = ("tf_keras", "keras") if IS_LEGACY else ("keras", "tf_keras")


def make_keras_inputs(tensors, package=keras):
    return [
        package.Input(batch_shape=[None] * (x.ndim - 1) + x.shape[-1:], dtype=x.dtype)
        for x in tensors
    ]


def build_model(case):
    inputs = make_keras_inputs(case.make_tensors())
    return keras.Model(inputs, case.make_layer()(case.pack_inputs(inputs)))


@for_each_layer_case
@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16", "float64"])
def test_only_features_follow_the_policy(case, policy, set_policy):
    set_policy(policy)
    dtype = "float32" if case.operator == "crop" else policy.removeprefix("mixed_")
    case = case.round_features("float32")  # The model receives float32 and casts it.
    expected = case(*case.make_tensors(dtype))
    model = build_model(case)
    assert model.output.dtype == dtype
    np.testing.assert_array_equal(model(case.make_tensors()), expected, strict=True)


@for_each_layer_case
def test_shapes_and_arrays(case):
    arrays, expected = [x.value for x in case.inputs], case.compute_reference()
    assert_close(case.make_layer()(case.pack_inputs(arrays)), expected, "float32")
    assert (
        case.make_layer().compute_output_shape(case.pack_inputs([x.shape for x in arrays]))
        == expected.shape
    )


@for_each_layer
def test_constructor_has_the_signature_of_the_function(case):
    layer = case.make_layer()
    assert layer.name.rstrip("_0123456789") == case.operator
    assert layer.name != case.make_layer().name
    if case.operator == "deform_conv2d":  # Its constructor is that of `Conv2D`.
        return
    function = inspect.signature(getattr(tvo, case.operator)).parameters
    options = {k: v for k, v in function.items() if k not in (*layer.input_names, "name")}
    constructor = dict(inspect.signature(type(layer).__init__).parameters)
    assert list(constructor) == ["self", *options, "kwargs"]
    for name, option in options.items():
        assert constructor[name].kind == option.kind
        assert constructor[name].default == (None if name == "data_format" else option.default)


@for_each_layer
def test_data_format_defaults_to_the_keras_setting(case):
    keras.backend.set_image_data_format("channels_first")
    expect_warning = pytest.warns(UserWarning, match=r"FastXCor reads .* \[N, H, W, C\]")
    try:
        with expect_warning if case.operator == "fast_xcor" else contextlib.nullcontext():
            layer = case.make_layer()
    finally:
        keras.backend.set_image_data_format("channels_last")

    def call(*tensors):
        return layer(case.pack_inputs(tensors))

    tensors = case.make_tensors()
    actual = (
        case.call_channels_first(*tensors, call=call)
        if case.supports_channels_first
        else call(*tensors)
    )
    assert_close(actual, case.compute_reference(), "float32")


@for_each_layer
def test_function_rejects_symbolic_tensors_and_names_the_layer(case):
    with pytest.raises(TypeError, match=r"symbolic Keras tensor.*tf_vision_ops\.layers"):
        case(*make_keras_inputs(case.make_tensors()))


def test_layers_belong_to_the_keras_that_the_environment_selects():
    base_class = importlib.import_module(PACKAGE).layers.Layer
    assert all(issubclass(getattr(tvo.layers, name), base_class) for name in tvo.layers.__all__)


@for_each_layer
def test_symbolic_tensors_of_the_other_keras_are_rejected(case):
    inputs = make_keras_inputs(case.make_tensors(), pytest.importorskip(OTHER_PACKAGE))
    message = f"symbolic tensor of `{OTHER_PACKAGE}`.*TF_USE_LEGACY_KERAS"
    with pytest.raises(TypeError, match=message):
        case.make_layer()(case.pack_inputs(inputs))
    with pytest.raises(TypeError, match=message):
        case(*inputs)


@for_each_layer
def test_other_backends_are_rejected(case, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(RuntimeError, match=r"got 'jax'.* KERAS_BACKEND=tensorflow"):
        case.make_layer()


def test_file_with_the_addons_layer_loads():
    directory = DATA_DIRECTORY / "addons_model"
    model = keras.models.load_model(directory / "model.h5")
    with np.load(directory / "values.npz") as values:
        assert_close(model([values["first"], values["second"]]), values["output"], "float32")
    assert "tf_vision_ops>CorrelationCost" in model.to_json()


@pytest.mark.parametrize("operator", ["prroi_pool", "roi_align", "multilevel_roi_align"])
def test_ragged_boxes(operator, set_policy, rng, tmp_path):
    set_policy("mixed_bfloat16")
    case = CASE_BY_OPERATOR[operator]
    features = [
        x
        for x, spec in zip(case.make_tensors(), case.inputs, strict=True)
        if spec.role == "features"
    ]
    values = np.float32(rng.uniform(0, 5, (3, 4)) + np.array([0, 0, 5, 5]))
    boxes = tf.RaggedTensor.from_row_lengths(values, [1, 2])
    expected = case.make_layer()(case.pack_inputs([*features, values, np.int32([0, 1, 1])]))

    inputs = [*make_keras_inputs(features), keras.Input((None, 4), ragged=True)]
    output = case.make_layer()(case.pack_inputs(inputs))
    assert isinstance(output.type_spec, tf.RaggedTensorSpec) if IS_LEGACY else output.ragged
    assert tuple(output.shape) == (None, None, *expected.shape[1:])
    keras.Model(inputs, output).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    for actual in (
        case.make_layer()(case.pack_inputs([*features, boxes])),
        model([*features, boxes]),
    ):
        np.testing.assert_array_equal(actual.row_lengths(), [1, 2])
        np.testing.assert_array_equal(actual.values, expected, strict=True)


def test_invalid_arguments_raise_during_model_construction():
    with pytest.raises(ValueError, match="`kernel_size` must be odd"):
        tvo.layers.Correlation(max_displacement=1, kernel_size=2)
    with pytest.raises(ValueError, match=r"list \[a, b\], got 1"):
        tvo.layers.Correlation(max_displacement=1)(keras.Input([4, 4, 2]))
    with pytest.raises(ValueError, match="`flow` must have shape"):
        tvo.layers.Warp()([keras.Input([4, 4, 2]), keras.Input([4, 5, 2])])


def test_numpy_options_can_be_saved():
    layer = tvo.layers.RoIAlign([np.int64(2), 3], spatial_scale=np.float32(0.5))
    restored = tvo.layers.RoIAlign.from_config(json.loads(json.dumps(layer.get_config())))
    assert (restored.output_size, restored.spatial_scale) == ((2, 3), 0.5)


LOAD_PROGRAM = """
import sys
import tf_vision_ops
import numpy as np, tensorflow as tf
keras = tf.keras
directory = sys.argv[1]
exported = tf.saved_model.load(f"{directory}/export")
inputs = list(np.load(f"{directory}/inputs.npz").values())
outputs = list(np.load(f"{directory}/outputs.npz").values())
model = keras.models.load_model(f"{directory}/model.keras")
for results in exported.serve(inputs), model(inputs):
    for actual, expected in zip(results, outputs, strict=True):
        np.testing.assert_array_equal(actual, expected)
"""


def test_save_load_and_export(tmp_path):
    """One model holds every case, and a new process loads it."""
    tensors = [case.make_tensors() for case in LAYER_CASES]
    inputs = [make_keras_inputs(group) for group in tensors]
    outputs = [
        case.make_layer()(case.pack_inputs(group))
        for case, group in zip(LAYER_CASES, inputs, strict=True)
    ]
    outputs.append(tvo.layers.CorrelationCost(1, 2, 1, 2, 2, "channels_last")(inputs[0]))
    model = keras.Model(tf.nest.flatten(inputs), outputs)
    np.savez(tmp_path / "inputs.npz", *tf.nest.flatten(tensors))
    np.savez(tmp_path / "outputs.npz", *model(tf.nest.flatten(tensors)))
    model.save(tmp_path / "model.keras")
    keras.models.load_model(tmp_path / "model.keras").export(tmp_path / "export")
    subprocess.run([sys.executable, "-c", LOAD_PROGRAM, tmp_path], check=True)


@pytest.mark.parametrize(
    ("policy", "jit_compile"),
    [("float32", False), ("mixed_float16", False), ("mixed_bfloat16", False), ("float32", True)],
)
def test_fit_learns_a_shift(policy, jit_compile, set_policy, rng):
    """The only weights precede the cost volume, and initially suppress the useful channel."""
    set_policy(policy)
    keras.utils.set_random_seed(0)
    first, labels = rng.normal(size=(320, 8, 8, 2)), rng.integers(0, 9, 320)
    second = np.stack(
        [np.roll(x, (k // 3 - 1, k % 3 - 1), (0, 1)) for x, k in zip(first, labels, strict=True)]
    )
    second[..., 1] = rng.normal(size=(320, 8, 8))
    initializer = keras.initializers.Constant([[[[0.01], [1.0]]]])
    encode = keras.layers.Conv2D(1, 1, use_bias=False, kernel_initializer=initializer)
    a, b = keras.Input([8, 8, 2]), keras.Input([8, 8, 2])
    volume = tvo.layers.Correlation(max_displacement=1)([encode(a), encode(b)])
    model = keras.Model([a, b], keras.layers.GlobalAveragePooling2D(dtype="float32")(volume))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), loss, metrics=["accuracy"], jit_compile=jit_compile)
    test_data = [first[256:], second[256:]], labels[256:]
    assert model.evaluate(*test_data, verbose=0)[1] < 0.4
    model.fit([first[:256], second[:256]], labels[:256], epochs=6, verbose=0)
    assert model.evaluate(*test_data, verbose=0)[1] > 0.95
    assert model.jit_compile == jit_compile


# Keras warns when the expected TypeError interrupts its tracing of `Head`.
@pytest.mark.filterwarnings("ignore:Layer .* looks like it has unbuilt state")
def test_mixed_precision_never_rounds_boxes(set_policy):
    set_policy("mixed_bfloat16")
    features = tf.reshape(tf.one_hot(1001, 1100), [1, 1, 1100, 1])
    inputs = [features, tf.constant([[1001.0, 0, 1002, 1]])]

    class Head(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.pool = tvo.layers.RoIAlign(1)

        def call(self, inputs):
            return self.pool(inputs)

    assert tvo.layers.RoIAlign(1)(inputs).numpy().item() == 1
    assert Head(autocast=False)(inputs).numpy().item() == 1
    with pytest.raises(TypeError, match="autocast=False"):
        Head()(inputs)
