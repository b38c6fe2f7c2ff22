"""Results are bitwise independent of threading, and concurrent calls do not deadlock."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from tests.harness import Case, run_forward_backward
from tests.processes import run_function
from tests.table import MULTITHREADED_PROBLEMS

# The bits of TensorFlow's matrix product depend on the thread count.
_CASES = [Case.from_problem(x) for x in MULTITHREADED_PROBLEMS if not x.uses_matmul]


def _make_steps():
    """Yields a training step and its arguments for each case and layout."""
    rng = np.random.default_rng(0)
    for case in _CASES:
        tensors = case.make_tensors()
        upstream = tf.constant(rng.normal(size=case(*tensors).shape), tf.float32)
        for layout in case.get_layout_functions():
            yield (lambda g, *xs, f=layout: run_forward_backward(f, xs, g)), [upstream, *tensors]


def _compute_digest(results):
    return hashlib.sha256(b"".join(x.numpy().tobytes() for x in results)).hexdigest()


def _print_digests(thread_count):
    """Needs a new process, since thread counts can be set only before the first op."""
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(thread_count)
    tf.config.threading.set_inter_op_parallelism_threads(thread_count)
    for step, tensors in _make_steps():
        compiled = tf.function(step, jit_compile=True, autograph=False)
        pipeline = tf.data.Dataset.from_tensors(tuple(tensors)).repeat(3)
        pipeline = pipeline.map(lambda *xs, s=step, c=compiled: (*s(*xs), *c(*xs)), 3)
        digests = {
            _compute_digest(step(*tensors) + compiled(*tensors)),
            *map(_compute_digest, pipeline),
        }
        assert len(digests) == 1
        print(*digests)


@pytest.mark.cpu_only
@pytest.mark.slow
def test_thread_count_changes_no_bit_in_eager_xla_and_tf_data():
    one_thread, two_threads, seven_threads = (
        run_function(_print_digests, thread_count).split() for thread_count in (1, 2, 7)
    )
    assert len(one_thread) == sum(len(case.get_layout_functions()) for case in _CASES)
    assert one_thread == two_threads == seven_threads


def test_concurrent_python_threads_get_identical_results(deterministic, device):
    steps = list(_make_steps())

    def run_steps(start_index):
        order = np.roll(range(len(steps)), start_index)
        with tf.device(device):
            return {i: _compute_digest(steps[i][0](*steps[i][1])) for i in order}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_steps, range(8))) == [run_steps(0)] * 8
