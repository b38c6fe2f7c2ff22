"""The installed package's description of its build, and its rebuild instructions."""

import json
import subprocess
import sys
from importlib import metadata

import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tf_vision_ops import __main__, _plugin
from tf_vision_ops._rebuild import format_rebuild_instructions


def test_command_describes_the_build(capsys, simd_target):
    __main__.main([])
    version, built_for, target, cuda = capsys.readouterr().out.splitlines()
    assert version == f"tf_vision_ops {tvo.__version__}"
    assert built_for.startswith(f"Built for TensorFlow: {tf.__version__.rsplit('.', 1)[0]}.")
    assert target == f"SIMD target: {_plugin.get_simd_targets()[0]}"
    assert cuda == "CUDA built in: " + ("yes" if _plugin.has_cuda() else "no")


def test_tensorflow_version_mismatch_prints_the_rebuild_command():
    code = "import tensorflow as tf; tf.__version__ = '2.99.0'; import tf_vision_ops"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: tf_vision_ops was built for TensorFlow 2." in result.stderr
    assert "--no-deps --no-cache" in result.stderr


PIP = "-m pip install --force-reinstall --no-deps --no-cache-dir"


@pytest.mark.parametrize(
    ("installer", "origin", "suffix"),
    [
        ("pip", {"url": "file:///my%20copy", "dir_info": {}}, f"{PIP} file:///my%20copy"),
        ("pip", {"url": "file:///x", "dir_info": {"editable": True}}, "--editable file:///x"),
        ("pip", {"url": "file:///x.whl", "archive_info": {}}, f"{PIP} ."),
        ("pip", {}, f"{PIP} ."),
        (
            "uv",
            {"url": "file:///x", "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}},
            "--no-cache --no-build-isolation git+file:///x@c0ffee",
        ),
    ],
)
def test_rebuild_command_repeats_the_install(installer, origin, suffix, tmp_path, monkeypatch):
    (tmp_path / "INSTALLER").write_text(installer + "\n")
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.Distribution.at(tmp_path))
    instructions = format_rebuild_instructions()
    assert instructions.endswith(suffix + "\n")
    assert ("in its source directory" in instructions) == suffix.endswith(" .")
