"""The layers of deformable attention and deformable convolution."""

import math
from collections.abc import Collection, Sequence
from inspect import Parameter
from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import Arguments, Pair, is_list
from tf_vision_ops._keras import keras
from tf_vision_ops.layers._base import OperatorLayer, disable_autograph, register, to_json_value
from tf_vision_ops.ops.deformable import deform_conv2d, deformable_attention
from tf_vision_ops.portable._layout import from_compute_format, to_channels_last


@register
class DeformableAttention(OperatorLayer):
    """`tf_vision_ops.deformable_attention` as a layer, called on `[value, locations, weights]`.

    It has no variables: the projections that compute its inputs are separate layers.

    Args:
        spatial_shapes: The `(height, width)` of each of the `L` maps.
        points_per_level: A list of `L` counts, with which the axes `L, P` of `locations` and
            `weights` are one axis of their sum, in level order. Default: None.
        method: "bilinear" treats pixels outside a map as 0. "discrete" reads pixel
            `clamp(trunc(x * W + 0.5), 0, W - 1)` as RT-DETRv2 does. Default: "bilinear".
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        value: The maps with `M` heads of `D` channels, flattened and concatenated along `S`:
            `[N, S, M, D]`.
        locations: `P` points per level as `(x, y)`, with 0 and 1 on a map's edges:
            `[N, Q, M, L, P, 2]`.
        weights: The points' weights, already normalized: `[N, Q, M, L, P]`.

    Returns:
        `[N, Q, M * D]`.

    >>> value, weights = tf.ones([1, 80, 8, 32]), tf.ones([1, 300, 8, 2, 4])
    >>> locations = tf.zeros([1, 300, 8, 2, 4, 2])
    >>> DeformableAttention(spatial_shapes=[(8, 8), (4, 4)])([value, locations, weights]).shape
    TensorShape([1, 300, 256])
    """

    _function = staticmethod(deformable_attention)

    def __init__(
        self,
        *,
        spatial_shapes: Sequence[Sequence[int]],
        points_per_level: Sequence[int] | None = None,
        method: str = "bilinear",
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


# The options that are Keras objects, and the module that serializes each.
_OBJECT_OPTIONS = {
    "activation": keras.activations,
    "kernel_initializer": keras.initializers,
    "bias_initializer": keras.initializers,
    "kernel_regularizer": keras.regularizers,
    "bias_regularizer": keras.regularizers,
    "activity_regularizer": keras.regularizers,
    "kernel_constraint": keras.constraints,
    "bias_constraint": keras.constraints,
}


def _check_counts(name: str, counts: Sequence[int]) -> None:
    if min(counts) < 1:
        raise ValueError(f"DeformableConv2D: `{name}` must be at least 1, got {min(counts)}")


@register
class DeformableConv2D(OperatorLayer):
    """`tf_vision_ops.deform_conv2d` with a kernel and a bias, in place of Keras' `Conv2D`.

    Called on one tensor, it predicts the offsets and the mask with a plain convolution of the same
    window. That starts at zero, so the offsets start at 0 and the mask, a sigmoid, at 0.5. Called
    on `[image, offsets]` or `[image, offsets, mask]`, it uses those.

    Args:
        filters: The number of output channels.
        kernel_size: `(kh, kw)`, or one integer for both.
        offset_groups: The number `G` of runs of channels for which it predicts separate offsets.
            Default: 1.
        modulated: Whether it predicts a mask, as in version 2 of the operator. Default: True.
        strides: The step between outputs, as one integer or `(along y, along x)`. Default: 1.
        padding: "valid" or "same" as in `Conv2D`, or the zeros on each side, as one integer or
            `(along y, along x)`. Default: "valid".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        dilation_rate: The step between taps, as one integer or `(along y, along x)`. As in
            `Conv2D`, predicting offsets needs either this or `strides` to be 1. Default: 1.
        groups: The number of runs of channels that are convolved separately. Default: 1.
        activation: The function that is applied to the output. Default: None.
        use_bias: Whether to add a bias. Default: True.
        kernel_initializer: The initializer of `kernel`. Default: "glorot_uniform".
        bias_initializer: The initializer of `bias`. Default: "zeros".
        kernel_regularizer: The regularizer of `kernel`. Default: None.
        bias_regularizer: The regularizer of `bias`. Default: None.
        activity_regularizer: The regularizer of the output. Default: None.
        kernel_constraint: The constraint of `kernel`. Default: None.
        bias_constraint: The constraint of `bias`. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        image: Floating-point features, `[N, H, W, C]`.
        offsets: Optional. A `(dy, dx)` in pixels for each offset group and each of the
            `K = kh * kw` taps, `[N, h, w, 2 * G * K]`. Its layout follows `data_format`.
        mask: Optional. A factor for each sample, `[N, h, w, G * K]`, in the same layout.

    Returns:
        `[N, h, w, filters]`.

    >>> DeformableConv2D(16, 3, padding="same", activation="relu")(tf.ones([2, 8, 8, 4])).shape
    TensorShape([2, 8, 8, 16])
    """

    _function = staticmethod(deform_conv2d)

    def __init__(
        self,
        filters: int,
        kernel_size: Pair,
        *,
        offset_groups: int = 1,
        modulated: bool = True,
        strides: Pair = 1,
        padding: str | Pair = "valid",
        data_format: str | None = None,
        dilation_rate: Pair = 1,
        groups: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        options = dict(locals())
        args = Arguments("DeformableConv2D")
        for name in ("filters", "offset_groups", "groups"):
            options[name] = args.check_integer(name, options[name])
            _check_counts(name, [options[name]])
        for name in ("kernel_size", "strides", "dilation_rate"):
            options[name] = args.check_pair(name, options[name])
            _check_counts(name, options[name])
        for name in ("modulated", "use_bias"):
            options[name] = args.check_bool(name, options[name])
        if filters % groups:
            raise ValueError(
                f"DeformableConv2D: `filters` must be a multiple of `groups`, {groups}, "
                f"got {filters}"
            )
        objects = {name: module.get(options.pop(name)) for name, module in _OBJECT_OPTIONS.items()}
        super().__init__(options)
        for name, value in objects.items():
            setattr(self, name, value)

    @classmethod
    def _get_input_parameters(cls, option_names: Collection[str]) -> list[Parameter]:
        image, offsets, _, mask = super()._get_input_parameters(option_names)
        return [image, offsets.replace(default=None), mask]

    @property
    def _channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else 3

    def _add_variable(self, name: str, shape: Sequence[int]) -> Any:
        return self.add_weight(
            name=name,
            shape=tuple(shape),
            initializer=getattr(self, f"{name}_initializer", "zeros"),
            regularizer=getattr(self, f"{name}_regularizer", None),
            constraint=getattr(self, f"{name}_constraint", None),
        )

    def build(self, input_shape: Any) -> None:
        shapes = input_shape if is_list(to_json_value(input_shape[0])) else [input_shape]
        predicts_offsets, image_shape = len(shapes) == 1, tuple(shapes[0])
        channels = image_shape[self._channel_axis] if len(image_shape) == 4 else None
        divisor = math.lcm(self.groups, self.offset_groups if predicts_offsets else 1)
        if not channels or channels % divisor:
            raise ValueError(
                "DeformableConv2D: `image` must have rank 4 and a known number of channels that "
                f"`groups` and `offset_groups` divide, got shape {image_shape}"
            )
        if predicts_offsets and max(self.strides) > 1 and max(self.dilation_rate) > 1:
            raise ValueError(
                "DeformableConv2D: to predict offsets, `strides` or `dilation_rate` must be 1, "
                f"got {self.strides} and {self.dilation_rate}"
            )
        self.compute_output_shape(input_shape)  # Checks the sizes before any convolution does.
        kernel_shape = [*self.kernel_size, channels // self.groups, self.filters]
        self.kernel = self._add_variable("kernel", kernel_shape)
        self.bias = self._add_variable("bias", [self.filters]) if self.use_bias else None
        self.offset_kernel = self.offset_bias = None
        if predicts_offsets:
            # All offsets precede the mask, as in mmcv's and Detectron2's weights.
            count = (2 + self.modulated) * self.offset_groups * math.prod(self.kernel_size)
            offset_shape = [*self.kernel_size, channels, count]
            self.offset_kernel = self._add_variable("offset_kernel", offset_shape)
            self.offset_bias = self._add_variable("offset_bias", [count])
        self.built = True

    def _predict_offsets(self, image: tf.Tensor) -> dict[str, tf.Tensor]:
        if self.offset_kernel is None:
            raise ValueError(
                "DeformableConv2D: this layer was built for given offsets, so it must be called on "
                "the list [image, offsets] or [image, offsets, mask], got 1 input"
            )
        # TensorFlow's CPU kernels lack `channels_first`.
        image, padding = to_channels_last(image, self.data_format), self.padding
        if not isinstance(padding, str):
            sides = Arguments("DeformableConv2D").check_pair("padding", padding)
            image, padding = tf.pad(image, [[side, side] for side in (0, *sides, 0)]), "valid"
        predictions = tf.nn.convolution(
            image,
            tf.cast(self.offset_kernel, image.dtype),
            list(self.strides),
            padding.upper(),
            dilations=list(self.dilation_rate),
        )
        predictions += tf.cast(self.offset_bias, image.dtype)
        predictions = from_compute_format(predictions, 4, image.dtype, self.data_format)
        if not self.modulated:
            return {"offsets": predictions}
        count = self.offset_groups * math.prod(self.kernel_size)
        offsets, logits = tf.split(predictions, [2 * count, count], self._channel_axis)
        return {"offsets": offsets, "mask": tf.sigmoid(logits)}

    def _convolve(self, **tensors: tf.Tensor) -> tf.Tensor:
        names = ("strides", "padding", "dilation_rate", "data_format")
        options = self._get_options()
        return deform_conv2d(**tensors, **{name: options[name] for name in names})

    @disable_autograph
    def call(self, inputs: Any) -> tf.Tensor:
        tensors = self._convert_inputs(inputs)
        tensors |= Arguments("DeformableConv2D").convert_features(image=tensors["image"])
        dtype = tensors["image"].dtype
        if "offsets" not in tensors:
            tensors |= self._predict_offsets(tensors["image"])
        output = self._convolve(**tensors, kernel=tf.cast(self.kernel, dtype))
        if self.bias is not None:
            output += tf.reshape(tf.cast(self.bias, dtype), [-1] + [1] * (3 - self._channel_axis))
        return self.activation(output)

    def _call_without_variables(self, inputs: Any) -> tf.Tensor:
        tensors = self._convert_inputs(inputs)
        image = tensors["image"]
        channels = image.shape[self._channel_axis] if image.shape.rank == 4 else None
        kernel_shape = [*self.kernel_size, channels and channels // self.groups, self.filters]
        tensors["kernel"] = tf.raw_ops.Placeholder(dtype=image.dtype, shape=kernel_shape)
        tensors.setdefault("offsets", tf.raw_ops.Placeholder(dtype=tf.float32))
        return self._convolve(**tensors)

    def get_config(self) -> dict[str, Any]:
        objects = {
            name: module.serialize(getattr(self, name)) for name, module in _OBJECT_OPTIONS.items()
        }
        return {**super().get_config(), **objects}
