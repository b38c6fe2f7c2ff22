"""TensorFlow Addons' custom ops, written with this package's operators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_vision_ops._dtypes import get_accumulator_dtype
from tf_vision_ops.ops.correlation import correlation
from tf_vision_ops.ops.sampling import resample

# A node's `attr` field.
Attrs = Mapping[str, Any]
_Forward = Callable[[Attrs, tf.Tensor, tf.Tensor], tf.Tensor]


def _correlate(attrs: Attrs, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """The op's output is NCHW, whatever the layout of its inputs."""
    is_channels_first = "data_format" in attrs and attrs["data_format"].s == b"NCHW"
    stride, padding = attrs["stride_1"].i, attrs["pad"].i
    if stride > 1 and padding > 0:
        warnings.warn(
            f"Addons>CorrelationCost has stride_1={stride} and pad={padding}, for which Addons' "
            "CPU kernel starts at the wrong pixel. The copy follows the layer's definition, so "
            "its values differ from that kernel's.",
            stacklevel=2,
        )
    volume = correlation(
        a,
        b,
        max_displacement=attrs["max_displacement"].i,
        kernel_size=attrs["kernel_size"].i,
        stride1=stride,
        stride2=attrs["stride_2"].i,
        padding=padding,
        ceil_mode=True,
        data_format="channels_first" if is_channels_first else "channels_last",
    )
    return volume if is_channels_first else tf.transpose(volume, [0, 3, 1, 2])


def _resample(_attrs: Attrs, image: tf.Tensor, coords: tf.Tensor) -> tf.Tensor:
    # Addons' coordinates have the image's type, even a half type.
    return resample(image, tf.cast(coords, get_accumulator_dtype(coords.dtype)))


class AddonsOp(NamedTuple):
    """An op with two inputs of type `T`, or its gradient op, which names its two outputs."""

    forward: _Forward
    gradient_names: Sequence[str] = ()

    @property
    def input_count(self) -> int:
        return 3 if self.gradient_names else 2

    def compute(self, attrs: Attrs, *inputs: tf.Tensor) -> list[tf.Tensor]:
        if not self.gradient_names:
            return [self.forward(attrs, *inputs)]
        *sources, upstream = inputs
        with tf.GradientTape() as tape:
            tape.watch(sources)
            output = self.forward(attrs, *sources)
        return list(tape.gradient(output, sources, upstream))


ADDONS_OPS = {
    "Addons>CorrelationCost": AddonsOp(_correlate),
    "Addons>CorrelationCostGrad": AddonsOp(_correlate, ("bottom_diff_a", "bottom_diff_b")),
    "Addons>Resampler": AddonsOp(_resample),
    "Addons>ResamplerGrad": AddonsOp(_resample, ("grad_data", "grad_warp")),
}
