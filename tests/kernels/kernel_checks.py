"""Checks one library of kernels against the references. launcher.py runs this file with pytest."""

import itertools

import numpy as np
import pytest

from tests import table
from tests.families.deformable import make_attention, make_convolution, to_op_problem
from tests.families.sampling import SAMPLING_OPTIONS
from tests.kernels.runner import Runner
from tests.problems import (
    RAMP,
    Input,
    Problem,
    make_feature_pair,
    make_features,
    make_flow,
    make_indices,
)
from tests.tolerances import assert_close, assert_rounded_once, round_to_type

PROBLEMS = list(map(to_op_problem, table.PROBLEMS))
SWEEP_PROBLEMS = list(map(to_op_problem, table.SWEEP_PROBLEMS))
MULTITHREADED_PROBLEMS = list(map(to_op_problem, table.MULTITHREADED_PROBLEMS))
TENSOR_CORE_PROBLEMS = table.TENSOR_CORE_PROBLEMS

# Each takes a different path through the kernels.
CONFIGURATIONS = [
    {"dtype": "float32"},
    {"dtype": "float16"},
    {"dtype": "bfloat16", "deterministic": True, "emulated_architecture": 86},
    {
        "dtype": "float32",
        "channels_first": True,
        "deterministic": True,
        "emulated_architecture": 75,
    },
    {"dtype": "float16", "channels_first": True},
    {"dtype": "bfloat16", "misalign": True},
    {"dtype": "float32", "padded": True},
    {"dtype": "bfloat16", "emulated_architecture": 75},
]


def check_configurations(library, problem, configurations):
    shape = problem.compute_reference().shape
    upstream = make_features(*shape, rng=np.random.default_rng(1)).value
    problem.check_float64(Runner(library, problem).run_training(upstream), upstream)
    for i, configuration in enumerate(configurations):
        schedule = {"alternate_schedule": i % 2 == 0}
        rounded = problem.round_features(configuration["dtype"])
        rounded_upstream = round_to_type(upstream, configuration["dtype"])
        exact = Runner(library, rounded, **schedule).run_training(rounded_upstream)
        results = Runner(library, rounded, **configuration, **schedule).run_training(
            rounded_upstream
        )
        for actual, expected in zip(results, exact, strict=True):
            assert_close(actual, expected, actual.dtype.name)


@pytest.mark.parametrize("problem", PROBLEMS, ids=repr)
def test_configurations(library, problem):
    check_configurations(library, problem, CONFIGURATIONS)


