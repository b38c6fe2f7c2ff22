"""Portable graphs compute what the kernels do, in each runtime that they are meant for."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.saved_model.loader_impl import parse_saved_model

import tf_vision_ops as tvo
from benchmarks import consumers
from benchmarks.catalog import BY_NAME
from tests.cases import CASE_BY_OPERATOR, CASES, OPERATOR_CASES
from tests.families import correlation, roi
from tests.harness import Case, run_forward_backward
from tests.problems import RAMP, make_boxes, make_features, make_flow, make_indices, make_positions
from tests.table import FAMILY_BY_OPERATOR
from tests.tolerances import assert_close

pytestmark = pytest.mark.cpu_only
# The other runtimes need a conversion in a new process.
for_each_runtime = pytest.mark.parametrize(
    "runtime",
    [
        pytest.param(x, marks=() if x == "TensorFlow" else pytest.mark.slow)
        for x in consumers.RUNTIMES
    ],
)


def export_portable(function, specs, directory, **options):
    """Saves `function`, and returns the directory of its portable copy."""
    module = tf.Module()
    module.serve = tf.function(function, specs, autograph=False, **options)
    tf.saved_model.save(module, directory / "native")
    tvo.make_portable(directory / "native", directory / "portable")
    return directory / "portable"


def load_portable(function, tensors, directory, shape=lambda x: [None] * x.ndim, **options):
    specs = [tf.TensorSpec(shape(x), x.dtype) for x in tensors]
    portable = export_portable(lambda *xs: function(*xs), specs, directory, **options)
    assert not [op for op in get_op_types(portable) if op.startswith("VisionOps")]
    return tf.saved_model.load(portable).serve


def get_op_types(directory):
    (meta_graph,) = parse_saved_model(directory).meta_graphs
    graph = meta_graph.graph_def
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    listed = {op.name for op in meta_graph.meta_info_def.stripped_op_list.op}
    assert listed == {node.op for node in nodes}
    return [node.op for node in nodes]


def make_dynamic_specs(arrays):
    """Only a last axis that is not also the first is known."""
    return [
        tf.TensorSpec([None] * (x.ndim - 1) + [x.shape[-1] if x.ndim > 1 else None], x.dtype, name)
        for name, x in arrays.items()
    ]


@tf.function(autograph=False)
def compute_box_step(features, box):
    return tf.reshape(tvo.prroi_pool(features, box, 2), [1, 4])


def compute_box_gradient(features, box):
    """The gradient along which DiMP refines a box."""
    return run_forward_backward(lambda *xs: tf.sin(compute_box_step(*xs)), [features, box])[2]


def refine_box(step, features, box):
    """An op in a function in a loop."""
    return tf.while_loop(
        lambda i, _: i < 2,
        lambda i, box: (i + 1, box + 0.1 * tf.ensure_shape(step(features, box), box.shape)),
        (0, box),
    )[1]


def transform_volume(volume, theta):
    grid = tvo.affine_grid(theta, tf.shape(volume)[1:4])
    return tvo.grid_sample(volume, grid, method="nearest", padding="reflection")


TRACKING_INPUTS = [RAMP / 8, np.float32([[0.3, 1.2, 3.1, 2.9]])]
_rng = np.random.default_rng(3)
_UINT8_IMAGE = _rng.integers(0, 256, (2, 9, 12, 3), np.uint8)
_PREFIXED_BOXES = make_positions(np.insert(make_boxes(3, rng=_rng).value, 0, [1, 0, 1], 1))
VOLUME_INPUTS = [
    np.float32(np.random.default_rng(4).normal(size=x)) for x in ((2, 3, 4, 5, 2), (2, 3, 4))
]

# Together these cover every code path of the stock forms, including those for large inputs.
_EXTRA_CASES = [
    Case(
        "correlation",
        [make_features(1, 19, 37, 4, rng=_rng), make_features(1, 19, 37, 4, rng=_rng)],
        max_displacement=(4, 7),
        stride2=(2, 3),
        groups=2,
    ),
    Case(
        "stereo_correlation",
        [make_features(1, 2, 9, 3, rng=_rng), make_features(1, 2, 9, 3, rng=_rng)],
        num_disparities=3,
        kernel_size=3,
        is_multiply=False,
    ),
    Case(
        "prroi_pool",
        [make_features(2, 50, 37, 2, rng=_rng), make_boxes(2, 9, size=45, rng=_rng)],
        output_size=3,
    ),
    Case(
        "roi_align",
        [make_features(2, 9, 12, 8, rng=_rng), _PREFIXED_BOXES],
        output_size=2,
        sampling_ratio=3,
        position_sensitive=True,
    ),
    Case(
        "warp",
        [make_features(1, 7, 9, 2, rng=_rng), make_flow(1, 7, 9, rng=_rng)],
        method="nearest",
        padding="border",
    ),
    *(case for case in CASES if case.options.get("method") == "bicubic"),
    *(case for case in CASES if case.operator == "splat" and case.options.get("normalize")),
    Case(
        "correlation_lookup",
        [
            make_features(1, 2, 3, 4, rng=_rng),
            make_features(1, 9, 8, 4, rng=_rng),
            make_flow(1, 2, 3, max_offset=9, rng=_rng),
        ],
        radius=1,
        levels=2,
    ),
]
EXPORTED_CASES = list({case.operator: case for case in OPERATOR_CASES + _EXTRA_CASES}.values())


def make_input_variants(case):
    """The case's arrays; with twice the batch and the boxes, and a NaN pixel; and with no boxes."""
    arrays = [x.numpy() for x in case.make_tensors()]
    doubled, no_boxes = (
        case.map_batched(lambda x: np.concatenate([x, x[::-1]]), arrays),
        list(arrays),
    )
    if FAMILY_BY_OPERATOR[case.operator] is not correlation:
        image = doubled[1 if case.operator == "correlation_lookup" else 0]
        image[0, image.shape[1] // 2, image.shape[2] // 2] = np.nan
    if FAMILY_BY_OPERATOR[case.operator] is roi:
        for i, x in enumerate(case.inputs):
            if x.role != "features":
                no_boxes[i] = arrays[i][:, :0] if x.value.ndim == 3 else arrays[i][:0]
    return arrays, doubled, no_boxes


@pytest.fixture(scope="session")
def combined_model(tmp_path_factory):
    """One model of every operator, with calls of it and their results."""
    parts = [(case, make_input_variants(case)) for case in EXPORTED_CASES]
    uint8_inputs = [
        _UINT8_IMAGE,
        np.float32([[0, 0, 1, 1], [0.2, np.nan, 0.5, 0.5]]),
        np.int64([1, 0]),
    ]
    parts.append((lambda *xs: tvo.crop_and_resize(*xs, 14) / 255, [uint8_inputs] * 3))
    parts.append((functools.partial(refine_box, compute_box_step), [TRACKING_INPUTS] * 3))
    depth = np.float32([1, np.nan, 3, 5]).reshape(1, 1, 4, 1)
    parts.append((tvo.splat, [[depth, np.zeros((1, 1, 4, 2), np.float32)]] * 3))
    parts.append((transform_volume, [VOLUME_INPUTS] * 3))
    parts.append((tvo.warp, [[depth, np.zeros((1, 1, 4, 2), np.float32)]] * 3))

    calls = [
        {f"x{i}_{j}": x for i, (_, sets) in enumerate(parts) for j, x in enumerate(sets[call])}
        for call in range(3)
    ]

    def model(*tensors):
        remaining = iter(tensors)
        return {
            f"y{i}": function(*(next(remaining) for _ in sets[0]))
            for i, (function, sets) in enumerate(parts)
        }

    results = [model(*map(tf.constant, call.values())) for call in calls]
    return (
        export_portable(model, make_dynamic_specs(calls[0]), tmp_path_factory.mktemp("combined")),
        calls,
        results,
    )


@for_each_runtime
@pytest.mark.xdist_group("combined_model")
def test_consumers_match_the_kernels(runtime, combined_model):
    directory, calls, results = combined_model
    consumers.convert(runtime, [directory])
    for actual, expected in zip(
        consumers.run(runtime, directory, calls).outputs, results, strict=True
    ):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_close(actual[name], expected[name], "float32")


@for_each_runtime
@pytest.mark.slow
def test_detector_workload_uses_under_2_gb(runtime, tmp_path):
    """Some of its 512 boxes are as large as the map."""
    arrays = BY_NAME["roi_align_adaptive"].make_inputs(1)
    assert (arrays["features"].shape[1:], len(arrays["boxes"])) == ((100, 152, 256), 512)
    arrays["boxes"][:3] = [0, 0, 152, 100]

    def pool(features, boxes, box_indices):
        return {"pooled": tvo.roi_align(features, boxes, 7, box_indices=box_indices)}

    directory = export_portable(pool, make_dynamic_specs(arrays), tmp_path)
    consumers.convert(runtime, [directory])
    report = consumers.run(runtime, directory, [arrays])
    assert_close(report.outputs[0]["pooled"], pool(**arrays)["pooled"], "float32")
    assert report.peak_bytes < 2e9


def test_graph_size_is_independent_of_the_box_count(tmp_path):
    def measure_graph(count):
        def pool(features, boxes):
            crops = tvo.crop_and_resize(features, boxes, tf.zeros_like(boxes[:, 0], tf.int32), 7)
            return tvo.roi_align(features, boxes, 7), crops

        specs = [tf.TensorSpec([1, 32, 32, 4]), tf.TensorSpec([count, 4])]
        directory = export_portable(pool, specs, tmp_path / str(count))
        return len(get_op_types(directory)), (directory / "saved_model.pb").stat().st_size

    (nodes, size), (more_nodes, larger_size) = measure_graph(1000), measure_graph(100_000)
    assert more_nodes == nodes
    assert larger_size < 1.02 * size


@pytest.mark.parametrize(
    "operator", ["stereo_correlation", "multilevel_roi_align", "crop", "resample"]
)
def test_first_derivatives_at_unknown_rank(operator, tmp_path):
    case = CASE_BY_OPERATOR[operator]
    tensors, upstream = case.make_tensors("float64"), case.make_upstream()
    portable = load_portable(case, tensors, tmp_path, lambda x: None)
    results = (run_forward_backward(function, tensors, upstream) for function in (portable, case))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)


