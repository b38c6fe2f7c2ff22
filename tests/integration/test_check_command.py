"""`python -m tf_vision_ops check` passes, and reports each kind of fault."""

import dataclasses

import pytest
import tensorflow as tf

from tests.harness import OPERATOR_NAMES
from tf_vision_ops import __main__, _check_cases, _gpu

pytestmark = pytest.mark.cpu_only


def test_every_operator_passes(capsys):
    __main__.main(["check"])
    output = capsys.readouterr().out
    assert f"TensorFlow {tf.__version__}, keras" in output
    rows = {words[0]: words[1:] for words in map(str.split, output.splitlines()) if words}
    assert rows["Operator"][:4] == ["CPU:0", "eager", "CPU:0", "XLA"]
    for name in OPERATOR_NAMES:
        assert rows[name] == ["ok"] * (len(rows["Operator"]) // 2)


def scale_float32_output(output):
    return output * 1.001 if output.dtype == "float32" else output


def make_bfloat16_gradient_nan(output):
    scale = float("nan") if output.dtype == "bfloat16" else 1
    return tf.custom_gradient(lambda x: (tf.identity(x), lambda upstream: upstream * scale))(output)


def fail_under_xla(output):
    """XLA cannot compile string ops."""
    if output.dtype != "float16":
        return output
    return output * tf.cast(tf.strings.length(tf.as_string(output[0, 0, 0, 0])) > 0, "float16")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (scale_float32_output, "crop, CPU:0 eager: float32 output: relative error 1.0e-03"),
        (make_bfloat16_gradient_nan, "CPU:0 XLA: bfloat16 gradient of input 0: relative error nan"),
        (fail_under_xla, "crop, CPU:0 XLA: InvalidArgumentError"),
    ],
)
def test_a_fault_is_reported(fault, expected, monkeypatch, capsys):
    """The reference is computed in float64, which these faults leave unchanged."""
    case = _check_cases.create_cases()["crop"]
    broken = dataclasses.replace(case, function=lambda x: fault(case.function(x)))
    monkeypatch.setattr(_check_cases, "create_cases", lambda: {"crop": broken})
    with pytest.raises(SystemExit, match=r"^1$"):
        __main__.main(["check"])
    output = capsys.readouterr().out
    assert "FAILED" in output
    assert expected in output


def test_an_unused_gpu_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(_check_cases, "create_cases", dict)
    monkeypatch.setattr(_gpu, "GPU_UNAVAILABLE_REASON", "it was built without CUDA")
    monkeypatch.setattr(_gpu, "has_unusable_gpu", lambda: True)
    __main__.main(["check"])
    assert "No GPU was checked" in capsys.readouterr().out
