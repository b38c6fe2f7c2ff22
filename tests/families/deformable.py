"""Test problems of the deformable operators."""

import numpy as np

from tests.problems import Input, Problem, make_features, make_positions
from tests.reference.common import to_pair
from tests.reference.deformable import compute_columns

_rng = np.random.default_rng(0)


class ColumnsProblem(Problem):
    """The plugin's op for a problem of `deform_conv2d`. It reads only the shape of `kernel`."""

    @property
    def op_options(self):
        padding = self.options.get("padding", "valid")
        explicit_padding = 0 if isinstance(padding, str) else padding
        return self.options | {"padding": explicit_padding, "same_padding": padding == "same"}

    def get_channel_axis(self):
        return -1

    def name_inputs(self, flat):
        *fields, kernel = flat
        return dict(zip(("image", "offsets", "mask"), fields, strict=False), kernel=kernel)

    def compute_reference(self, *arrays):
        arrays = arrays or [x.value for x in self.inputs]
        return compute_columns(**self.name_inputs(arrays), **self.options)


def to_op_problem(problem):
    """The part of any problem that the plugin's kernels compute."""
    if problem.operator != "deform_conv2d":
        return problem
    image, offsets, kernel, *mask = problem.inputs
    return ColumnsProblem(problem.operator, [image, offsets, *mask, kernel], **problem.options)


def make_attention(sizes, spatial_shapes, points, *, margin=0.2, rng=_rng, **options):
    """`sizes` is (N, Q, M, D), and `points` is P or a list of `points_per_level`."""
    batch, query_count, head_count, channels = sizes
    point_axes = len(spatial_shapes), points
    if isinstance(points, list):
        point_axes, options["points_per_level"] = (sum(points),), points
    shape = batch, query_count, head_count, *point_axes
    inputs = [
        make_features(batch, np.prod(spatial_shapes, 1).sum(), head_count, channels, rng=rng),
        make_positions(rng.uniform(-margin, 1 + margin, (*shape, 2))),
        make_positions(rng.uniform(-0.5, 1, shape), "weights"),
    ]
    return Problem("deformable_attention", inputs, spatial_shapes=spatial_shapes, **options)


def make_convolution(
    shape, kernel_shape, offset_groups=1, *, modulated=True, max_offset=3, rng=_rng, **options
):
    strides, dilation = (np.array(to_pair(options.get(x, 1))) for x in ("strides", "dilation_rate"))
    padding, size = options.get("padding", "valid"), np.array(shape[1:3])
    if padding != "same":
        size += 2 * np.array(0 if padding == "valid" else padding)
        size -= (np.array(kernel_shape[:2]) - 1) * dilation
    mask_shape = shape[0], *-(-size // strides), offset_groups * kernel_shape[0] * kernel_shape[1]
    offsets = rng.uniform(-max_offset, max_offset, (*mask_shape[:3], 2 * mask_shape[3]))
    inputs = [
        make_features(*shape, rng=rng),
        make_positions(offsets, "flow"),
        Input(rng.uniform(-1, 1, kernel_shape), "kernel"),
        *[make_positions(rng.uniform(-0.5, 1, mask_shape), "flow")] * modulated,
    ]
    return Problem("deform_conv2d", inputs, **options)


PROBLEMS = [
    make_attention((2, 5, 3, 8), [(5, 7), (3, 2)], 3),
    make_attention((1, 4, 2, 5), [(4, 3), (1, 5), (2, 2)], [2, 1, 3], method="discrete"),
    make_convolution((2, 7, 6, 6), (3, 2, 3, 4), 3, padding="same", strides=(1, 2)),
    make_convolution(
        (1, 6, 7, 16), (2, 3, 16, 3), modulated=False, padding=(0, 2), dilation_rate=(1, 2)
    ),
]

SWEEP_PROBLEMS = [
    make_attention((1, 70, 2, 32), [(9, 11), (5, 6), (3, 3), (1, 1)], 4),
    make_attention((2, 30, 1, 1), [(6, 1)], 1, margin=2),
    make_attention((1, 25, 3, 16), [(4, 5), (2, 3), (3, 1)], [3, 0, 9]),
    make_attention((1, 9, 2, 116), [(3, 4), (2, 2)], 2, method="discrete"),
    # More points than the CPU's chunks hold.
    make_attention((1, 2, 2, 16), [(3, 4), (2, 2)], [200, 101]),
    make_attention((1, 2, 1, 3), [(3, 4), (2, 2)], 150),
    make_convolution((1, 4, 3, 2), (17, 17, 2, 1), padding="same"),
    make_convolution((2, 9, 11, 64), (3, 3, 32, 2), 2, padding=1),
    make_convolution((1, 5, 6, 144), (1, 1, 144, 2), modulated=False, max_offset=9),
    make_convolution((1, 12, 9, 3), (3, 3, 3, 5), padding="same", strides=2, dilation_rate=2),
    make_convolution((2, 8, 5, 12), (2, 1, 1, 24), 4, strides=(3, 1), max_offset=0.5),
    make_convolution((1, 1, 9, 48), (1, 3, 24, 2), 3, padding=(2, 0)),
]

MULTITHREADED_PROBLEMS = [
    make_attention((1, 500, 3, 40), [(20, 30), (10, 15)], 4),
    make_convolution((1, 20, 30, 48), (3, 3, 48, 4), padding="same"),
]

ATTRIBUTE_LIMITS = [("deform_conv2d", x, 4096) for x in ("strides", "padding", "dilation_rate")]


def draw_problem(operator, shape, sampler):
    batch, height, width, channels = shape
    if operator == "deformable_attention":
        return make_attention(
            (batch, sampler.choose([1, 7, 40]), sampler.choose([1, 3]), channels),
            [(height, width), sampler.choose_pair([1, 4])],
            sampler.choose([1, 4, [2, 5]]),
            rng=sampler.rng,
            **sampler.choose_options(method=["bilinear", "discrete"], margin=[0, 3]),
        )
    divisors = [i for i in range(1, 7) if channels % i == 0]
    groups, offset_groups = sampler.choose_pair(divisors)
    return make_convolution(
        shape,
        (*sampler.choose_pair([1, 2, 3]), channels // groups, groups * sampler.choose([1, 3])),
        offset_groups,
        rng=sampler.rng,
        **sampler.choose_options(
            modulated=[False, True],
            max_offset=[1, 4, 40],
            strides=[1, (2, 3)],
            padding=["same", (2, 3)],
            dilation_rate=[1, 2],
        ),
    )