def test_gradient_ops_in_a_compiled_loop(tmp_path):
    tensors, function = (
        list(map(tf.constant, TRACKING_INPUTS)),
        functools.partial(refine_box, compute_box_gradient),
    )
    portable = load_portable(function, tensors, tmp_path, lambda x: x.shape, jit_compile=True)
    assert_close(portable(*tensors), function(*tensors), "float32")


def test_half_types_channels_first_xla_and_an_empty_batch(tmp_path):
    groups = [case.make_tensors("bfloat16") for case in OPERATOR_CASES]

    def model(*tensors):
        parts = zip(OPERATOR_CASES, tf.nest.pack_sequence_as(groups, tensors), strict=True)
        return [case.get_layout_functions()[-1](*xs) for case, xs in parts]

    tensors = tf.nest.flatten(groups)
    portable = load_portable(model, tensors, tmp_path, lambda x: [None, *x.shape[1:]])
    pairs = zip(OPERATOR_CASES, groups, strict=True)
    empty_groups = [case.map_batched(lambda x: x[:0], xs) for case, xs in pairs]
    for function, xs in (
        (tf.function(portable, jit_compile=True), tensors),
        (portable, tf.nest.flatten(empty_groups)),
    ):
        for actual, expected in zip(function(*xs), model(*xs), strict=True):
            assert actual.dtype == tf.bfloat16
            assert_close(actual, expected, "bfloat16", factor=2)


