"""TensorFlow Addons, in an environment with the last TensorFlow that it fits."""

import functools
from collections.abc import Iterator

import tensorflow as tf
import tensorflow_addons as tfa

from benchmarks.baselines import Baseline, get_transposed_output
from benchmarks.baselines.tensorflow_runner import prepare, to_channels_first
from benchmarks.cases import Case


def warp(image: tf.Tensor, flow: tf.Tensor) -> tf.Tensor:
    grid = tf.meshgrid(*(tf.range(size, dtype=tf.float32) for size in image.shape[2:0:-1]))
    return tfa.image.resampler(image, flow + tf.stack(grid, -1))


def get_baselines(case: Case) -> Iterator[Baseline]:
    if "method" in case.options or case.rank != 4:
        return
    if case.operator == "warp":
        yield Baseline("Addons resampler", functools.partial(prepare, case, warp))
    if case.operator == "resample":
        yield Baseline("Addons resampler", functools.partial(prepare, case, tfa.image.resampler))
    if case.operator == "correlation":
        displacement, step = case.options["max_displacement"], case.options.get("stride2", 1)
        last, first = (
            tfa.layers.CorrelationCost(1, displacement, 1, step, displacement, layout)
            for layout in ("channels_last", "channels_first")
        )
        yield Baseline("Addons", functools.partial(prepare, case, lambda *xs: last(list(xs))))
        yield Baseline(
            "Addons, NCHW",
            functools.partial(
                prepare, case, lambda *xs: first(list(xs)), convert=to_channels_first
            ),
            to_arrays=get_transposed_output,
        )
