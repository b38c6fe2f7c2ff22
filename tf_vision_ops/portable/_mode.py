"""What differs between a form that is differentiated and a form that is exported."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_vision_ops.portable._layout import Size, compare_not_equal, get_sizes
from tf_vision_ops.portable._non_finite import matmul_no_nan, set_nan, split_non_finite_pixels


@dataclasses.dataclass(frozen=True)
class Mode:
    """How a form is traced.

    Attributes:
        exported: Whether the graph is for other runtimes. Their converters have neither
            `MulNoNan` nor custom gradients, and no kernel has validated the inputs' shapes.
        loops: Whether pooling uses while loops. None means only on maps of unknown size.
    """

    exported: bool
    loops: bool | None = False

    def multiply(self, values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return values * weights if self.exported else tf.math.multiply_no_nan(values, weights)

    def matmul(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return a @ b if self.exported else matmul_no_nan(a, b)

    def apply_weights(
        self,
        function: Callable[[Sequence[tf.Tensor]], tf.Tensor],
        maps: Sequence[tf.Tensor],
        groups: int = 1,
    ) -> tf.Tensor:
        """Returns `function(maps)`, where a non-finite pixel reaches only outputs that weigh it.

        `function` computes sums of pixels with weights of 0 or more through `multiply` and
        `matmul`, and turns each block of `groups` channels into one. In an exported graph it gets
        finite maps with flags as further channels, whose weighted sum marks the outputs.
        """
        if not self.exported:
            return function(maps)
        output = function([tf.concat(split_non_finite_pixels(x, groups), 3) for x in maps])
        channels = get_sizes(maps[0], 4)[3] // groups
        values, flags = tf.split(output, [channels, 1], 3)
        return set_nan(tf.cast(flags, tf.bool), values)

    def require(self, tensor: tf.Tensor, violations: Sequence[Size], message: str) -> tf.Tensor:
        """Returns `tensor`, and fails at run time if one of the boolean `violations` is true.

        Converters drop assertions, so what fails is a gather, which is named `message`. Devices
        that do not check a gather get a shortened tensor, which no later reshape accepts. The
        plugin's shape function has checked the rules that are known while tracing.
        """
        dynamic_violations = [tf.cast(x, tf.int32) for x in violations if tf.is_tensor(x)]
        if not self.exported or not dynamic_violations:
            return tensor
        violation_count = sum(dynamic_violations[1:], dynamic_violations[0])
        length = tf.shape(tensor)[0]
        checked_length = tf.gather([length], violation_count, name=message.replace(" ", "_"))
        return tensor[: checked_length - violation_count]

    def require_sizes(
        self, tensor: tf.Tensor, expected: Sequence[Size | None], message: str
    ) -> tf.Tensor:
        """`require` for the size of each axis whose entry in `expected` is not None."""
        pairs = zip(get_sizes(tensor, len(expected)), expected, strict=True)
        return self.require(
            tensor, [compare_not_equal(a, b) for a, b in pairs if b is not None], message
        )


DIFFERENTIATION = Mode(exported=False)
