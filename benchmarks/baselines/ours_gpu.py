"""The CUDA kernels without TensorFlow, on PyTorch's tensors and its default stream."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from benchmarks.baselines import OURS, Baseline
from benchmarks.baselines.torch_inputs import load_inputs, load_upstream
from benchmarks.cases import Case
from build_support.kernel_library import Buffer, Call, Library, get_library_path

_ARENA_BYTES = 1 << 29


def _wrap_tensor(tensor: Any) -> Buffer:
    return Buffer(tensor.data_ptr(), str(tensor.dtype).removeprefix("torch."), tensor.shape, tensor)


class _Launcher:
    """Runs a case's op on the named `operands`, or with `wrt` its gradient op."""

    def __init__(
        self,
        case: Case,
        operands: Sequence[tuple[str, Any]],
        options: Mapping[str, Any],
        arena: Any,
        wrt: int | None = None,
    ) -> None:
        buffers = [(name, _wrap_tensor(x)) for name, x in operands]
        self._call = Call(
            Library(get_library_path(case.device)), case.operator, buffers, options, wrt
        )
        self.shapes, self._arena = self._call.infer_result_shapes(), arena
        self._dtypes = [x.dtype for _, x in operands[wrt:]]
        if self._dtypes[0] == torch.uint8:
            self._dtypes[0] = torch.float32

    def __call__(self) -> list[Any]:
        results = [
            torch.empty(shape, dtype=dtype, device=self._arena.device)
            for shape, dtype in zip(self.shapes, self._dtypes, strict=False)
        ]
        buffers = map(_wrap_tensor, results)
        self._call.launch(*buffers, arena=self._arena.data_ptr(), arena_bytes=_ARENA_BYTES)
        return results


def _prepare_gradients(
    create_launcher: Callable[..., _Launcher], indices: Sequence[int]
) -> Callable[[], list[Any]]:
    """For the inputs at `indices`. A joint gradient covers several of them."""
    launchers, end = [], 0
    for wrt in indices:
        if wrt >= end:
            launchers.append(create_launcher(wrt=wrt))
            end = wrt + len(launchers[-1].shapes)
    return lambda: [result for launcher in launchers for result in launcher()]


def _prepare_convolution(case: Case, arena: Any, train: bool) -> Callable[[], list[Any]]:
    """PyTorch multiplies the columns, where the package uses `tf.matmul`. Both default to TF32."""
    torch.set_float32_matmul_precision("high")
    inputs = load_inputs(case)
    operands = [(name, inputs[name]) for name in ("image", "offsets", "mask", "kernel")]
    create_launcher = functools.partial(
        _Launcher, case, options={"same_padding": True}, arena=arena
    )
    get_columns, kernel = create_launcher(operands), inputs["kernel"].flatten(0, 2)
    if not train:
        return lambda: [get_columns()[0][0] @ kernel]
    (column_grad,) = get_columns()
    upstream = load_upstream(case, column_grad[..., 0].numel() * kernel.shape[1])
    upstream = upstream.view(-1, kernel.shape[1])
    create_gradient = functools.partial(create_launcher, [*operands, ("grad", column_grad)])
    compute_gradients = _prepare_gradients(create_gradient, range(3))

    def step() -> list[Any]:
        output = get_columns()[0][0] @ kernel
        torch.mm(upstream, kernel.T, out=column_grad.flatten(0, -2))
        return [output, *compute_gradients(), get_columns()[0].flatten(0, -2).T @ upstream]

    return step


def _prepare(case: Case, train: bool) -> Callable[[], list[Any]]:
    inputs = load_inputs(case)
    arena = next(iter(inputs.values())).new_empty(_ARENA_BYTES, dtype=torch.uint8)
    if case.operator == "deform_conv2d":
        return _prepare_convolution(case, arena, train)
    # A lookup makes one call for each of its `coords`. A pyramid's maps share one name.
    steps = [[("coords", x)] for name, x in inputs.items() if "coords" in name]
    names = {name: "features" if name[1:].isdigit() else name for name in inputs}
    names["points"] = "coords"
    shared = [(names[name], x) for name, x in inputs.items() if "coords" not in name]
    operands = [shared + step for step in steps or [[]]]
    create_launcher = functools.partial(_Launcher, case, options=case.options, arena=arena)
    forward_calls = list(map(create_launcher, operands))
    (shape,) = forward_calls[0].shapes
    grad = [("grad", load_upstream(case, math.prod(shape)).view(shape))]
    indices = [i for i, name in enumerate(inputs) if train and name in case.trained]
    backward_calls = [
        _prepare_gradients(functools.partial(create_launcher, each + grad), indices)
        for each in operands
    ]

    def step() -> list[Any]:
        outputs = [call()[0] for call in forward_calls]
        gradients = backward_calls[0]()
        for call in backward_calls[1:]:
            for total, term in zip(gradients, call(), strict=True):
                total.add_(term)
        return outputs + gradients

    return step


def get_baselines(case: Case) -> Iterator[Baseline]:
    yield Baseline(OURS, functools.partial(_prepare, case), to_arrays=list)