@pytest.mark.parametrize("index", range(len(SWEEP_PROBLEMS)), ids=lambda i: repr(SWEEP_PROBLEMS[i]))
def test_sweep(library, index):
    """Each problem runs in two configurations, in rotation."""
    configurations = [CONFIGURATIONS[index % 2], CONFIGURATIONS[2 + index // 2 % 6]]
    check_configurations(library, SWEEP_PROBLEMS[index], configurations)


@pytest.mark.parametrize("problem", TENSOR_CORE_PROBLEMS, ids=repr)
def test_rounding(library, problem):
    """With full mantissas, which show any rounding of inputs, pyramid levels or weights."""
    rng = np.random.default_rng(1)
    for dtype, architecture in [("float16", 90), ("bfloat16", 86), ("float32", 90)]:
        problem = problem.replace_values(
            round_to_type(rng.normal(size=x.value.shape), dtype)
            if x.role == "features"
            else x.value
            for x in problem.inputs
        )
        reference = Runner(library, problem)
        upstream = round_to_type(rng.normal(size=reference.run_forward().shape), dtype)
        fields = {"emulated_architecture": architecture, "alternate_schedule": architecture == 90}
        results = Runner(library, problem, dtype, **fields).run_training(upstream)
        for actual, expected in zip(results, reference.run_training(upstream), strict=True):
            assert_rounded_once(actual, expected, actual.dtype.name)


def assert_all_equal(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b)


def set_first_element(problem, input_index, value):
    problem = problem.replace_values(x.value.copy() for x in problem.inputs)
    problem.inputs[input_index].value.flat[0] = value
    return problem


def make_roi_problems(image, corners, box_indices, size=2):
    inputs = [
        Input(image, "features"),
        Input(np.array(corners), "positions"),
        make_indices(*box_indices),
    ]
    return [
        Problem("prroi_pool", inputs, output_size=size),
        Problem("roi_align", inputs, output_size=size),
        Problem("roi_align", inputs, output_size=size, sampling_ratio=2, aligned=False),
        Problem("crop_and_resize", inputs, crop_size=size),
    ]


def make_warp_problems(image, flow):
    inputs = [Input(image, "features"), Input(flow, "flow")]
    return [Problem("warp", inputs, **options) for options in SAMPLING_OPTIONS]


def make_sampling_problems(image, field):
    warps = make_warp_problems(image, field)
    image, field = warps[0].inputs
    return warps + [
        Problem("correlation_lookup", [image, image, field], radius=1, levels=2, stereo=stereo)
        for stereo in (False, True)
    ]


def test_results_do_not_depend_on_the_schedule(library):
    rng = np.random.default_rng(0)
    cases = [(x, "float32") for x in PROBLEMS + (MULTITHREADED_PROBLEMS if library.is_cpu else [])]
    for problem, dtype in [*cases, (TENSOR_CORE_PROBLEMS[0], "float16"), (PROBLEMS[-1], "float16")]:
        upstream = rng.normal(size=Runner(library, problem).run_forward().shape)
        runs = []
        for alternate in (False, True):
            fields = {"deterministic": True, "alternate_schedule": alternate}
            runs.append([])
            for channels_first in (False, True):
                runner = Runner(library, problem, dtype, channels_first=channels_first, **fields)
                runs[-1] += runner.run_training(upstream)
        assert_all_equal(*runs)


def test_invalid_box_gives_nan_and_no_gradient(library):
    valid_box = [0.1, 0.2, 0.7, 0.9]
    upstream = np.reshape([1, np.nan, 1], (3, 1, 1, 1))
    for box, index in [
        ([0, np.nan, 1, 1], 0),
        ([0, 0, np.inf, 1], 0),
        (valid_box, 1),
        (valid_box, -(2**31)),
    ]:
        if index and library.is_cpu:  # It raises an error.
            continue
        invalid_problems = make_roi_problems(RAMP, [valid_box, box, valid_box], [0, index, 0])
        for problem, valid_problem in zip(
            invalid_problems, make_roi_problems(RAMP, [valid_box] * 2, [0, 0]), strict=True
        ):
            output, feature_gradient, box_gradient = Runner(
                library, valid_problem, "float32"
            ).run_training()
            assert_all_equal(
                Runner(library, problem, "float32").run_training(upstream),
                [
                    np.insert(output, 1, np.nan, 0),
                    feature_gradient,
                    np.insert(box_gradient, 1, 0, 0),
                ],
            )


def test_non_finite_point_gives_nan_and_no_gradient(library):
    image, field = make_features(1, 5, 6, 3).value, make_flow(1, 5, 6).value
    is_non_finite = np.zeros((1, 5, 6, 1), bool)
    is_non_finite[0, 2, 3] = True
    for value, deterministic in [([np.nan, 0], False), ([1, -np.inf], True)]:
        non_finite_problems = make_sampling_problems(image, np.where(is_non_finite, value, field))
        for problem, finite_problem in zip(
            non_finite_problems, make_sampling_problems(image, field), strict=True
        ):
            expected = Runner(library, finite_problem).run_training(~is_non_finite)
            expected[0][0, 2, 3] = np.nan
            runner = Runner(library, problem, deterministic=deterministic)
            for a, b in zip(
                runner.run_training(np.where(is_non_finite, np.nan, 1)), expected, strict=True
            ):
                assert_close(a, b)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("point_count", [115, 500])
def test_a_point_does_not_depend_on_the_others(library, channels, point_count):
    """Blocks of interior points take faster paths on the CPU, unless one of them is special."""
    rng = np.random.default_rng(0)
    image, points = rng.normal(size=(1, 15, 15, channels)), rng.uniform(2, 12, (point_count, 2))
    image[0, 4, 4] = np.nan
    points[[20, 37, 50, 70, 90]] = [np.nan, 3], [3.25, 2**32 + 3.5], [3, 4], [4.25, 3], [3.5, 2.5]
    for options, dtype in itertools.product(SAMPLING_OPTIONS[::3], ["float32", "float64"]):
        results = []
        for batch in (1, len(points)):
            inputs = [
                Input(image.repeat(batch, 0), "features"),
                Input(points.reshape(batch, -1, 2), "positions"),
            ]
            runner = Runner(library, Problem("resample", inputs, **options), dtype)
            output, _, gradient = runner.run_training()
            results.append(np.concatenate([output, gradient], 2).ravel())
        assert 0 < np.isnan(results[1]).mean() < 0.5
        np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("normalize", [False, True])
def test_splat_ignores_a_pixel_whose_flow_is_extreme(library, normalize):
    weights = np.linspace(1, 2, 30).reshape(1, 5, 6, 1)
    inputs = [make_features(1, 5, 6, 4), make_flow(1, 5, 6), Input(weights, "flow")]
    problem = Problem("splat", inputs, normalize=normalize)
    expected = Runner(library, set_first_element(problem, 1, 100)).run_training()
    problem = set_first_element(problem, 0, np.nan)
    for value, deterministic in [(np.nan, False), (-np.inf, True), (3e38, False), (3e38, True)]:
        problem = set_first_element(problem, 1, value)
        results = Runner(library, problem, deterministic=deterministic).run_training()
        for a, b in zip(results, expected, strict=True):
            assert_close(a, b)


def test_splat_moves_nan_only_where_it_has_weight(library):
    """Pixel 1 is NaN, pixel 2 is NaN with weight 0, and pixel 4 has a weight of NaN."""
    image, weights, expected = np.reshape(
        [[1, np.nan, np.nan, 4, 5], [1, 1, 0, 1, np.nan], [1, np.nan, 0, 4, np.nan]],
        (3, 1, 1, 5, 1),
    )
    inputs = [
        Input(image, "features"),
        Input(np.zeros((1, 1, 5, 2)), "flow"),
        Input(weights, "flow"),
    ]
    for normalize, deterministic in itertools.product([False, True], repeat=2):
        problem = Problem("splat", inputs, normalize=normalize)
        runner = Runner(library, problem, "float32", deterministic=deterministic)
        assert_all_equal([runner.run_forward()], [expected])


def test_huge_positions_give_finite_results(library):
    corners = [(-3e38, -3e38, 3e38, 3e38), (0, 0, 1e9, 1e9), (3e38, 1, -3e38, 1e13)]
    field = np.resize([3e9, -3e38, 1, 3e38, 2**31, -(2**31), 2], (1, 5, 5, 2))
    for problem in make_roi_problems(RAMP, corners, [0] * 3, 3) + make_sampling_problems(
        RAMP, field
    ):
        for deterministic in (False, True):
            results = Runner(
                library, problem, "float32", deterministic=deterministic
            ).run_training()
            assert all(np.isfinite(x).all() for x in results), problem


def test_identity_sampling_preserves_bits(library):
    for channels in (3, 8):
        image = make_features(1, 14, 14, channels).value
        image.flat[[5, 50, 99, 200]] = np.nan, np.inf, -0.0, 1e-40
        identity_crop = make_roi_problems(image, [[0, 0, 1, 1]], [0], 14)[-1]
        for problem in [
            identity_crop,
            *make_warp_problems(image, np.zeros((1, 14, 14, 2))),
        ]:
            for dtype in ("float16", "float32", "float64"):
                output = Runner(library, problem, dtype).run_forward()
                assert output.tobytes() == image.astype(dtype).tobytes(), problem


def test_nan_pixel_affects_only_outputs_with_nonzero_weight(library):
    impulse = np.zeros((1, 8, 8, 4))
    impulse[0, 3, 3] = 1
    field = np.resize([0, 0.5, 0, 0, -0.5, 0, 0], (1, 8, 8, 2))

    def make_problems(image):
        lookup = [Input(np.ones_like(impulse), "features"), Input(image, "features")]
        lookup = Problem("correlation_lookup", [*lookup, Input(field + 3, "flow")], levels=2)
        corners = [[0, 0, 8, 8], [0, 0, 1, 1]]
        return [
            *make_roi_problems(image, corners, [0, 0], 8),
            *make_warp_problems(image, field),
            lookup,
        ]

    for nan_problem, impulse_problem in zip(
        make_problems(np.where(impulse, np.nan, 0)), make_problems(impulse), strict=True
    ):
        for dtype in ("float64", "bfloat16"):
            is_nan = np.isnan(Runner(library, nan_problem, dtype).run_forward())
            assert_all_equal([is_nan], [Runner(library, impulse_problem).run_forward() != 0])
            assert is_nan.any()
    for problem in make_warp_problems(np.where(impulse, np.nan, 1), field + 0.25):
        runner = Runner(library, problem)
        assert np.isfinite(runner.run_training(np.isfinite(runner.run_forward()))[-1]).all()


def test_uint8_images_match_float32(library):
    image = np.random.default_rng(0).integers(0, 256, (1, 9, 7, 3))
    regions = make_roi_problems(image, [[0.1, 0.2, 0.9, 0.8], [1, 2, 6, 7]], [0, 0], (3, 5))
    for problem in regions + make_warp_problems(image, make_flow(1, 9, 7).value):
        for channels_first in (False, True):
            output, _, position_gradient = Runner(
                library, problem, "float32", channels_first=channels_first
            ).run_training()
            assert_all_equal(
                Runner(library, problem, "uint8", channels_first=channels_first).run_training(),
                [output, position_gradient],
            )


def test_no_boxes_give_zero_gradients(library):
    for problem in make_roi_problems(RAMP, np.zeros((0, 4)), []):
        assert_all_equal(
            Runner(library, problem).run_training(), [np.zeros((0, 2, 2, 1)), 0, np.zeros((0, 4))]
        )


def test_infinite_pixel_affects_only_its_neighbourhood(library):
    a, b = make_feature_pair(1, 16, 32, 8)
    a.value[0, 0, 9, 1] = a.value[0, 8, 20, 2] = b.value[0, 7, 12, 3] = np.inf
    problem = Problem("correlation", [a, b], max_displacement=2, padding=1)
    problem = problem.round_features("bfloat16")
    exact = Runner(library, problem).run_training()
    # The first pixel of `a` has no output, and the others pair with 5 x 5 pixels each.
    assert [np.isinf(x).sum() for x in exact] == [50, 25, 25]
    for dtype in ("float32", "bfloat16"):
        for actual, expected in zip(
            Runner(library, problem, dtype).run_training(), exact, strict=True
        ):
            np.testing.assert_array_equal(np.isinf(actual), np.isinf(expected))
            assert_close(*(np.where(np.isinf(x), 0, x) for x in (actual, expected)), dtype)


def make_deformable_problems(channels):
    """In each, sample 0 has a nonzero weight on a pixel."""
    options = {"rng": np.random.default_rng(0)}
    attention = (1, 6, 2, channels), [(4, 5), (2, 3)], 2
    convolution = make_convolution((1, 5, 6, channels), (2, 2, channels, 1), **options)
    convolution.inputs[1].value.flat[:2] = 0.5
    return [
        make_attention(*attention, margin=0, **options),
        make_attention(*attention, method="discrete", **options),
        to_op_problem(convolution),
    ]


@pytest.mark.parametrize("channels", [3, 16])
def test_non_finite_deformable_sample_gives_nan_and_no_gradient(library, channels):
    for problem in make_deformable_problems(channels):
        expected = Runner(library, set_first_element(problem, 2, 0)).run_training()
        expected[3].flat[0] = 0  # The gradient of the weights.
        if problem.operator == "deform_conv2d":
            problem = set_first_element(problem, 1, np.nan)
            problem.options["marks_non_finite"] = False
            assert_close(Runner(library, problem).run_forward(), expected[0])
            del problem.options["marks_non_finite"]
        expected[0].flat[:channels] = np.nan
        for value, deterministic in [(np.nan, False), (-np.inf, True)]:
            problem = set_first_element(problem, 1, value)
            results = Runner(library, problem, deterministic=deterministic).run_training()
            for a, b in zip(results, expected, strict=True):
                assert_close(a, b)


def test_huge_deformable_positions_give_finite_results(library):
    for problem in make_deformable_problems(4):
        problem.inputs[1].value.flat = [3e9, -3e38, 0.5, 3e38, 2**31, -(2**31), 0.25]
        for deterministic in (False, True):
            runner = Runner(library, problem, "float32", deterministic=deterministic)
            output, *gradients = runner.run_training()
            assert_close(output, problem.compute_reference(), "float32")
            assert all(np.isfinite(x).all() for x in gradients), problem


@pytest.mark.parametrize("channels", [3, 16])
def test_nan_pixel_affects_only_deformable_outputs_with_nonzero_weight(library, channels):
    for problem in make_deformable_problems(channels):
        image, positions, *others = (x.value for x in problem.inputs)
        positions[...] = np.round(positions * 8) / 8  # Some are on a row or column of pixels.
        others[0].flat[::3] = 0
        impulse = np.zeros_like(image)
        impulse.flat[1 :: 5 * channels] = 1
        expected = problem.compute_reference(impulse, positions, *map(abs, others)) != 0
        problem = problem.replace_values([np.where(impulse, np.nan, image), positions, *others])
        for dtype in ("float64", "bfloat16"):
            assert_all_equal([np.isnan(Runner(library, problem, dtype).run_forward())], [expected])
        assert expected.any()


def test_attention_without_points_gives_zeros(library):
    problem = make_attention((1, 2, 2, 3), [(2, 2)], 0)
    output, value_gradient, *_ = Runner(library, problem).run_training()
    assert_all_equal([output, value_gradient], [np.zeros((1, 2, 6)), np.zeros((1, 4, 2, 3))])