def test_boxes_at_discontinuities(tmp_path, rng):
    """These coordinates put samples on borders and ties, and bins where the sample count steps."""
    image = np.float32(rng.uniform(1, 2, (1, 8, 11, 1)))
    integer_boxes = np.float32(rng.integers(-9, 25, (400, 4)))
    extreme = [[np.nan, 0, 1, 1], [0, 0, np.inf, 1], [-3e38, -3e38, 3e38, 3e38], [0, 0, 1e9, 1e9]]
    tiny = [[2.3, 2.3, 2.3001, 2.3001], [1.99999, 1.99999, 2.00001, 2.00001]]
    corners = np.concatenate([integer_boxes, extreme, tiny], dtype=np.float32)

    def model(image, corners):
        first = tf.zeros_like(corners[:, 0], tf.int32)
        return [
            tvo.prroi_pool(image, corners, 7),
            tvo.roi_align(image, corners, 7, aligned=False),
            tvo.roi_align(image, corners[: len(integer_boxes)], (3, 7), sampling_ratio=1),
            tvo.crop_and_resize(image, corners / 10, first, (14, 13), extrapolation_value=-1),
            tvo.crop_and_resize(image, corners / 20, first, (5, 11), "nearest"),
        ]

    results = load_portable(model, [image, corners], tmp_path)(image, corners)
    native = tf.function(model, autograph=False)(image, corners)
    for actual, expected in zip(results, native, strict=True):
        assert_close(actual, expected, "float32")


