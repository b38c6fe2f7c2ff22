"""Hosts one module of baselines in a process of its own, in any Python environment."""

import dataclasses
import importlib
import json
import os
import select
import subprocess
import sys
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.baselines import OURS
from benchmarks.cases import Case, is_features
from benchmarks.catalog import get_case

ROOT = Path(__file__).parent.parent
_SAMPLE_COUNT = 20000


class Worker:
    """The parent's end. Requests and responses are lines of JSON."""

    def __init__(self, python: str | Path, module: str) -> None:
        self._module = module
        self._process = subprocess.Popen(
            [python, "-W", "ignore", "-m", "benchmarks.worker", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
        )

    def send(self, method: str, case: Case, *arguments: Any) -> None:
        request = [method, [case.name, case.device, case.dtype], *arguments]
        print(json.dumps(request), file=self._process.stdin, flush=True)

    def receive(self, timeout: float | None = None) -> Any:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], timeout)[0]:
            raise TimeoutError("timed out")
        if not (response := self._process.stdout.readline()):
            raise RuntimeError(f"the worker for {self._module} exited with {self._process.wait()}")
        return json.loads(response)

    def call(self, method: str, case: Case, *arguments: Any) -> Any:
        self.send(method, case, *arguments)
        return self.receive()

    def close(self) -> None:
        self._process.kill()
        self._process.__exit__(None, None, None)


def _describe_array(array: Any) -> dict[str, Any]:
    indices = np.random.RandomState(0).randint(np.prod(array.shape), size=_SAMPLE_COUNT)
    sample = array[np.unravel_index(indices, array.shape)].tolist()
    return {"shape": list(array.shape), "bytes": array.nbytes, "sample": sample}


class _Host:
    def __init__(self, module: str) -> None:
        self._get_baselines = importlib.import_module(module).get_baselines
        self._calls: dict[str, Callable[[], list[Any]]] = {}

    def prepare(
        self, case: Case, train: bool, only: int | None = None, skipped: Container[str] = ()
    ) -> dict[str, Any]:
        """Warms up the baselines, or that with index `only`, and describes their results."""
        self._calls = {}
        descriptions = {}
        for index, baseline in enumerate(self._get_baselines(case)):
            if (
                (train and not baseline.trains)
                or only not in (None, index)
                or baseline.name in skipped
            ):
                continue
            try:
                call = baseline.prepare(train)
                results = list(map(_describe_array, baseline.to_arrays(call())))
            except RuntimeError as error:  # PyTorch lacks the memory, or a kernel for this type.
                if baseline.name == OURS:
                    raise
                print(f"Missing peer: {case.name}, {case.dtype}, {baseline.name}: {error}")
                continue
            self._calls[baseline.name] = call
            descriptions[baseline.name] = {"exact": baseline.exact, "results": results}
        return descriptions

    def compile(self, case: Case, only: int) -> None:
        """Fills `torch.compile`'s cache for each pass, and frees the GPU's memory."""
        for train in case.train_modes:
            self.prepare(case, train, only)
        self._calls = {}
        importlib.import_module("torch").cuda.empty_cache()

    def measure_burst(self, case: Case, name: str) -> list[float]:
        return timing.measure_burst(self._calls[name], case.device)

    def count_required_bytes(self, case: Case) -> int:
        """The size of the fields, and of the feature values whose gradient is not 0."""
        inputs = case.make_inputs(1)
        features = {name: x for name, x in inputs.items() if is_features(name)}
        floats = inputs | {name: x.astype(np.float32, copy=False) for name, x in features.items()}
        case = dataclasses.replace(case, make_inputs=lambda _: floats, trained=tuple(features))
        ours = next(self._get_baselines(case))
        gradients = ours.to_arrays(ours.prepare(True)())[-len(features) :]
        return sum(x.nbytes for n, x in inputs.items() if x.ndim >= 4 and n not in features) + sum(
            min(x.itemsize, gradient.itemsize) * int((gradient != 0).sum())
            for x, gradient in zip(features.values(), gradients, strict=True)
        )


def _serve(module: str) -> None:
    # Whatever the frameworks print goes to stderr, not into the responses.
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    host = _Host(module)
    for line in sys.stdin:
        method, case_key, *arguments = json.loads(line)
        response = getattr(host, method)(get_case(*case_key), *arguments)
        print(json.dumps(response), file=responses, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
