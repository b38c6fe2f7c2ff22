"""File handling and error reporting of `make_portable` and its command."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.saved_model.loader_impl import parse_saved_model

import tf_vision_ops as tvo
from tests.paths import DATA_DIRECTORY
from tests.problems import RAMP
from tests.tolerances import assert_close
from tf_vision_ops import __main__
from tf_vision_ops.portable import _saved_model

ADDONS = DATA_DIRECTORY / "addons_saved_model"
FLOW = np.full((1, 5, 5, 2), 0.5, np.float32)


class Model(tf.Module):
    def __init__(self, labels):
        self.gain = tf.Variable(3.0)
        self.labels = tf.saved_model.Asset(str(labels))

    @tf.function(input_signature=[tf.TensorSpec([None, 5, 5, 1], name="image")], autograph=False)
    def warp(self, image):
        return {"warped": tvo.warp(image, FLOW) * self.gain}

    @tf.function(input_signature=[], autograph=False)
    def read(self):
        return {"labels": tf.io.read_file(self.labels)}


@pytest.fixture(scope="module")
def saved_model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    (directory / "labels.txt").write_text("cat")
    model = Model(directory / "labels.txt")
    tf.saved_model.save(model, directory / "model", {"warp": model.warp, "read": model.read})
    return directory / "model"


@pytest.fixture
def source(saved_model_directory, tmp_path, monkeypatch):
    """A copy in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return shutil.copytree(saved_model_directory, tmp_path / "my modèl")


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_portable_model_runs(directory):
    assert "VisionOps" not in str(parse_saved_model(directory).meta_graphs[0].meta_info_def)
    loaded = tf.saved_model.load(directory)
    assert loaded.signatures["read"]()["labels"] == b"cat"
    warped = loaded.signatures["warp"](image=RAMP)["warped"]
    np.testing.assert_allclose(warped, 3 * tvo.warp(RAMP, FLOW))
    loaded.gain.assign(0)
    assert not np.any(loaded.warp(RAMP)["warped"])


def edit_node(source, change, op="VisionOps>Warp"):
    model = parse_saved_model(source)
    for function in model.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if node.op == op:
                change(node)
    (source / "saved_model.pb").write_bytes(model.SerializeToString())


@pytest.mark.parametrize("destination", ["serving/1", "new é/", "empty", "link", "~/copy"])
def test_command_keeps_signatures_variables_and_assets(destination, source, capsys):
    Path("empty").mkdir()
    Path("link").symlink_to("empty")
    before = read_tree(source)
    __main__.main(["portable", f"{source.name}/", destination])
    assert capsys.readouterr().out == f"Wrote {destination}\n"
    assert read_tree(source) == before
    assert not list(Path().rglob(".portable*"))
    copy = Path(destination).expanduser()
    assert_portable_model_runs(copy)
    old, new = (tf.saved_model.experimental.read_fingerprint(str(x)) for x in (source, copy))
    assert new.saved_model_checksum != old.saved_model_checksum
    assert new.signature_def_hash == old.signature_def_hash


def test_text_graph_and_symlinked_variables(source):
    (source / "saved_model.pbtxt").write_text(str(parse_saved_model(source)))
    (source / "saved_model.pb").unlink()
    (source / "variables").rename("elsewhere")
    (source / "variables").symlink_to("../elsewhere")
    tvo.make_portable(source, Path("copy"))
    shutil.rmtree("elsewhere")
    assert not Path("copy/saved_model.pbtxt").exists()
    assert_portable_model_runs("copy")


