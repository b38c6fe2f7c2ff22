"""Implementations to time, one module per framework.

Each module has `get_baselines(case)`, which yields those that implement the case.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

OURS, EAGER = "tf_vision_ops", "tf_vision_ops, eager"


def get_output(results: list[Any]) -> list[Any]:
    return [np.asarray(results[0])]


def get_transposed_output(results: list[Any]) -> list[Any]:
    return [np.moveaxis(np.asarray(results[0]), 1, -1)]


@dataclasses.dataclass
class Baseline:
    name: str
    # Returns a call that computes the outputs, then the gradients if the argument is true.
    prepare: Callable[[bool], Callable[[], list[Any]]]
    # The leading results that are comparable with ours, in `channels_last`, as NumPy arrays or
    # PyTorch tensors.
    to_arrays: Callable[[list[Any]], list[Any]] = get_output
    exact: bool = True
    trains: bool = True
