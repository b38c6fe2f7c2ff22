"""How everything here is timed. Times are in milliseconds."""

import functools
import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_ROUND_COUNT = 4
_BURST_MILLISECONDS = 100
# Lets the previous baseline's threads stop spinning.
_PAUSE_SECONDS = 0.02


class Probe(NamedTuple):
    """A call that reaches a limit of the hardware, and its FLOP, or its bytes read and written."""

    call: Callable[[], Any]
    work: int


def _measure_cuda_calls(call: Callable[[], Any], count: int) -> float:
    """The mean time between two CUDA events."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()  # Keeps the GPU busy while the first timed call is queued.
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) / count)


def measure_burst(call: Callable[[], Any], device: str = "cpu") -> list[float]:
    """The times of back-to-back calls. The first warms the caches, if there are more."""
    if device == "emulated":
        return [1e3 * timeit.timeit(call, number=1)]
    if device == "cuda":
        single = _measure_cuda_calls(call, 1)
        return [single if 10 * single > _BURST_MILLISECONDS else _measure_cuda_calls(call, 10)]
    time.sleep(_PAUSE_SECONDS)
    times: list[float] = []
    deadline = time.perf_counter() + _BURST_MILLISECONDS / 1e3
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e3)
    return times[1:] or times


def interleave_bursts(
    bursts: Mapping[str, Callable[[], list[float]]], device: str = "cpu"
) -> dict[str, list[float]]:
    """The times of each baseline, over rounds in which each runs one burst."""
    times: dict[str, list[float]] = {name: [] for name in bursts}
    for _ in range(1 if device == "emulated" else _ROUND_COUNT):
        for name, run in bursts.items():
            # Seconds-long calls vary little, and would take most of the run.
            if sum(times[name]) < (2000 if len(times[name]) < 2 else 1000):
                times[name] += run()
    return times


def compute_medians(times: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in times.items()}


def measure_calls(calls: Mapping[str, Callable[[], Any]], device: str = "cpu") -> dict[str, float]:
    """The medians of `interleave_bursts` for calls in this process, after a warm-up."""
    for call in calls.values():
        call()
    bursts = {name: functools.partial(measure_burst, call, device) for name, call in calls.items()}
    return compute_medians(interleave_bursts(bursts, device))