def test_tensorflow_1_graph(tmp_path):
    """Its nodes are at the top level, outside any function."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        image = tf.compat.v1.placeholder(tf.float32, [None, 5, 5, 1])
        (gradient,) = tf.gradients(tvo.warp(image, FLOW), image)
        native = str(tmp_path / "native")
        tf.compat.v1.saved_model.simple_save(
            session, native, {"image": image}, {"gradient": gradient}
        )
        expected = session.run(gradient, {image: RAMP})
    tvo.make_portable(native, tmp_path / "copy")
    loaded = tf.saved_model.load(tmp_path / "copy").signatures["serving_default"]
    assert not [op for op in loaded.graph.get_operations() if op.type.startswith("VisionOps")]
    np.testing.assert_allclose(loaded(image=tf.constant(RAMP))["gradient"], expected)


def run_failing_command(source, destination, capsys):
    before = read_tree(Path())
    with pytest.raises(SystemExit, match="1"):
        __main__.main(["portable", str(source), destination])
    assert read_tree(Path()) == before
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("source_path", "destination", "message"),
    [
        ("missing", "a/b", "missing does not exist"),
        ("full", "a/b", "full is not a directory that contains saved_model.pb"),
        ("full/model.keras", "a/b", "`model.export(directory)` writes one"),
        ("my modèl", "full", "not an empty directory"),
        ("my modèl", "full/model.keras", "not an empty directory"),
        ("my modèl", "full/model.keras/1", "Not a directory"),
        ("my modèl", "my modèl", "within the source"),
        ("my modèl", "link/portable", "within the source"),
        ("my modèl", "gs://bucket/1", "not a local path"),
    ],
)
def test_invalid_paths(source_path, destination, message, source, capsys):
    Path("full").mkdir()
    Path("full/model.keras").write_text("existing data")
    Path("link").symlink_to(source)
    assert message in run_failing_command(source_path, destination, capsys)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda node: setattr(node, "op", "VisionOps>Blur"), "cannot replace VisionOps>Blur"),
        (lambda node: setattr(node.attr["sharp"], "b", True), "attribute 'sharp'"),
        (lambda node: setattr(node.attr["method"], "s", b"lanczos"), "`method` must be"),
    ],
)
def test_op_from_a_later_version_is_an_error(change, message, source, capsys):
    edit_node(source, change)
    assert message in run_failing_command(source, "a/b", capsys)


def test_ops_of_other_plugins_are_preserved(source):
    edit_node(source, lambda node: setattr(node, "op", "Other>Warp"))
    with pytest.warns(UserWarning, match=r"stock TensorFlow lacks: Other>Warp\. "):
        tvo.make_portable(source, "copy")
    assert b"Other>Warp" in Path("copy/saved_model.pb").read_bytes()


@pytest.mark.parametrize(("content", "message"), [(b"", "corrupt"), (b"\x12\xff", "Cannot parse")])
def test_corrupted_graph_is_an_error(content, message, source, capsys):
    (source / "saved_model.pb").write_bytes(content)
    assert message in run_failing_command(source, "a/b", capsys)


def test_failed_copy_leaves_no_files(source, capsys):
    (source / "variables/dangling").symlink_to("nowhere")
    assert "variables/dangling" in run_failing_command(source, "a/b", capsys)


def test_missing_variables_are_an_error(source, capsys):
    (source / "variables/variables.index").unlink()
    assert "lacks variables/variables.index" in run_failing_command(source, "a/b", capsys)


# The child process uses none of the threads that Python warns about.
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
@pytest.mark.parametrize(
    ("owner", "step", "completed_calls"),
    [(shutil, "copyfile", 1), (Path, "replace", 0), (Path, "replace", 2)],
)
def test_a_killed_run_does_not_block_the_next(owner, step, completed_calls, source, monkeypatch):
    destination = Path("copy")
    destination.mkdir()
    if (pid := os.fork()) == 0:
        calls = iter([getattr(owner, step)] * completed_calls)

        def call_or_kill(*arguments):
            return next(calls, lambda *_: signal.raise_signal(signal.SIGKILL))(*arguments)

        try:
            # TensorFlow's threads do not survive a fork, so the child only handles files.
            monkeypatch.setattr(_saved_model, "rewrite", lambda *_: set())
            monkeypatch.setattr(owner, step, call_or_kill)
            tvo.make_portable(source, destination)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    assert {path.name for path in destination.iterdir()} <= {"assets", "variables"}
    tvo.make_portable(source, destination)
    assert_portable_model_runs(destination)
    assert not list(Path().rglob(".portable*"))


def test_other_variables_in_the_destination_are_kept(source, capsys):
    shutil.copytree(source / "variables", "copy/variables")
    Path("copy/variables/variables.index").write_text("existing data")
    assert "not an empty" in run_failing_command(source, "copy", capsys)


def test_addons_ops_are_replaced(tmp_path):
    """`store_addons_saved_model.py` wrote the model and the expected values."""
    tvo.make_portable(ADDONS / "saved_model", tmp_path / "copy")
    (meta_graph,) = parse_saved_model(tmp_path / "copy").meta_graphs
    assert not [op for op in meta_graph.meta_info_def.stripped_op_list.op if ">" in op.name]
    model, inputs = tf.saved_model.load(tmp_path / "copy"), np.load(ADDONS / "inputs.npz")
    actual = {**model.serve(**inputs), **model.differentiate(**inputs)}
    for name, expected in np.load(ADDONS / "outputs.npz").items():
        assert_close(actual[name], expected, "bfloat16" if name.endswith("half") else "float32")


def test_warns_where_the_addons_cpu_kernel_is_wrong(tmp_path):
    source = shutil.copytree(ADDONS / "saved_model", tmp_path / "source")

    def add_padding(node):
        if node.attr["stride_1"].i > 1:
            node.attr["pad"].i = 1

    edit_node(source, add_padding, "Addons>CorrelationCost")
    with pytest.warns(UserWarning, match="stride_1=2 and pad=1"):
        tvo.make_portable(source, tmp_path / "copy")
