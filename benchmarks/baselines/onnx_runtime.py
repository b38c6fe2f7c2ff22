"""ONNX Runtime, which only runs the forward pass."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from benchmarks.baselines import Baseline, get_transposed_output
from benchmarks.cases import SAMPLERS, Case, make_peer_inputs


def _prepare(
    case: Case, op: str, attributes: dict[str, Any], train: bool
) -> Callable[[], list[Any]]:
    feeds = make_peer_inputs(case)
    names = list(feeds)
    if op == "RoiAlign":
        feeds["box_indices"] = feeds["box_indices"].astype(np.int64)
    if op == "DeformConv":
        names = ["image", "kernel", "offsets", "", "mask"]
    graph = helper.make_graph(
        [helper.make_node(op, names, ["output"], **attributes)],
        case.name,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Its idle threads would otherwise spin through the next baseline's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return functools.partial(session.run, None, feeds)


def get_baselines(case: Case) -> Iterator[Baseline]:
    attributes: dict[str, Any]
    if case.operator in SAMPLERS:
        mode = case.options.get("method", "bilinear").removeprefix("bi")
        op, attributes = "GridSample", {"align_corners": 1, "mode": mode}
    elif case.operator == "deform_conv2d":
        op, attributes = "DeformConv", {"pads": [1] * 4}
    elif case.operator == "roi_align" and "position_sensitive" not in case.options:
        size, ratio = case.options["output_size"], case.options.get("sampling_ratio", 0)
        op = "RoiAlign"
        attributes = {"output_height": size, "output_width": size, "sampling_ratio": ratio}
    else:
        return
    run = functools.partial(_prepare, case, op, attributes)
    yield Baseline("onnxruntime", run, to_arrays=get_transposed_output, trains=False)
