"""A problem is an operator with inputs and options. This module needs no TensorFlow."""

import dataclasses
import functools
import inspect

import numpy as np

from tests.reference import get_reference
from tests.reference.common import make_grid
from tests.tolerances import assert_close, round_to_type

RAMP = np.arange(25, dtype=np.float32).reshape(1, 5, 5, 1)

_default_rng = np.random.default_rng(0)


def reset_default_rng():
    """Reseeds the generator that the `make_*` functions use when they get no `rng`."""
    _default_rng.bit_generator.state = np.random.PCG64(0).state


@dataclasses.dataclass
class Input:
    value: np.ndarray
    # "features", "kernel" (features that ignore `data_format`), "positions", "weights" (positions
    # that may be half), "flow" (positions that follow `data_format`) or "integers".
    role: str

    @property
    def has_feature_dtype(self):
        return self.role in ("features", "kernel")

    def get_dtype(self, feature_dtype):
        if self.role == "integers":
            return "int32"
        return feature_dtype if self.has_feature_dtype or feature_dtype == "float64" else "float32"


def make_features(*shape, rng=_default_rng):
    """Random values with full float64 mantissas. `Problem.round_features` narrows them."""
    return Input(rng.uniform(-2, 2, shape), "features")


def make_feature_pair(*shape, rng=_default_rng):
    return [make_features(*shape, rng=rng) for _ in range(2)]


def make_positions(values, role="positions"):
    """Rounded to float32, so that every feature type gets the same positions."""
    return Input(np.float32(values).astype(np.float64), role)


def make_boxes(*shape, size=12, rng=_default_rng):
    """Corners of boxes on a `size` x `size` map. Some extend beyond it."""
    low = rng.uniform(-0.3 * size, 0.9 * size, (*shape, 2))
    high = low + rng.uniform(0.02 * size, 0.8 * size, low.shape)
    return make_positions(np.concatenate([low, high], -1))


def make_indices(*values):
    return Input(np.array(values), "integers")


def make_flow(*shape, max_offset=3, rng=_default_rng):
    """`shape` is the batch and two or three spatial sizes."""
    return make_positions(rng.uniform(-max_offset, max_offset, (*shape, len(shape) - 1)), "flow")


def make_coords(*shape, max_offset=3, rng=_default_rng):
    flow = make_flow(*shape, max_offset=max_offset, rng=rng)
    return make_positions(flow.value + make_grid(*shape[1:]), "flow")


class Problem:
    def __init__(self, operator, inputs, **options):
        self.operator = operator
        self.nested_inputs = inputs
        # An operator's first input may be a list, such as the levels of a pyramid.
        self.inputs = [*inputs[0], *inputs[1:]] if isinstance(inputs[0], list) else inputs
        self.options = options

    def __repr__(self):
        return "-".join([self.operator, *(f"{k}={v}" for k, v in self.options.items())])

    @property
    def supports_channels_first(self):
        has_data_format = self.operator not in ("fast_xcor", "deformable_attention")
        return has_data_format and "axis" not in self.options

    @property
    def uses_matmul(self):
        """Whether the kernels' result is rounded, then summed in an order that TensorFlow picks."""
        return self.operator == "deform_conv2d"

    @property
    def op_options(self):
        """The options as the plugin's op takes them."""
        return self.options

    def get_channel_axis(self):
        """The output's channel axis in `channels_first`."""
        return 2 if "output_size" in self.options and self.inputs[-1].value.ndim == 3 else 1

    def pack_inputs(self, flat):
        """Nests a list with an item for each of `inputs` as the operator takes them."""
        if not isinstance(self.nested_inputs[0], list):
            return list(flat)
        length = len(self.nested_inputs[0])
        return [list(flat[:length]), *flat[length:]]

    def name_inputs(self, flat):
        """As `pack_inputs`, but by parameter name."""
        return dict(zip(_get_parameter_names(self.operator), self.pack_inputs(flat), strict=False))

    def replace_values(self, arrays):
        """A copy of the problem whose inputs have the values `arrays`."""
        inputs = [Input(array, x.role) for array, x in zip(arrays, self.inputs, strict=True)]
        return type(self)(self.operator, self.pack_inputs(inputs), **self.options)

    def map_batched(self, function, arrays):
        """Applies `function` to each of `arrays`, one for each input, except to a kernel."""
        pairs = zip(arrays, self.inputs, strict=True)
        return [array if x.role == "kernel" else function(array) for array, x in pairs]

    def round_features(self, dtype):
        """A copy of the problem whose features `dtype` holds exactly."""
        return self.replace_values(
            round_to_type(x.value, dtype) if x.has_feature_dtype else x.value for x in self.inputs
        )

    def compute_reference(self, *arrays):
        arrays = arrays or [x.value for x in self.inputs]
        return get_reference(self.operator)(**self.name_inputs(arrays), **self.options)

    def check_float64(self, results, upstream):
        """Compares the output with the reference, and the gradients with its finite differences."""
        output, *gradients = map(np.asarray, results)
        expected_output, derivatives = self._reference_results
        assert_close(output, expected_output)
        for gradient, (index, direction, derivative) in zip(gradients, derivatives, strict=True):
            terms = upstream * derivative
            error = abs(terms.sum() - (gradient * direction).sum())
            assert error <= 1e-5 * (1 + np.linalg.norm(terms)), f"gradient of input {index}"

    @functools.cached_property
    def _reference_results(self):
        """The output, and its derivative along a random direction of each floating-point input."""
        arrays, step = [x.value for x in self.inputs], 1e-8
        derivatives = []
        for i in (i for i, x in enumerate(self.inputs) if x.role != "integers"):
            direction = np.random.default_rng(2).normal(size=arrays[i].shape)
            above, below = (
                self.compute_reference(*arrays[:i], arrays[i] + h * direction, *arrays[i + 1 :])
                for h in (step, -step)
            )
            derivatives.append((i, direction, (above - below) / (2 * step)))
        return self.compute_reference(), derivatives


@functools.cache
def _get_parameter_names(operator):
    return list(inspect.signature(get_reference(operator)).parameters)
