"""Oversized requests raise errors under an address-space limit, which needs a new process."""

import resource
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.cases import CASE_BY_OPERATOR, OPERATOR_CASES
from tests.processes import run_function
from tests.table import ATTRIBUTE_LIMITS

pytestmark = pytest.mark.cpu_only


def limit_address_space(headroom_bytes):
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + headroom_bytes, resource.RLIM_INFINITY))


def check_oversized_requests():
    large_image = tf.zeros([1, 2000, 2000, 64], tf.half)
    for case in OPERATOR_CASES:
        case(*case.make_tensors())
    limit_address_space(200 << 20)

    def assert_raises_quickly(error, message, call, *arguments, **options):
        start = time.process_time()
        with pytest.raises(error, match=message):
            call(*arguments, **options)
        assert time.process_time() - start < 1

    for operator, name, maximum in ATTRIBUTE_LIMITS:
        for value in (maximum + 1 + (name == "kernel_size"), 2**63 - 1):
            case, message = CASE_BY_OPERATOR[operator], f"`{name}` must be at most {maximum}"
            assert_raises_quickly(ValueError, message, case, *case.make_tensors(), **{name: value})
    resource_error = tf.errors.ResourceExhaustedError
    assert_raises_quickly(
        resource_error, "does not fit", tvo.roi_align, large_image, np.ones((999, 4)), 65536
    )
    # The result is tiny, but the pyramid needs a gigabyte of scratch.
    one_pixel = np.ones((1, 1, 1, 64), np.float16), large_image, np.ones((1, 1, 1, 2))
    assert_raises_quickly(
        resource_error, "correlation_lookup: out of memory", tvo.correlation_lookup, *one_pixel
    )
    CASE_BY_OPERATOR["warp"].check_dtypes()


def test_oversized_requests_fail_quickly_and_later_calls_work():
    run_function(check_oversized_requests)
