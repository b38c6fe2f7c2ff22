"""OpenVINO in float32, which only runs the forward pass."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import openvino
from openvino import opset15 as opset

from benchmarks.baselines import Baseline, get_transposed_output
from benchmarks.cases import SAMPLERS, Case, make_peer_inputs


def _prepare(case: Case, create_node: Callable[..., Any], train: bool) -> Callable[[], list[Any]]:
    feeds = make_peer_inputs(case)
    # As in a deployed model, the weights are a constant, which OpenVINO repacks once.
    constants = {name: opset.constant(feeds.pop(name)) for name in feeds.keys() & {"kernel"}}
    parameters = [opset.parameter(x.shape, x.dtype) for x in feeds.values()]
    model = openvino.Model([create_node(*parameters, **constants, **case.options)], parameters)
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0)),
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    arrays = list(feeds.values())
    return lambda: [request.infer(arrays, share_inputs=True, share_outputs=True)[0]]


def grid_sample(image: Any, grid: Any, method: str = "bilinear", align_corners: bool = True) -> Any:
    return opset.grid_sample(image, grid, {"align_corners": align_corners, "mode": method})


def roi_align(
    features: Any, boxes: Any, indices: Any, output_size: int, sampling_ratio: int = 0
) -> Any:
    size = (output_size, output_size)
    return opset.roi_align(
        features, boxes, indices, *size, sampling_ratio, 1.0, "avg", "half_pixel_for_nn"
    )


def deform_conv2d(image: Any, offsets: Any, mask: Any, kernel: Any, padding: str) -> Any:
    ones = {name: [1, 1] for name in ("strides", "pads_begin", "pads_end", "dilations")}
    return opset.deformable_convolution(
        image, offsets, kernel, mask=mask, bilinear_interpolation_pad=True, **ones
    )


_FORMS: dict[str, Callable[..., Any]] = dict.fromkeys(SAMPLERS, grid_sample)
_FORMS |= {"roi_align": roi_align, "deform_conv2d": deform_conv2d}


def get_baselines(case: Case) -> Iterator[Baseline]:
    if case.operator in _FORMS and case.rank == 4 and "position_sensitive" not in case.options:
        run = functools.partial(_prepare, case, _FORMS[case.operator])
        yield Baseline("OpenVINO", run, to_arrays=get_transposed_output, trains=False)
