"""PyTorch and torchvision."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional
from torchvision import ops
from torchvision.models.optical_flow import raft

from benchmarks.baselines import Baseline
from benchmarks.baselines.torch_inputs import get_device, load_inputs, load_upstream
from benchmarks.cases import (
    SAMPLERS,
    Case,
    follows_data_format,
    get_channels_first_axes,
    is_features,
    make_unit_grid,
    needs_unit_grid,
)


def _make_crop_grid(boxes: Any, batch: int, size: int) -> Any:
    """For `grid_sample`, with each image's crops one below the other."""
    steps = torch.linspace(0, 1, size, device=boxes.device)
    y, x = (torch.lerp(boxes[:, i, None], boxes[:, i + 2, None], steps) * 2 - 1 for i in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[..., None]), -1)
    return grid.view(batch, -1, size, 2)


def _apply_layout(x: Any, is_interleaved: bool) -> Any:
    """Stores `x`, whose axis 1 is the channels, with those innermost or as planes."""
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if is_interleaved else x.contiguous()


def _convert_inputs(case: Case, is_interleaved: bool) -> dict[str, Any]:
    """To the peer's layout and grids, outside the timing."""
    inputs = {}
    for name, x in load_inputs(case).items():
        if needs_unit_grid(case, name):
            x = torch.from_numpy(make_unit_grid(name, x.cpu().numpy())).to(x.device)
        elif axes := get_channels_first_axes(name, x.ndim):
            x = _apply_layout(x.permute(axes), is_interleaved)
        inputs[name] = x.detach()
    if case.operator != "crop_and_resize":
        return inputs
    image = inputs["image"]
    grid = _make_crop_grid(inputs["boxes"], len(image), case.options["crop_size"])
    return {"image": image if image.is_floating_point() else image.float(), "boxes": grid}


def _to_channels_last(case: Case, output: Any) -> Any:
    """A view of an output, with the shape of ours."""
    if case.operator == "deformable_attention":
        return output
    if case.operator == "crop_and_resize":
        return output.movedim(1, -1).unflatten(1, (-1, case.options["crop_size"]))
    return output.movedim((1, 2), (3, 4)) if case.operator == "fast_xcor" else output.movedim(1, -1)


def _get_comparable_results(case: Case, results: list[Any]) -> list[Any]:
    """The outputs and the features' gradients. Those of positions are with respect to a grid."""
    output_count = sum("coords" in name for name in load_inputs(case)) or 1
    outputs = [_to_channels_last(case, x) for x in results[:output_count]]
    if case.operator == "crop_and_resize":
        outputs = [x.flatten(0, 1) for x in outputs]
    gradients = zip(
        itertools.takewhile(is_features, case.trained), results[output_count:], strict=False
    )
    return outputs + [
        x.movedim(1, -1) if follows_data_format(n, x.ndim) else x for n, x in gradients
    ]


def _prepare(
    case: Case, function: Callable[..., Any], is_interleaved: bool, train: bool
) -> Callable[[], list[Any]]:
    inputs = _convert_inputs(case, is_interleaved)
    # torchvision has no gradient for boxes.
    trained = [
        x.requires_grad_() for n, x in inputs.items() if train and n in case.trained and x.ndim >= 4
    ]

    def forward() -> list[Any]:
        with torch.autocast(get_device(case), torch.bfloat16, enabled=case.dtype == "bfloat16"):
            outputs = function(*inputs.values())
        return outputs if isinstance(outputs, list) else [outputs]

    if not train:
        return forward
    upstream = torch.empty_like(forward()[0])
    view = _to_channels_last(case, upstream)
    view.copy_(load_upstream(case, view.numel()).view(view.shape))

    def step() -> list[Any]:
        outputs = forward()
        gradients = torch.autograd.grad(outputs, trained, [upstream] * len(outputs))
        return [x.detach() for x in (*outputs, *gradients)]

    return step


def correlation(a: Any, b: Any, max_displacement: int, stride2: int = 1) -> Any:
    height, width = a.shape[2:]
    b = functional.pad(b, [max_displacement] * 4)
    shifts = range(0, 2 * max_displacement + 1, stride2)
    planes = [(a * b[..., y : y + height, x : x + width]).mean(1) for y in shifts for x in shifts]
    return torch.stack(planes, 1)


def fast_xcor(a: Any, b: Any, delta: int) -> Any:
    return correlation(a, b, delta).unflatten(1, (2 * delta + 1, -1))


def stereo_correlation(left: Any, right: Any, num_disparities: int, groups: int = 0) -> Any:
    right = functional.pad(right, [num_disparities, 0])
    planes = [
        (left * right[..., start : start + left.shape[3]]).unflatten(1, (groups or 1, -1)).mean(2)
        for start in range(num_disparities, 0, -1)
    ]
    return torch.stack(planes, 2) if groups else torch.cat(planes, 1)


def roi_align(
    features: Any,
    boxes: Any,
    indices: Any,
    output_size: int,
    sampling_ratio: int = 0,
    position_sensitive: bool = False,
) -> Any:
    pool = (
        ops.ps_roi_align if position_sensitive else functools.partial(ops.roi_align, aligned=True)
    )
    # torchvision has no bfloat16 kernels.
    rois = torch.cat([indices[:, None], boxes], 1)
    return pool(features.float(), rois, output_size, 1.0, sampling_ratio)


