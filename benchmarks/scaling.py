"""How time and memory grow with the work and shrink with threads."""

import multiprocessing
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.cases import Case
from benchmarks.catalog import BY_NAME


def _read_megabytes(field: str, file: str = "status") -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self", file).read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def _measure(name: str, factor: int, threads: int, memory: bool) -> float:
    """In a new process: the last pass's milliseconds, or its megabytes of scratch."""
    if memory:
        # oneDNN's allocator never gives memory back, which would hide the peak.
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    import ctypes

    import tensorflow as tf

    from benchmarks import timing
    from benchmarks.baselines import ours
    from benchmarks.baselines.tensorflow_runner import prepare

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    case = BY_NAME[name]
    call = prepare(case, ours.make_function(case), bool(case.trained), factor=factor)
    if not memory:
        return timing.measure_calls({name: call})[name]
    call()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    # Blocks that the plugin kept from the first call count as the second's.
    before = _read_megabytes("VmRSS") - _read_megabytes("LazyFree", "smaps_rollup")
    results = call()
    peak = _read_megabytes("VmHWM")
    return max(
        0.0, peak - before - sum(x.shape.num_elements() * x.dtype.size for x in results) / 1e6
    )


def _measure_in_subprocess(
    name: str, factor: int = 1, threads: int = 2, memory: bool = False
) -> float:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (name, factor, threads, memory))


def measure_rows(cases: list[Case]) -> Iterator[dict[str, Any]]:
    for case in cases:
        base = _measure_in_subprocess(case.name)
        yield {
            "case": case.name,
            "ms": base,
            "two threads / one": base / _measure_in_subprocess(case.name, threads=1),
            "time at 10x": _measure_in_subprocess(case.name, 10) / base,
            "inputs MB": sum(x.size for x in case.make_inputs(1).values()) * 4 / 1e6,
            "extra MB": _measure_in_subprocess(case.name, memory=True),
            "extra MB at 10x": _measure_in_subprocess(case.name, 10, memory=True),
        }
