"""tf_vision_ops, through its public functions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

import tf_vision_ops as tvo
from benchmarks.baselines import EAGER, OURS, Baseline
from benchmarks.baselines.tensorflow_runner import prepare
from benchmarks.cases import Case


def bind_inputs(case: Case, apply: Callable[[list[Any]], tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Turns a call on a list of arguments, like a layer's, into one on the case's inputs."""
    if case.operator == "multilevel_roi_align":
        return lambda *xs: apply([list(xs[:-2]), *xs[-2:]])
    if case.operator == "correlation_lookup":
        return lambda a, b, *steps: [apply([a, b, coords]) for coords in steps]
    return lambda *xs: apply(list(xs))


def make_function(case: Case, **options: Any) -> Callable[..., tf.Tensor]:
    operator = functools.partial(getattr(tvo, case.operator), **{**case.options, **options})
    if "output_size" in case.options:
        return bind_inputs(case, lambda xs: operator(*xs[:2], box_indices=xs[2]))
    return bind_inputs(case, lambda xs: operator(*xs))


def get_baselines(case: Case) -> Iterator[Baseline]:
    run = functools.partial(prepare, case, make_function(case))
    yield Baseline(OURS, run, to_arrays=lambda results: [x.numpy() for x in results])
    yield Baseline(EAGER, functools.partial(run, compiler=lambda function: function))