def multilevel_roi_align(
    *inputs: Any, output_size: int, spatial_scales: list[float], sampling_ratio: int, aligned: bool
) -> Any:
    *maps, boxes, _ = inputs
    levels = {str(i): level for i, level in enumerate(maps)}
    image_size = tuple(round(side / spatial_scales[0]) for side in maps[0].shape[2:])
    pooler = ops.MultiScaleRoIAlign(list(levels), output_size, sampling_ratio)
    return pooler(levels, list(boxes.chunk(len(maps[0]))), [image_size] * len(maps[0]))


def warp(image: Any, grid: Any, method: str = "bilinear", align_corners: bool = True) -> Any:
    return functional.grid_sample(image, grid, method, align_corners=align_corners)


def splat(image: Any, flow: Any) -> Any:
    batch, channels, height, width = image.shape
    n, y, x = torch.meshgrid(
        *(torch.arange(size, device=flow.device) for size in (batch, height, width)), indexing="ij"
    )
    x, y = x + flow[:, 0], y + flow[:, 1]
    pixels = image.movedim(1, -1).reshape(-1, channels)
    sums = pixels.new_zeros(pixels.shape, dtype=torch.float32)
    for row, column in itertools.product(
        *((t.detach().floor(), t.detach().floor() + 1) for t in (y, x))
    ):
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        weight = (1 - (y - row).abs()) * (1 - (x - column).abs()) * is_inside
        index = ((n * height + row.long()) * width + column.long()) * is_inside
        sums.index_add_(0, index.flatten(), pixels * weight.view(-1, 1))
    return sums.view(batch, height, width, channels).movedim(-1, 1)


def deform_conv2d(image: Any, offsets: Any, kernel: Any, mask: Any, padding: str) -> Any:
    return ops.deform_conv2d(image, offsets, kernel, padding=1, mask=mask)


def deformable_attention(
    value: Any,
    locations: Any,
    weights: Any,
    spatial_shapes: list[tuple[int, int]],
    is_interleaved: bool = False,
) -> Any:
    """The heads join the batch, and each level is one `grid_sample`."""
    grids, weights = (x.transpose(1, 2).flatten(0, 1) for x in (2 * locations - 1, weights))
    maps = value.permute(0, 2, 3, 1).split([height * width for height, width in spatial_shapes], 3)
    sums: Any = 0
    for level, shape in enumerate(spatial_shapes):
        image = _apply_layout(maps[level].flatten(0, 1).unflatten(2, shape), is_interleaved)
        samples = functional.grid_sample(image, grids[:, :, level], align_corners=False)
        sums = sums + (samples * weights[:, None, :, level]).sum(3)
    return sums.view(len(value), -1, sums.shape[2]).transpose(1, 2).contiguous()


def correlation_lookup(a: Any, b: Any, *steps: Any) -> list[Any]:
    block = raft.CorrBlock(num_levels=4, radius=4)
    block.build_pyramid(a, b)
    return [block.index_pyramid(coords) for coords in steps]


def crop(x: Any, shape: tuple[int, int], offsets: int) -> Any:
    return x[..., offsets : offsets + shape[0], offsets : offsets + shape[1]].clone()


_FORMS: dict[str, tuple[str, Callable[..., Any]]] = {
    "correlation": ("torch slices", correlation),
    "fast_xcor": ("torch slices", fast_xcor),
    "stereo_correlation": ("torch slices", stereo_correlation),
    "roi_align": ("torchvision", roi_align),
    "multilevel_roi_align": ("torchvision", multilevel_roi_align),
    **dict.fromkeys(SAMPLERS, ("grid_sample", warp)),
    "splat": ("torch index_add_", splat),
    "deform_conv2d": ("torchvision", deform_conv2d),
    "deformable_attention": ("grid_sample", deformable_attention),
    "correlation_lookup": ("CorrBlock", correlation_lookup),
}
# On the CPU, stock TensorFlow has the peers of these.
_GPU_FORMS: dict[str, tuple[str, Callable[..., Any]]] = _FORMS | {
    "crop": ("torch slice", crop),
    "crop_and_resize": ("grid_sample", lambda image, grid, crop_size: warp(image, grid)),
    "prroi_pool": ("torchvision roi_align", roi_align),
}


@functools.cache
def _compile_form(case: Case) -> Any:
    """Cached, so that a later `prepare` reuses the compiled graphs."""
    return torch.compile(functools.partial(_FORMS[case.operator][1], **case.options))


def get_baselines(case: Case, compiled: bool = False) -> Iterator[Baseline]:
    forms = _FORMS if case.device == "cpu" else _GPU_FORMS
    if case.operator not in forms:
        return
    if case.device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, for CorrBlock's volume.
    name, form = forms[case.operator]
    function = _compile_form(case) if compiled else functools.partial(form, **case.options)
    for suffix, is_interleaved in (("", False), (", NHWC", True)):
        if case.operator == "deformable_attention":  # It lays out its maps itself.
            function = functools.partial(function, is_interleaved=is_interleaved)
        yield Baseline(
            ("torch.compile" if compiled else name) + suffix,
            functools.partial(_prepare, case, function, is_interleaved),
            to_arrays=functools.partial(_get_comparable_results, case),
            exact=case.operator != "prroi_pool",
        )
