"""The work that is timed. Peers import this in their own environments, so it needs only NumPy."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Inputs = dict[str, Array]

# A lookup case makes this many calls on the same features, and outputs all their results.
RAFT_STEPS = 12
# The operators whose peer is `grid_sample`, with `align_corners`.
SAMPLERS = ("warp", "resample", "grid_sample")


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    name: str
    operator: str
    # Makes the tensor arguments, in `channels_last`, with the batch multiplied by a factor.
    make_inputs: Callable[[int], Inputs]
    options: dict[str, Any]
    # The inputs whose gradients training computes. Without any, only the forward pass is timed.
    trained: tuple[str, ...] = ()
    # The multiply-adds of the forward pass, where they rather than memory are the limit.
    multiply_adds: float = 0
    device: str = "cpu"
    # Of the features.
    dtype: str = "float32"
    rank: int = 4

    @property
    def train_modes(self) -> tuple[bool, ...]:
        """The values of `train` to time."""
        return (False, True) if self.trained else (False,)

    def describe(self) -> str:
        inputs = self.make_inputs(1)
        boxes = f", {len(inputs['boxes'])} boxes" if "boxes" in inputs else ""
        return f"{list(next(iter(inputs.values())).shape)}{boxes}, {self.options}"


def make_noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).random(shape, np.float32) * 2 - 1


def _make_grid(*sides: int) -> Array:
    """The (x, y) or (x, y, z) of each pixel."""
    return np.moveaxis(np.indices(sides)[::-1], 0, -1)


_FIELDS = ("flow", "points", "grid", "offsets", "mask", "locations", "weights")


def is_features(name: str) -> bool:
    """Whether the input of that name has the features' type, unlike positions or indices."""
    return not name.startswith(("box", "coords", *_FIELDS))


def follows_data_format(name: str, rank: int) -> bool:
    return rank >= 4 and name not in ("points", "grid", "kernel", "value", "locations", "weights")


def make_unit_grid(name: str, field: Array) -> Array:
    """A "flow" or "points" as positions from -1 to 1, which `grid_sample` needs."""
    sides = field.shape[1:-1]
    points = field + _make_grid(*sides) * (name == "flow")
    grid: Array = points / np.subtract(sides[::-1], 1) * 2 - 1
    return grid.astype(np.float32)


def needs_unit_grid(case: Case, name: str) -> bool:
    """Whether peers take the input of that name as a result of `make_unit_grid`."""
    return case.operator in SAMPLERS and name in ("flow", "points")


def get_channels_first_axes(name: str, rank: int) -> tuple[int, ...] | None:
    """The permutation that moves an input's channels to axis 1, or None if it has none."""
    if name == "kernel":
        return 3, 2, 0, 1
    return (0, rank - 1, *range(1, rank - 1)) if follows_data_format(name, rank) else None


def make_peer_inputs(case: Case) -> Inputs:
    """For peers that only run forward."""
    return {
        name: np.ascontiguousarray(
            make_unit_grid(name, array)
            if needs_unit_grid(case, name)
            else array.transpose(get_channels_first_axes(name, array.ndim) or range(array.ndim))
        )
        for name, array in case.make_inputs(1).items()
    }


