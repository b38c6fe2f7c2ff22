"""Calls that measure the GPU's peak throughput."""

import torch

from benchmarks.baselines.torch_inputs import get_device
from benchmarks.cases import Case
from benchmarks.timing import Probe


def describe_device(case: Case) -> str:
    name = torch.cuda.get_device_name() if case.device == "cuda" else "Emulator"
    return f"{name}, PyTorch {torch.__version__}"


def make_probes(case: Case) -> dict[str, Probe]:
    """The float32 product is exact, like ours: PyTorch does not use TF32 by default."""
    side = 8192 if case.device == "cuda" else 256
    vector = torch.randn(4 * side**2, device=get_device(case))
    matrix = torch.randn(side, side, dtype=getattr(torch, case.dtype), device=vector.device)
    return {
        "matmul": Probe(lambda: matrix @ matrix, 2 * side**3),
        "copy": Probe(vector.clone, 2 * vector.nbytes),
    }
