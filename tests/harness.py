"""A case is a problem that runs in TensorFlow."""

from unittest import mock

import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo
from tests.problems import Problem, make_features
from tests.tolerances import assert_close, assert_rounded_once, round_to_type
from tf_vision_ops._operator import Operator

# `affine_grid` has no op of its own, and no image.
OPERATOR_NAMES = set(tvo.__all__) - {"affine_grid", "layers", "make_portable", "plugin_path"}
_LAYER_NAMES = {name.lower(): name for name in tvo.layers.__all__}


def filter_floating(tensors):
    return [x for x in tensors if x.dtype.is_floating]


def run_forward_backward(function, tensors, upstream=None):
    """Returns the output, then the gradient of each floating-point input."""
    sources = filter_floating(tensors)
    with tf.GradientTape() as tape:
        tape.watch(sources)
        output = function(*tensors)
    upstream = None if upstream is None else tf.cast(upstream, output.dtype)
    gradients = tape.gradient(output, sources, upstream, unconnected_gradients="zero")
    return [output, *map(tf.convert_to_tensor, gradients)]


def compute_float32_results(function, *arrays, upstream=None, **options):
    """As `run_forward_backward`, but casts `arrays` to float32 and returns NumPy arrays."""
    tensors = [tf.constant(x, tf.float32) for x in arrays]
    results = run_forward_backward(lambda *xs: function(*xs, **options), tensors, upstream)
    return [x.numpy() for x in results]


def use_stock_forms():
    """A context in which every operator computes with stock TensorFlow ops."""
    return mock.patch.object(Operator, "__call__", lambda op, name, **args: op.stock_form(**args))


class Case(Problem):
    @classmethod
    def from_problem(cls, problem):
        return cls(problem.operator, problem.nested_inputs, **problem.options)

    def __call__(self, *tensors, **options):
        return getattr(tvo, self.operator)(**self.name_inputs(tensors), **self.options | options)

    def make_layer(self, **kwargs):
        layer_class = getattr(tvo.layers, _LAYER_NAMES[self.operator.replace("_", "")])
        return layer_class(**self.options, **kwargs)

    def get_layer_case(self):
        """The case whose inputs are those of the layer."""
        if self.operator != "deform_conv2d":
            return self
        image, offsets, kernel, *mask = self.inputs
        kernel = np.float32(kernel.value)
        return ConvolutionLayerCase(
            self.operator, [image, offsets, *mask], kernel=kernel, **self.options
        )

    def assert_same_results(self, actual, expected):
        """Bit for bit, except where TensorFlow and XLA choose the order of a sum."""
        for a, b in zip(actual, expected, strict=True):
            if self.uses_matmul:
                assert a.dtype == b.dtype
                assert_close(a, b, expected[0].dtype.name, factor=3)
            else:
                np.testing.assert_array_equal(a, b, strict=True)

    def make_tensors(self, dtype="float32"):
        """The inputs, with the features rounded to `dtype`."""
        inputs = self.round_features(dtype).inputs
        return [tf.cast(tf.constant(x.value), x.get_dtype(dtype)) for x in inputs]

    def make_upstream(self, dtype="float64"):
        """A random gradient of the output, as float64 values that `dtype` holds exactly."""
        shape = self(*self.make_tensors()).shape
        return round_to_type(make_features(*shape, rng=np.random.default_rng(1)).value, dtype)

    def call_channels_first(self, *tensors, call=None):
        """Computes in `channels_first`, but takes and returns `channels_last`."""
        tensors = [
            tf.transpose(tensor, [0, x.value.ndim - 1, *range(1, x.value.ndim - 1)])
            if x.role in ("features", "flow")
            else tensor
            for tensor, x in zip(tensors, self.inputs, strict=True)
        ]
        output = call(*tensors) if call else self(*tensors, data_format="channels_first")
        return tf.experimental.numpy.moveaxis(output, self.get_channel_axis(), -1)

    def get_layout_functions(self):
        return [self, self.call_channels_first] if self.supports_channels_first else [self]

    def check_dtypes(self, dtypes=("float32",)):
        """Compares float64 with the reference, and each of `dtypes` with float64.

        Both sides of a comparison get the same inputs, rounded to the type under test.
        """
        full_upstream = self.make_upstream()
        results = run_forward_backward(self, self.make_tensors("float64"), full_upstream)
        self.check_float64(results, full_upstream)
        for dtype in dtypes:
            upstream, tensors = round_to_type(full_upstream, dtype), self.make_tensors(dtype)
            widened = self.round_features(dtype).make_tensors("float64")
            expected_results = run_forward_backward(self, widened, upstream)
            expected_dtypes = [dtype, *(x.dtype for x in filter_floating(tensors))]
            for function in self.get_layout_functions():
                results = run_forward_backward(function, tensors, upstream)
                assert [x.dtype for x in results] == expected_dtypes
                for actual, expected in zip(results, expected_results, strict=True):
                    if self.uses_matmul:
                        assert_close(actual, expected, dtype, factor=3)
                    else:
                        assert_rounded_once(actual, expected, actual.dtype.name)


class ConvolutionLayerCase(Case):
    """`deform_conv2d` with the kernel as an option, from which the layer's variable starts."""

    def __repr__(self):
        return f"{self.operator}-padding={self.options['padding']}"

    def name_inputs(self, flat):
        return dict(zip(("image", "offsets", "mask"), flat, strict=False))

    def __call__(self, *tensors, **options):
        kernel = tf.cast(self.options["kernel"], tensors[0].dtype)
        return super().__call__(*tensors, kernel=kernel, **options)

    def make_layer(self, **kwargs):
        options = dict(self.options)
        kernel = options.pop("kernel")
        return tvo.layers.DeformableConv2D(
            kernel.shape[3],
            kernel.shape[:2],
            groups=self.inputs[0].value.shape[3] // kernel.shape[2],
            kernel_initializer=tf.keras.initializers.Constant(kernel.tolist()),
            **options,
            **kwargs,
        )
