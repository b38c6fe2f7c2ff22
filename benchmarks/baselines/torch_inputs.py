"""A case's arrays as PyTorch tensors on its device, in `channels_last`."""

import functools
from typing import Any

import torch

from benchmarks.cases import Case, is_features, make_noise


def get_device(case: Case) -> str:
    return "cuda" if case.device == "cuda" else "cpu"


@functools.lru_cache(1)
def load_inputs(case: Case) -> dict[str, Any]:
    torch.cuda.empty_cache()  # Other workers share the GPU.
    inputs = {}
    for name, array in case.make_inputs(1).items():
        tensor = torch.from_numpy(array).to(get_device(case)).contiguous()
        has_case_type = is_features(name) and tensor.is_floating_point()
        inputs[name] = tensor.to(getattr(torch, case.dtype)) if has_case_type else tensor
    return inputs


@functools.lru_cache(1)
def load_upstream(case: Case, size: int) -> Any:
    """The gradient of an output, flattened."""
    return torch.from_numpy(make_noise(size)).to(get_device(case), getattr(torch, case.dtype))
