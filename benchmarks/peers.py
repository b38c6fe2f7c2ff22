"""Compares each case's results with its peers', and times them."""

import collections
import contextlib
import functools
import importlib
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benchmarks import report, timing
from benchmarks.baselines import EAGER, OURS
from benchmarks.cases import Case
from benchmarks.worker import ROOT, Worker
from build_support.kernel_library import build_library

# The Python that hosts each module of baselines. Ours comes first.
_CPU_MODULES = {
    "benchmarks.baselines.ours": sys.executable,
    "benchmarks.baselines.stock": sys.executable,
    "benchmarks.baselines.addons": ".venv-addons/bin/python",
    "benchmarks.baselines.pytorch": ".venv-torch/bin/python",
    "benchmarks.baselines.onnx_runtime": ".venv-torch/bin/python",
    "benchmarks.baselines.open_vino": ".venv-openvino/bin/python",
}
_GPU_MODULES = {f"benchmarks.baselines.{name}": sys.executable for name in ("ours_gpu", "pytorch")}

# A worker, and the index of the one baseline that it runs, or None for all.
_Assignment = tuple[Worker, int | None]


def _find_mismatch(case: Case, results: list[Any], expected_results: list[Any]) -> str:
    """How a peer's results differ from ours, or "" if they agree."""
    # Peers round positions to float32, and on a GPU also products to TF32 or sums to bfloat16.
    tolerance = 1e-3 if case.dtype == "float32" else 5e-2
    norm = functools.partial(np.linalg.norm, ord=np.inf if case.device == "cpu" else 2)
    for index, (result, expected) in enumerate(zip(results, expected_results, strict=False)):
        if result["shape"] != expected["shape"]:
            return f"result {index} has shape {result['shape']}, expected {expected['shape']}"
        error = norm(np.subtract(result["sample"], expected["sample"]))
        if not error <= (bound := tolerance * norm(expected["sample"])):
            return f"result {index} differs by {error:.1e}, expected at most {bound:.1e}"
    return ""


def _measure_row(
    case: Case,
    train: bool,
    input_bytes: int,
    assignments: list[_Assignment],
    probes: Mapping[str, timing.Probe],
    slow_peers: list[str],
) -> dict[str, Any]:
    """Skips `slow_peers`, and adds to them those that take over twice the fastest one's time."""
    peers, bursts = {}, {}
    for worker, index in assignments:
        for name, description in worker.call("prepare", case, train, index, slow_peers).items():
            peers[name] = description
            bursts[name] = functools.partial(worker.call, "measure_burst", case, name)
    ours = peers.pop(OURS)["results"]
    peers.pop(EAGER, None)
    mismatches = {
        name: _find_mismatch(case, peer["results"], ours)
        for name, peer in peers.items()
        if peer["exact"]
    }
    # The probes run in every round too, since the machine's speed drifts.
    for name in ("copy", "matmul") if case.multiply_adds else ("copy",):
        bursts[name] = functools.partial(timing.measure_burst, probes[name].call, case.device)
    samples = timing.interleave_bursts(bursts, case.device)
    times = timing.compute_medians(samples)
    fastest = min((n for n in mismatches if not mismatches[n]), key=times.__getitem__, default="")
    slow_peers += [name for name in mismatches if fastest and times[name] > 2 * times[fastest]]
    work = {
        # Inputs are read and results written once; training also reads the upstream gradient.
        "copy": input_bytes + sum(x["bytes"] for x in ours) + train * ours[0]["bytes"],
        "matmul": 2 * case.multiply_adds * (3 if train else 1),
    }
    ratios = {
        column: times[fastest] / times[name] if fastest else None
        for column, name in (("ratio", OURS), ("eager ratio", EAGER))
        if name in times
    }
    return {
        "case": case.name,
        **({} if case.device == "cpu" else {"type": case.dtype}),
        "pass": "train" if train else "forward",
        "ours ms": times[OURS],
        **({"p90 ms": float(np.percentile(samples[OURS], 90))} if case.device == "cpu" else {}),
        "fastest peer": fastest or "missing",
        "peer ms": times.get(fastest),
        **ratios,
        "share of limit": report.format_share_of_limit(
            times[OURS],
            **{
                name: times[name] * work[name] / probes[name].work for name in work if name in times
            },
        ),
        "inexact peer": ", ".join(
            f"{times[n] / times[OURS]:.2f}x over {n}" for n in peers if n not in mismatches
        ),
        "_all ms": times,
        "_work": case.describe() if case.device == "cpu" else None,
        "_mismatches": [
            f"{case.name}, {case.dtype}, {name}: {text}"
            for name, text in mismatches.items()
            if text
        ],
    }