def test_invalid_box_index_gives_nan(tmp_path):
    def model(features, prefixed_boxes):
        corners, index = (
            prefixed_boxes[:, 1:],
            tf.cast(tf.math.ceil(prefixed_boxes[:, 0]) * 2, tf.int64),
        )
        pool = functools.partial(tvo.roi_align, features, output_size=1)
        crops = tvo.crop_and_resize(features, corners / 4, index, 1)
        return pool(prefixed_boxes), pool(corners, box_indices=index), crops, pool(corners)

    inputs = np.tile(RAMP, (2, 1, 1, 1)), np.float32([[i, 1, 1, 3, 3] for i in (0, -1, 2, 0.5)])
    *results, without_indices = load_portable(model, inputs, tmp_path)(*inputs)
    for result in results:
        assert np.isnan(result).ravel().tolist() == [False, True, True, True]
    assert np.isnan(without_indices).all()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            Case("fast_xcor", [make_features(1, 4, 6, 2), make_features(1, 6, 4, 2)], delta=2),
            "the_same_shape",
        ),
        (
            Case("warp", [make_features(1, 4, 6, 2), make_features(1, 6, 4, 2)]),
            "flow_must_have_the_size",
        ),
        (
            Case(
                "crop_and_resize",
                [make_features(1, 4, 6, 2), make_boxes(3, rng=_rng), make_indices(0)],
                crop_size=2,
            ),
            "box_indices_must_match",
        ),
        (
            Case(
                "roi_align", [make_features(2, 4, 6, 2), make_boxes(1, 3, rng=_rng)], output_size=2
            ),
            "boxes_must_have_the_batch",
        ),
        (
            Case("prroi_pool", [make_features(1, 4, 6, 2), make_features(3, 6)], output_size=2),
            "boxes_must_be_K_4",
        ),
        (
            Case("correlation", [make_features(1, 4, 6, 2)] * 2, max_displacement=2, padding=0),
            "must_fit_one_output",
        ),
        (
            Case("resample", [make_features(1, 4, 6, 2), make_features(2, 4, 1)]),
            "coords_must_have_the_batch",
        ),
        (
            Case("correlation_lookup", [make_features(1, 1, 6, 2)] * 3, radius=1, levels=2),
            "levels_must_leave_pixels",
        ),
        (
            Case(
                "deformable_attention",
                CASE_BY_OPERATOR["deformable_attention"].inputs,
                spatial_shapes=[(5, 7), (2, 2)],
            ),
            "spatial_shapes_must_match",
        ),
        (Case("deform_conv2d", CASE_BY_OPERATOR["deform_conv2d"].inputs), "must_match_image"),
        (Case("crop", [make_features(1, 4, 6, 2)], shape=(3, 3), offsets=2), "the_window_must_fit"),
        (
            Case("crop", [make_features(1, 4, 6, 2)], shape=(1, 3, 3, 1), offsets=0),
            "the_window_must_fit",
        ),
        (
            Case(
                "multilevel_roi_align",
                [[make_features(1, 2, 3, 2), make_features(1, 4, 6, 2)], make_boxes(3, rng=_rng)],
                output_size=2,
                spatial_scales=(1, 0.5),
                sampling_ratio=1,
            ),
            "finest_first",
        ),
    ],
    ids=repr,
)
def test_inconsistent_sizes_are_an_error(case, message, tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        load_portable(case, case.make_tensors(), tmp_path)(*case.make_tensors())


@pytest.mark.parametrize("position_sensitive", [False, True])
def test_integer_boxes_give_an_adjacent_nan_pixel_no_weight(position_sensitive, tmp_path, rng):
    """Rounding must not move a sample off its pixel. Image 1 is finite."""
    image = np.float32(rng.uniform(1, 2, (2, 12, 12, 9)))
    image[0, 5, 6], image[0, 9, 2] = np.nan, np.inf
    corners = np.sort(np.float32(rng.integers(0, 13, (2, 150, 2, 2))), 2).reshape(2, 150, 4)
    options = {"output_size": 3, "position_sensitive": position_sensitive}

    def model(image, corners):
        pools = tvo.prroi_pool, tvo.roi_align, functools.partial(tvo.roi_align, sampling_ratio=2)
        return [pool(image, corners, **options) for pool in pools]

    results = load_portable(model, [image, corners], tmp_path, lambda x: x.shape)(image, corners)
    for actual, expected in zip(results, model(image, corners), strict=True):
        assert 0 < np.isnan(actual[0]).mean() < 0.5
        assert_close(actual, np.where(np.isfinite(expected), expected, np.nan), "float32")


@pytest.mark.parametrize("shape", [lambda x: x.shape, lambda x: [None] * x.ndim])
def test_xla_with_a_box_count_that_depends_on_data(shape, tmp_path, rng):
    """Maps of known size take matrix products, and others loops."""

    def pool(features, corners):
        return tvo.roi_align(features, tf.boolean_mask(corners, corners[:, 0] > 2), 2)

    tensors = Case(
        "roi_align", [make_features(1, 9, 20, 2), make_boxes(11, rng=rng)]
    ).make_tensors()
    expected = pool(*tensors)
    assert 0 < len(expected) < 11
    assert_close(
        load_portable(pool, tensors, tmp_path, shape, jit_compile=True)(*tensors),
        expected,
        "float32",
    )


@pytest.mark.slow
def test_quantized_litert_models(tmp_path, rng):
    """On ramps from 0 to 1 of a size at which 8 bits cannot hold a position."""
    height, width = 150, 400
    y, x = np.mgrid[:height, :width] / [[[height]], [[width]]]
    low = rng.uniform(0, [300, 90], (1, 20, 2))
    arrays = {
        "image": np.stack([x, y, 1 - x, (x + y) / 2], -1)[None],
        "flow": rng.uniform(-3, 3, (1, height, width, 2)),
        "corners": np.concatenate([low, low + rng.uniform(2, 55, low.shape)], -1),
        "anchors": [[[10, 20, 10 + side, 20 + side] for side in (48, 49.8, 50, 50.2, 120)]],
        "offsets": rng.uniform(-3, 3, (1, height // 2, width // 2, 8)),
        "locations": rng.uniform(0.05, 0.95, (1, 20, 2, 1, 4, 2)),
        "weights": rng.dirichlet(np.ones(4), (1, 20, 2, 1)),
        "unit_boxes": [[0, 0, 1, 1], [0.1, 0.3, 0.4, 1]],
    }
    arrays = {name: np.float32(value) for name, value in arrays.items()}

    def model(image, flow, corners, anchors, offsets, locations, weights, unit_boxes):
        value, kernel = tf.reshape(image, [1, -1, 2, 2]), tf.fill([2, 2, 2, 4], 1 / 8)
        pyramid = [image, 1 - image[:, ::2, ::2]]
        return {
            "correlation": tvo.correlation(image, image, max_displacement=2),
            "fast_xcor": tvo.fast_xcor(image, image, 1),
            "stereo": tvo.stereo_correlation(image, image, 3, is_multiply=False),
            "prroi_pool": tvo.prroi_pool(image, corners, 7),
            "roi_align": tvo.roi_align(image, corners, 7),
            "position_sensitive": tvo.roi_align(image, corners, 2, position_sensitive=True),
            "multilevel": tvo.multilevel_roi_align(
                pyramid, anchors, 7, spatial_scales=(1, 0.5), canonical_size=400, sampling_ratio=2
            ),
            "crop_and_resize": tvo.crop_and_resize(image, unit_boxes, [0, 0], (14, 160)),
            "crop": tvo.crop(image, shape=(8, 8), offsets="center"),
            "resample": tvo.resample(image, corners[..., :2], method="nearest"),
            "warp": tvo.warp(image, flow, padding="border"),
            "bicubic": tvo.resample(
                image, corners[..., :2] - 50, method="bicubic", padding="reflection"
            ),
            "grid_sample": tvo.grid_sample(image, flow / 2, padding="reflection"),
            "attention": tvo.deformable_attention(
                value, locations, weights, spatial_shapes=[(height, width)]
            ),
            "deform_conv2d": tvo.deform_conv2d(image, offsets, kernel, strides=2),
            "splat": tvo.splat(image, flow) / 4,
            "lookup": tvo.correlation_lookup(image, image, flow + 40, radius=1, levels=2) / 2,
        }

    specs = [tf.TensorSpec(value.shape, name=name) for name, value in arrays.items()]
    directory = export_portable(model, specs, tmp_path)
    expected = model(*map(tf.constant, arrays.values()))
    for dtype, tolerance in (("float16", 0.002), ("int8", 0.05)):
        # The nodes take over 250 kB, so an int32 constant for each pixel would exceed the bound.
        assert consumers.quantize(directory, dtype, [arrays]) < 4 * height * width + 250_000
        (actual,) = consumers.run("LiteRT", directory, [arrays]).outputs
        errors = {name: float(np.abs(actual[name] - expected[name]).max()) for name in expected}
        assert max(errors.values()) <= tolerance, f"{dtype}: {errors}"


@pytest.mark.parametrize(("loops", "height"), [(True, 8), (False, None)])
def test_loops_can_be_chosen(loops, height, tmp_path):
    specs = [tf.TensorSpec([1, height, 8, 2]), tf.TensorSpec([3, 4])]
    default = export_portable(lambda *xs: tvo.prroi_pool(*xs, 2), specs, tmp_path)
    tvo.make_portable(tmp_path / "native", tmp_path / "chosen", loops=loops)
    has_loops = ["StatelessWhile" in get_op_types(path) for path in (default, tmp_path / "chosen")]
    assert has_loops == [not loops, loops]
