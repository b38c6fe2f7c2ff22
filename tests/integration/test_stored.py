"""Models that earlier versions wrote still load, and give the same results."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from tensorflow.python.saved_model.loader_impl import parse_saved_model

import tf_vision_ops as tvo
from benchmarks import consumers
from tests.paths import DATA_DIRECTORY
from tests.tolerances import assert_close
from tf_vision_ops import __main__
from tf_vision_ops._operator import OPERATORS

VERSION_DIRECTORIES = sorted((DATA_DIRECTORY / "stored").iterdir())
for_each_version = pytest.mark.parametrize(
    "directory", VERSION_DIRECTORIES, ids=lambda directory: directory.name
)


def load_arrays(path):
    with np.load(path) as file:
        return dict(file)


def assert_matches_stored_outputs(actual, directory, has_gradients=True):
    expected = load_arrays(directory / "outputs.npz")
    # The stored gradients have the prefix `slope_`.
    assert actual.keys() == {x for x in expected if has_gradients or not x.startswith("slope_")}
    for name, values in actual.items():
        assert_close(values, expected[name], "float32")


def test_stored_models_cover_every_op_and_layer():
    ops, layers = set(), set()
    for directory in VERSION_DIRECTORIES:
        (meta_graph,) = parse_saved_model(directory / "saved_model").meta_graphs
        ops |= {node.op for f in meta_graph.graph_def.library.function for node in f.node_def}
        config = json.loads(zipfile.Path(directory / "model.keras", "config.json").read_text())
        layers |= {layer["class_name"] for layer in config["config"]["layers"]}
    assert ops >= {name + suffix for name in OPERATORS for suffix in ("", "Grad")}
    assert layers >= set(tvo.layers.__all__)


@for_each_version
def test_keras_file_loads(directory):
    model = keras.saving.load_model(directory / "model.keras")
    assert_matches_stored_outputs(
        model(load_arrays(directory / "inputs.npz")), directory, has_gradients=False
    )


@for_each_version
def test_saved_model_runs_with_only_the_plugin_file(directory, tmp_path, capsys):
    __main__.main(["path"])
    plugin = tmp_path / "plugin.so"
    plugin.write_bytes(Path(capsys.readouterr().out.strip()).read_bytes())
    calls = [load_arrays(directory / "inputs.npz")]
    report = consumers.run("TensorFlow", directory / "saved_model", calls, plugin=str(plugin))
    assert_matches_stored_outputs(report.outputs[0], directory)


@for_each_version
@pytest.mark.slow
def test_saved_model_can_be_made_portable(directory, tmp_path):
    tvo.make_portable(directory / "saved_model", tmp_path)
    report = consumers.run("TensorFlow", tmp_path, [load_arrays(directory / "inputs.npz")])
    assert_matches_stored_outputs(report.outputs[0], directory)