def _compile_peers(
    cases: list[Case], timeout: float, stack: contextlib.ExitStack
) -> list[tuple[Case, _Assignment]]:
    """`torch.compile` takes minutes, so each case and layout has a process of its own."""
    deadline = time.monotonic() + timeout
    started = []
    compiled: list[tuple[Case, _Assignment]] = []
    for case in cases:
        for index in range(2 if case.operator.endswith(("correlation", "attention")) else 0):
            worker = Worker(sys.executable, "benchmarks.baselines.pytorch_compiled")
            stack.callback(worker.close)
            worker.send("compile", case, index)
            started.append((case, worker, index))
    for case, worker, index in started:
        try:
            worker.receive(max(deadline - time.monotonic(), 0))
            compiled.append((case, (worker, index)))
        except (TimeoutError, RuntimeError) as error:
            print(f"Missing peer: {case.name}, {case.dtype}, torch.compile: {error}")
            worker.close()
    return compiled


def _make_probes(cases: list[Case]) -> dict[str, dict[str, timing.Probe]]:
    """Those for each type. It prints the limits that they measure."""
    device = cases[0].device
    limits = importlib.import_module(f"benchmarks.{'cpu' if device == 'cpu' else 'gpu'}_limits")
    print(limits.describe_device(cases[0]))
    probes = {dtype: limits.make_probes(x) for dtype, x in {x.dtype: x for x in cases}.items()}
    for dtype, by_name in probes.items():
        times = timing.measure_calls({name: x.call for name, x in by_name.items()}, device)
        flops, bandwidth = (by_name[n].work / times.pop(n) / 1e6 for n in ("matmul", "copy"))
        others = "".join(f", {name} {value:.2f} ms" for name, value in times.items())
        print(f"Limits in {dtype}: matmul {flops:.0f} GFLOP/s, copy {bandwidth:.0f} GB/s{others}")
    return probes


def _measure_run(
    cases: list[Case], compile_timeout: float, slow_peers: Mapping[tuple[Case, bool], list[str]]
) -> Iterator[dict[str, Any]]:
    """Measures each row once, in new processes."""
    device = cases[0].device
    assignments: list[_Assignment] = []
    compiled = []
    with contextlib.ExitStack() as stack:
        if device != "cpu":
            build_library(device)
            compiled = _compile_peers(cases, compile_timeout, stack) if compile_timeout else []
        probes = _make_probes(cases)
        for module, python in (_CPU_MODULES if device == "cpu" else _GPU_MODULES).items():
            if (ROOT / python).exists():
                assignments.append((Worker(ROOT / python, module), None))
                stack.callback(assignments[-1][0].close)
            else:
                print(f"Missing peer: {module} (`make peers` installs it)")
        print()
        for case in cases:
            own = [assignment for other, assignment in compiled if other is case]
            input_bytes = assignments[0][0].call("count_required_bytes", case)
            for train in case.train_modes:
                yield _measure_row(
                    case,
                    train,
                    input_bytes,
                    assignments + own,
                    probes[case.dtype],
                    slow_peers[case, train],
                )
            for worker, _ in own:
                worker.close()  # Frees its GPU memory.


def measure_rows(
    cases: list[Case], compile_timeout: float, run_count: int
) -> Iterator[dict[str, Any]]:
    """Yields each row from the run in which its ratio is the median. Prints all runs but the last.

    Exits with status 1 after the last row, if any peer's results differed from ours.
    """
    measure_run = functools.partial(
        _measure_run, cases, compile_timeout, collections.defaultdict(list)
    )
    earlier_runs = [list(report.print_rows(measure_run())) for _ in range(run_count - 1)]
    mismatches = []
    for rows in zip(measure_run(), *earlier_runs, strict=True):
        mismatches += [text for row in rows for text in row["_mismatches"]]
        median = sorted(rows, key=lambda row: row["ratio"] or 0)[(run_count - 1) // 2]
        yield median | {"_ratios": [row["ratio"] for row in rows]}
    if mismatches:
        sys.exit("\n".join(["These peers disagree with tf_vision_ops:", *mismatches]))
