"""Memory does not grow with the number of calls. A new process isolates the measurement."""

import ctypes

import pytest
import tensorflow as tf

from tests.cases import OPERATOR_CASES
from tests.harness import run_forward_backward
from tests.processes import run_function


class _MallocInfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def _get_allocated_bytes():
    """The bytes that glibc's malloc has in use: `hblkhd` (mmap) plus `uordblks` (heaps)."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    fields = mallinfo().fields
    return fields[4] + fields[7]


def _print_call_count_and_growth(round_count):
    def make_step(case, tensors):
        return lambda: run_forward_backward(case, tensors)

    pairs = [(case, case.make_tensors()) for case in OPERATOR_CASES]
    calls = [make_step(*pair) for pair in pairs]
    calls += [tf.function(make_step(*pair), jit_compile=True, autograph=False) for pair in pairs]
    allocated_bytes = []
    for count in (50, round_count):
        for call in calls * count:
            call()
        allocated_bytes.append(_get_allocated_bytes())
    print(len(calls) * round_count, allocated_bytes[1] - allocated_bytes[0])


@pytest.mark.cpu_only
@pytest.mark.slow
def test_ten_thousand_calls_leak_no_memory():
    call_count, growth_bytes = map(int, run_function(_print_call_count_and_growth, 460).split())
    assert call_count >= 10_000
    assert growth_bytes < 16 * call_count  # A leak in every call would take at least 32 bytes.
