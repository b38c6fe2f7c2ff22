"""Keras' own exporters write files that run without the plugin."""

import keras
import numpy as np
import pytest

import tf_vision_ops as tvo
from benchmarks import consumers
from tests.problems import make_boxes
from tests.tolerances import assert_close

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize(
    ("export_format", "suffix", "runtime"),
    [("onnx", ".onnx", "onnxruntime"), ("litert", ".tflite", "LiteRT")],
)
def test_the_exported_file_runs(export_format, suffix, runtime, tmp_path, rng):
    arrays = {
        "image": np.float32(rng.normal(size=(2, 9, 12, 2))),
        "boxes": np.float32(make_boxes(2, 3, rng=rng).value),
    }
    image, regions = (keras.Input(x.shape[1:], name=name) for name, x in arrays.items())
    warped = tvo.layers.Warp()([image, keras.layers.Conv2D(2, 1)(image)])
    pooled = tvo.layers.RoIAlign(2)([tvo.layers.Crop(shape=(8, 8), offsets=1)(warped), regions])
    model = keras.Model([image, regions], keras.layers.Dense(3)(pooled))
    expected = model(list(arrays.values()))

    model.export(str(tmp_path / f"model{suffix}"), format=export_format, verbose=False)
    (actual,) = consumers.run(runtime, tmp_path / "model", [arrays]).outputs[0].values()
    assert_close(actual, expected, "float32")

    # Other traces still use the kernels.
    model.export(str(tmp_path / "native"), verbose=False)
    assert b"VisionOps>RoiAlign" in (tmp_path / "native/saved_model.pb").read_bytes()