def make_correlation_case(name: str, shape: tuple[int, ...], **options: Any) -> Case:
    operator, names = "correlation", ("a", "b")
    if "num_disparities" in options:
        operator, names = "stereo_correlation", ("left", "right")
    if "delta" in options:
        operator, names = "fast_xcor", ("input", "filter")
    side = 2 * (options.get("max_displacement", 0) // options.get("stride2", 1)) + 1
    side += 2 * options.get("delta", 0)

    def make_inputs(factor: int) -> Inputs:
        return {n: make_noise(factor * shape[0], *shape[1:], seed=i) for i, n in enumerate(names)}

    multiply_adds = float(np.prod(shape)) * options.get("num_disparities", side**2)
    return Case(name, operator, make_inputs, options, names, multiply_adds)


def _make_boxes(count: int, height: int, width: int, sides: tuple[float, float]) -> Array:
    """Corners of boxes that lie inside an image."""
    rng = np.random.default_rng(2)
    size = np.minimum(rng.uniform(*sides, (count, 2)), [width - 1, height - 1])
    low = rng.random((count, 2)) * ([width - 1, height - 1] - size)
    return np.concatenate([low, low + size], 1).astype(np.float32)


def make_regions_case(
    name: str,
    operator: str,
    shape: tuple[int, ...],
    count: int,
    *,
    sides: tuple[float, float] = (4, 28),
    uint8: bool = False,
    **options: Any,
) -> Case:
    def make_inputs(factor: int) -> Inputs:
        batch, height, width, channels = factor * shape[0], *shape[1:]
        features = make_noise(batch, height, width, channels)
        boxes = _make_boxes(factor * count, height, width, sides)
        indices = (np.arange(len(boxes)) * batch // len(boxes)).astype(np.int32)
        if operator != "crop_and_resize":
            return {"features": features, "boxes": boxes, "box_indices": indices}
        boxes = boxes[:, [1, 0, 3, 2]] / np.array([height - 1, width - 1] * 2, np.float32)
        image = (features * 127 + 128).astype(np.uint8) if uint8 else features
        return {"image": image, "boxes": boxes, "box_indices": indices}

    trained = {"prroi_pool": ("features", "boxes"), "crop_and_resize": ("image", "boxes")}
    return Case(
        name, operator, make_inputs, options, () if uint8 else trained.get(operator, ("features",))
    )


def make_pyramid_case(name: str, finest: tuple[int, ...], count: int) -> Case:
    """With `count` boxes on each image."""
    strides = {f"p{level}": 2**level for level in range(2, 6)}
    height, width = (side // 8 * 32 for side in finest[1:3])

    def make_inputs(factor: int) -> Inputs:
        batch = factor * finest[0]
        levels = {
            k: make_noise(batch, height // s, width // s, finest[3]) for k, s in strides.items()
        }
        boxes = _make_boxes(batch * count, height, width, (32, 600))
        return {**levels, "boxes": boxes, "box_indices": np.arange(len(boxes), dtype="i") // count}

    scales = [1 / stride for stride in strides.values()]
    options = {"output_size": 7, "spatial_scales": scales, "sampling_ratio": 2, "aligned": False}
    return Case(name, "multilevel_roi_align", make_inputs, options, tuple(strides))


def make_crop_case(name: str, input_shape: tuple[int, ...], **options: Any) -> Case:
    def make_inputs(factor: int) -> Inputs:
        return {"x": make_noise(factor * input_shape[0], *input_shape[1:])}

    return Case(name, "crop", make_inputs, options, ("x",))


def _make_smooth_flow(batch: int, *sides: int, seed: int = 3) -> Array:
    """Waves of up to 8 pixels, or 4 voxels."""
    rank = len(sides)
    phases = np.random.default_rng(seed).uniform(0, 7, (rank, batch, *[1] * rank, rank))
    waves = [
        np.sin(index[..., None] / period + phase)
        for index, period, phase in zip(
            np.indices(sides, sparse=True), (13, 17, 11), phases, strict=False
        )
    ]
    flow: Array = np.multiply(4 if rank == 2 else 4 / 3, sum(waves))
    return flow.astype(np.float32)


def make_warp_case(
    name: str,
    shape: tuple[int, ...],
    scattered: bool = False,
    operator: str = "warp",
    **options: Any,
) -> Case:
    key = {"resample": "points", "grid_sample": "grid"}.get(operator, "flow")

    def make_inputs(factor: int) -> Inputs:
        size = (factor * shape[0], *shape[1:-1])
        field = (
            make_noise(*size, 2, seed=3) * (min(size[1:]) / 2)
            if scattered
            else _make_smooth_flow(*size)
        )
        if key == "points":
            field += _make_grid(*size[1:])
        if key == "grid":
            field = make_unit_grid("flow", field)
        return {"image": make_noise(*size, shape[-1]), key: field}

    if operator == "grid_sample":
        options["align_corners"] = True
    return Case(name, operator, make_inputs, options, ("image", key), rank=len(shape))


def make_convolution_case(name: str, shape: tuple[int, ...], filters: int) -> Case:
    """A 3x3 kernel, with offsets of up to 2 pixels and a mask."""

    def make_inputs(factor: int) -> Inputs:
        size = (factor * shape[0], *shape[1:3])
        return {
            "image": make_noise(*size, shape[3]),
            "offsets": 2 * make_noise(*size, 18, seed=1),
            "kernel": make_noise(3, 3, shape[3], filters, seed=2),
            "mask": abs(make_noise(*size, 9, seed=3)),
        }

    trained = ("image", "offsets", "kernel", "mask")
    multiply_adds = float(np.prod(shape)) * 9 * filters
    return Case(name, "deform_conv2d", make_inputs, {"padding": "same"}, trained, multiply_adds)


def make_attention_case(
    name: str, batch: int, finest: tuple[int, int], level_count: int, query_count: int = 0
) -> Case:
    """8 heads of 32 channels, with 4 points per level.

    Without `query_count`, each pixel is a query and samples about 3 pixels from itself.
    """
    shapes = [tuple(math.ceil(side / 2**level) for side in finest) for level in range(level_count)]
    sizes = np.array(shapes)[:, None, ::-1]

    def make_inputs(factor: int) -> Inputs:
        centres = np.concatenate([(_make_grid(*x).reshape(-1, 2) + 0.5) / x[::-1] for x in shapes])
        points = (factor * batch, query_count or len(centres), 8, level_count, 4)
        noise = make_noise(*points, 2, seed=1)
        locations = (
            abs(noise)
            if query_count
            else centres[:, None, None, None].astype("f") + noise * (5 / sizes).astype("f")
        )
        return {
            "value": make_noise(points[0], len(centres), 8, 32),
            "locations": locations,
            "weights": abs(make_noise(*points, seed=2)) / (2 * level_count),
        }

    trained = ("value", "locations", "weights")
    return Case(name, "deformable_attention", make_inputs, {"spatial_shapes": shapes}, trained)


def make_lookup_case(name: str, shape: tuple[int, ...], scattered: bool = False) -> Case:
    def make_inputs(factor: int) -> Inputs:
        batch, height, width, channels = factor * shape[0], *shape[1:]
        arrays = {n: make_noise(batch, height, width, channels, seed=i) for i, n in enumerate("ab")}
        for step in range(RAFT_STEPS):
            coords = _make_grid(height, width) + _make_smooth_flow(batch, height, width, seed=step)
            if scattered:
                coords = abs(make_noise(batch, height, width, 2, seed=step)) * [width, height]
            arrays[f"coords{step}"] = coords.astype(np.float32)
        return arrays

    # 100 dot products for each of the four levels.
    multiply_adds = float(np.prod(shape)) * 400 * RAFT_STEPS
    return Case(name, "correlation_lookup", make_inputs, {}, ("a", "b"), multiply_adds)
