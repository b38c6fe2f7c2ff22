"""Calls that measure the CPU's peak throughput."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from benchmarks.cases import Case
from benchmarks.timing import Probe

_MATRIX_SIDE = 1536
_COPY_SIZE = 64 << 20


def describe_device(case: Case) -> str:
    return f"CPU, TensorFlow {tf.__version__}"


def make_probes(case: Case) -> dict[str, Probe]:
    matrix, scalar = tf.ones([_MATRIX_SIDE, _MATRIX_SIDE]), tf.ones([1])
    matmul, negative = tf.function(tf.matmul), tf.function(tf.negative)
    # Into memory that exists already, or it would measure page faults.
    core_count = len(os.sched_getaffinity(0))
    targets, sources = np.ones((2, core_count, _COPY_SIZE // core_count), np.float32)
    threads = ThreadPoolExecutor(core_count)
    return {
        "matmul": Probe(lambda: matmul(matrix, matrix), 2 * _MATRIX_SIDE**3),
        "copy": Probe(lambda: list(threads.map(np.copyto, targets, sources)), 2 * sources.nbytes),
        "empty call": Probe(lambda: negative(scalar), 0),
    }
