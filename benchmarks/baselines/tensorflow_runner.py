"""Times any TensorFlow function of a case's inputs."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks.cases import Case, follows_data_format, get_channels_first_axes, make_noise


def prepare(
    case: Case,
    function: Callable[..., tf.Tensor],
    train: bool,
    *,
    convert: Callable[[str, tf.Tensor], tf.Tensor] = lambda name, tensor: tensor,
    compiler: Callable[..., Any] = tf.function,
    factor: int = 1,
) -> Callable[[], list[Any]]:
    """`function` takes the inputs by position, after `convert` has changed each."""
    named = {name: convert(name, tf.constant(x)) for name, x in case.make_inputs(factor).items()}
    inputs = list(named.values())
    if not train:
        return functools.partial(compiler(lambda *xs: tf.nest.flatten(function(*xs))), *inputs)

    def step(upstream: tf.Tensor, *xs: tf.Tensor) -> list[tf.Tensor]:
        trained = [x for name, x in zip(named, xs, strict=True) if name in case.trained]
        with tf.GradientTape() as tape:
            tape.watch(trained)
            outputs = tf.nest.flatten(function(*xs))
        return [*outputs, *tape.gradient(outputs, trained, [upstream] * len(outputs))]

    output = tf.nest.flatten(function(*inputs))[0]
    return functools.partial(
        compiler(step), tf.cast(make_noise(*output.shape), output.dtype), *inputs
    )


def to_channels_first(name: str, tensor: tf.Tensor) -> tf.Tensor:
    if not follows_data_format(name, tensor.shape.rank):
        return tensor
    return tf.transpose(tensor, get_channels_first_axes(name, tensor.shape.rank))


compile_xla = functools.partial(tf.function, jit_compile=True)
