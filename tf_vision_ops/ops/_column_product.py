"""Deformable convolution as the product of the plugin's columns with the kernel.

The columns are `kh * kw` times as large as the image. So the backward pass computes them again in
place of keeping them, and a large batch is processed in slices. Where TensorFlow drops the custom
gradient, as `tf.vectorized_map` does, the forward ops still have their own.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record

from tf_vision_ops._dtypes import get_accumulator_dtype
from tf_vision_ops._operator import Attrs, Operator
from tf_vision_ops.portable._layout import Size, from_compute_format, get_sizes, to_channels_last

# Large enough that a slice's matrix product fills a GPU.
_SLICE_BYTES = 64 << 20
# Bounds the size of the graph.
_MAX_SLICE_COUNT = 16


def _get_slice_sizes(attrs: Attrs, kernel: tf.Tensor, inputs: Sequence[tf.Tensor]) -> list[int]:
    """The batch of each slice. Empty for one slice, and for shapes that are unknown or invalid."""
    shapes = [x.shape for x in (kernel, *inputs)]
    if not all(shape.rank == 4 and shape.is_fully_defined() for shape in shapes):
        return []
    kernel_shape, image_shape, offsets_shape, *_ = shapes
    axis = 1 if attrs["data_format"] == "channels_first" else 3
    batch, *size = (size for i, size in enumerate(offsets_shape) if i != axis)
    column_bytes = math.prod(
        [batch, *size, *kernel_shape[:2], image_shape[axis], kernel.dtype.size]
    )
    count = min(-(-column_bytes // _SLICE_BYTES), batch, _MAX_SLICE_COUNT)
    if count < 2 or any(shape[0] != batch for shape in shapes[1:]):
        return []
    return [(batch + i) // count for i in range(count)]


def _split_batch(tensors: Sequence[tf.Tensor], sizes: list[int]) -> list[Sequence[tf.Tensor]]:
    if not sizes:
        return [tensors]
    return list(zip(*(tf.split(x, sizes) for x in tensors), strict=True))


def _join_batch(slices: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat(slices, 0) if len(slices) > 1 else slices[0]


def _reshape(tensor: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    if tf.executing_eagerly():  # `tf.reshape` with a list takes over three times as long.
        return tf.raw_ops.Reshape(tensor=tensor, shape=np.array(shape))
    return tf.reshape(tensor, shape)


def _split_groups(matrix: tf.Tensor, rows: Size, groups: Size, width: Size) -> tf.Tensor:
    """From the elements of `[rows, groups * width]` to `[groups, rows, width]`."""
    if isinstance(groups, int) and groups == 1:
        return _reshape(matrix, [1, rows, width])
    return tf.transpose(_reshape(matrix, [rows, groups, width]), [1, 0, 2])


def _join_groups(matrices: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    """The inverse of `_split_groups`, reshaped to `shape`."""
    if matrices.shape[0] != 1:
        matrices = tf.transpose(matrices, [1, 0, 2])
    return _reshape(matrices, shape)


class _Convolution:
    """Both passes for one slice of the batch, whose `inputs` are the image, offsets and mask."""

    def __init__(self, operator: Operator, attrs: Attrs, kernel: tf.Tensor) -> None:
        self._operator, self._attrs, self._kernel = operator, attrs, kernel
        self._data_format = attrs["data_format"]

    def _compute_columns(
        self, inputs: Sequence[tf.Tensor], after: list[tf.Tensor], marks_non_finite: bool
    ) -> tf.Tensor:
        image, offsets, *mask = inputs
        return self._operator(
            image=image,
            offsets=offsets,
            mask=mask,
            kernel=self._kernel,
            after=after,
            marks_non_finite=marks_non_finite,
            **self._attrs,
            name=None,
        )

    def compute_output(self, inputs: Sequence[tf.Tensor], after: list[tf.Tensor]) -> tf.Tensor:
        columns = self._compute_columns(inputs, after, marks_non_finite=True)
        # All sizes follow from the columns, so that the op rejects bad input first.
        groups, batch, height, width, depth = get_sizes(columns, 5)
        filters = self._kernel.shape.with_rank(4)[3] or tf.size(self._kernel) // depth
        products = tf.matmul(
            _reshape(columns, [groups, batch * height * width, depth]),
            _split_groups(self._kernel, depth, groups, filters // groups),
        )
        output = _join_groups(products, [batch, height, width, filters])
        return from_compute_format(output, 4, output.dtype, self._data_format)

    def compute_gradients(
        self, inputs: Sequence[tf.Tensor], upstream: tf.Tensor, previous: Sequence[tf.Tensor]
    ) -> list[tf.Tensor]:
        """The gradients of the kernel and of `inputs`. `previous` are those of the last slice."""
        # Copies, so that a tensor passed twice counts as two.
        inputs = [tf.identity(x) for x in inputs]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            # `after` also keeps Grappler and XLA from merging this op with the forward pass's.
            columns = self._compute_columns(inputs, [upstream, *previous[:1]], False)
        # No size follows from the columns, so that only the kernel's gradient needs them.
        upstream = to_channels_last(upstream, self._data_format)
        batch, height, width, filters = get_sizes(upstream, 4)
        kernel_shape = get_sizes(self._kernel, 4)
        channels = get_sizes(inputs[0], 4)[1 if self._data_format == "channels_first" else 3]
        groups, pixels = channels // kernel_shape[2], batch * height * width
        depth = math.prod(kernel_shape[:3])
        upstream = _split_groups(upstream, pixels, groups, filters // groups)
        kernel = _split_groups(self._kernel, depth, groups, filters // groups)
        matrices = _reshape(columns, [groups, pixels, depth])
        kernel_gradient = _join_groups(tf.matmul(matrices, upstream, True), kernel_shape)
        # Otherwise the columns' gradients of all slices could be alive at once.
        with tf.control_dependencies(previous[1:]):
            matrices = tf.matmul(upstream, kernel, transpose_b=True)
        column_gradient = _reshape(matrices, [groups, batch, height, width, depth])
        return [kernel_gradient, *tape.gradient(columns, inputs, column_gradient)]


def _run_forward(
    convolution: _Convolution, inputs: Sequence[tf.Tensor], sizes: list[int]
) -> tf.Tensor:
    outputs: list[tf.Tensor] = []
    for tensors in _split_batch(inputs, sizes):
        outputs.append(convolution.compute_output(tensors, after=outputs[-1:]))
    return _join_batch(outputs)


def _run_backward(
    convolution: _Convolution, inputs: Sequence[tf.Tensor], sizes: list[int], upstream: tf.Tensor
) -> list[tf.Tensor]:
    slices: list[list[tf.Tensor]] = []
    for *tensors, upstream_slice in _split_batch([*inputs, tf.convert_to_tensor(upstream)], sizes):
        previous = slices[-1] if slices else []
        slices.append(convolution.compute_gradients(tensors, upstream_slice, previous))
    if len(slices) == 1:
        return slices[0]
    kernel_gradients, *input_gradients = zip(*slices, strict=True)
    dtype = get_accumulator_dtype(upstream.dtype)
    kernel_gradient = tf.add_n([tf.cast(x, dtype) for x in kernel_gradients])
    return [tf.cast(kernel_gradient, upstream.dtype), *map(_join_batch, input_gradients)]


def convolve(operator: Operator, attrs: Attrs, kernel: tf.Tensor, *inputs: tf.Tensor) -> tf.Tensor:
    """Multiplies the columns that `operator` computes from `inputs` by `kernel`."""
    sizes = _get_slice_sizes(attrs, kernel, inputs)
    # A `ForwardAccumulator` cannot see through the custom gradient, and keeps no tensors.
    _, tangents = forwardprop_util.pack_tangents([kernel, *inputs])
    if tangents or (tf.executing_eagerly() and not record.could_possibly_record()):
        return _run_forward(_Convolution(operator, attrs, kernel), inputs, sizes)

    @tf.custom_gradient
    def run(
        kernel: tf.Tensor, *inputs: tf.Tensor
    ) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        convolution = _Convolution(operator, attrs, kernel)
        with record.stop_recording():  # A tape would keep the columns.
            output = _run_forward(convolution, inputs, sizes)
        return output, lambda upstream: _run_backward(convolution, inputs, sizes, upstream)

    # TensorFlow cannot differentiate a loaded `tf.cond` or `tf.while_loop` whose own body has a
    # custom gradient.
    if getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False):
        return tf.function(run, autograph=False)(kernel, *inputs)
    return run(kernel, *inputs)
