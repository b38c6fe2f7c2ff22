"""The build's detection of TensorFlow."""

import sys

import pytest
import tensorflow as tf

from build_support import tensorflow_config


def test_settings_match_tf_sysconfig():
    settings = tensorflow_config.get_settings()
    assert settings["version"] == tf.__version__
    flags = [f"-I{settings['include']}", *tensorflow_config.TENSORFLOW_FLAGS]
    assert flags == tf.sysconfig.get_compile_flags()


@pytest.mark.parametrize(
    ("installed", "python", "message"),
    [
        ([("tensorflow-cpu", "2.19.1")], (3, 12), "but tensorflow-cpu 2.19.1 is installed"),
        ([("tf-nightly", "2.23.0.dev1")], (3, 14), "but tf-nightly 2.23.0.dev1 is installed"),
        ([("tensorflow", "2.22.0"), ("tensorflow-cpu", "2.21.0")], (3, 13), "Uninstall both"),
        ([], (3, 15), "not published for Python 3.15"),
    ],
)
def test_unsupported_environment_stops_the_build_before_any_install(
    installed, python, message, monkeypatch
):
    distributions = [tensorflow_config._TensorFlow(*row, "tensorflow") for row in installed]
    monkeypatch.setattr(tensorflow_config, "_find_distributions", lambda env: distributions)
    monkeypatch.setattr(
        tensorflow_config, "_find_installed", tensorflow_config._find_installed.__wrapped__
    )
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=message):
        patch.setattr(sys, "version_info", python)
        tensorflow_config.get_requires_for_dynamic_metadata({})
