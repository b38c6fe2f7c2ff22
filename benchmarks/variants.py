"""Times each interface and type, relative to float32 and `channels_last` inside `tf.function`."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

import tf_vision_ops as tvo
from benchmarks import timing
from benchmarks.baselines import ours
from benchmarks.baselines.tensorflow_runner import compile_xla, prepare, to_channels_first
from benchmarks.cases import Case, is_features

_LAYERS = {name.lower(): getattr(tvo.layers, name) for name in tvo.layers.__all__}


def _cast(dtype: str, name: str, tensor: tf.Tensor) -> tf.Tensor:
    keep = tensor.dtype == tf.int32 or (not is_features(name) and dtype != "float64")
    return tensor if keep else tf.cast(tensor, dtype)


def _make_layer(case: Case) -> Callable[..., tf.Tensor]:
    if case.operator != "deform_conv2d":
        return ours.bind_inputs(case, _LAYERS[case.operator.replace("_", "")](**case.options))
    inputs = case.make_inputs(1)
    *kernel_size, _, filters = inputs["kernel"].shape
    layer = _LAYERS["deformableconv2d"](filters, kernel_size, use_bias=False, **case.options)
    layer([inputs[name] for name in ("image", "offsets", "mask")])
    # The input replaces the layer's variable, so that training computes its gradient.
    return lambda image, offsets, kernel, mask: layer.stateless_call(
        [kernel], [], [image, offsets, mask]
    )[0]


def _save_and_load(case: Case) -> Callable[..., tf.Tensor]:
    module = tf.Module()
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in case.make_inputs(1).values()]
    module.run = tf.function(ours.make_function(case), specs)
    with tempfile.TemporaryDirectory() as directory:
        tf.saved_model.save(module, directory)
        loaded = tf.saved_model.load(directory)
    return lambda *xs: loaded.run(*xs)


def _measure_row(case: Case, train: bool) -> dict[str, Any]:
    def prepare_variant(function: Callable[..., tf.Tensor] | None = None, **options: Any) -> Any:
        return prepare(case, function or ours.make_function(case), train, **options)

    calls = {
        "base": prepare_variant(),
        "layer": prepare_variant(_make_layer(case)),
        "SavedModel": prepare_variant(_save_and_load(case)),
        "XLA": prepare_variant(compiler=compile_xla),
        "eager": prepare_variant(compiler=lambda function: function),
        **{
            dtype: prepare_variant(convert=functools.partial(_cast, dtype))
            for dtype in ("float16", "bfloat16", "float64")
        },
    }
    if case.operator not in ("fast_xcor", "deformable_attention"):
        planar = ours.make_function(case, data_format="channels_first")
        calls["channels_first"] = prepare_variant(planar, convert=to_channels_first)
    extras: dict[str, dict[str, Any]] = {
        "absolute": {"is_multiply": False},
        "kernel 9": {"kernel_size": 9},
    }
    if case.operator.endswith("correlation"):
        calls |= {
            name: prepare_variant(ours.make_function(case, **extra))
            for name, extra in extras.items()
        }
    times = timing.measure_calls(calls)
    base = times.pop("base")
    return {
        "case": case.name,
        "pass": "train" if train else "forward",
        "ms": base,
        **{name: time / base for name, time in times.items()},
        **{name: None for name in ("channels_first", *extras) if name not in times},
    }


def measure_rows(cases: list[Case]) -> Iterator[dict[str, Any]]:
    for case in cases:
        for train in case.train_modes:
            yield _measure_row(case, train)
