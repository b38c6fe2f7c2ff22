"""Large results reuse the memory of earlier ones, unless TensorFlow's allocator does so itself."""

import ctypes
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.processes import run_function

pytestmark = pytest.mark.cpu_only

MEGABYTE = 1 << 20


def _crop_rows(table, start, megabytes):
    return tvo.crop(table, shape=[megabytes, MEGABYTE], offsets=[start, 0], axis=0)


def _make_table(row_count):
    return tf.constant(np.arange(row_count, dtype=np.uint8)[:, None].repeat(MEGABYTE, 1))


def _read_status_bytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024


def check_live_results_are_not_overwritten():
    table = _make_table(20)
    # Views outlive the tensors that they came from.
    views = [np.asarray(memoryview(_crop_rows(table, i, 6))) for i in range(4)]
    parts = [_crop_rows(table, i, 6)[1:] for i in range(4, 8)]
    for i in range(8, 14):
        assert (_crop_rows(table, i, 6).numpy()[0] == i).all()
    for i, view in enumerate(views):
        assert (view[0] == i).all()
    for i, part in enumerate(parts, 5):
        assert (part.numpy()[0] == i).all()


def check_repeated_results_need_no_new_pages():
    table = _make_table(65)
    _crop_rows(table, 0, 64)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        _crop_rows(table, 1, 64)
    # Even with huge pages, each new result would take 32 page faults.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 50 * 16


def check_small_results_need_no_new_pages():
    table = _make_table(4)

    def count_page_faults():
        ctypes.CDLL(None).malloc_trim(0)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        _crop_rows(table, 1, 1)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    # A new result would take 256.
    assert min(count_page_faults() for _ in range(5)) < 64


def check_cache_size_is_bounded():
    table = _make_table(130)
    before = _read_status_bytes("VmRSS")
    for megabytes in range(100, 130):
        _crop_rows(table, 0, megabytes)
    assert _read_status_bytes("VmRSS") - before < 550 * MEGABYTE


def check_cache_is_freed_before_allocation_fails():
    table = _make_table(700)
    _crop_rows(table, 0, 3)  # Starts the threads, whose stacks and arenas take address space.
    limit = _read_status_bytes("VmSize") + 650 * MEGABYTE
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    results = [_crop_rows(table, 0, 60) for _ in range(8)]
    del results
    assert _crop_rows(table, 1, 250)[249, 0] == 250
    with pytest.raises(tf.errors.ResourceExhaustedError, match="crop: out of memory"):
        _crop_rows(table, 0, 700)


def check_buffer_reuse():
    check_cache_size_is_bounded()  # First, since it measures from an empty cache.
    check_live_results_are_not_overwritten()
    check_repeated_results_need_no_new_pages()
    check_small_results_need_no_new_pages()


@pytest.mark.parametrize(
    "check", [check_buffer_reuse, check_cache_is_freed_before_allocation_fails]
)
def test_without_onednn(check):
    run_function(check, environment={"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": ""})
