"""Stands for both our kernels and a peer in a benchmark. $PEER_DEFECT selects the peer's error."""

import os

import numpy as np

from benchmarks.baselines import OURS, Baseline

DEFECTS = {
    "none": lambda results: results,
    "output": lambda results: [1.1 * results[0], *results[1:]],
    "gradient": lambda results: [results[0], *(1.1 * x for x in results[1:])],
    "nan": lambda results: [np.nan * x for x in results],
    "shape": lambda results: [x[:1] for x in results],
}


def get_baselines(case):
    for name, defect in ((OURS, "none"), ("stub", os.environ["PEER_DEFECT"])):

        def prepare(train, defect=defect):
            return lambda: DEFECTS[defect]([np.ones((2, 3))] * (1 + train * len(case.trained)))

        yield Baseline(name, prepare, to_arrays=list)
