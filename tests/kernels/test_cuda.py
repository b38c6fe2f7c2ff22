"""The CUDA kernels on this machine's GPU."""

import pytest

from build_support.kernel_library import build_library
from tests.kernels.launcher import PARALLEL, run_checks


def test_kernels():
    run_checks(build_library("cuda"))


@pytest.mark.parametrize(("tool", "step"), [("memcheck", 1), ("racecheck", 7)])
def test_compute_sanitizer(tool, step):
    prefix = ["compute-sanitizer", f"--tool={tool}", "--target-processes=all", "--error-exitcode=1"]
    run_checks(build_library("cuda"), prefix, [*PARALLEL, f"--step={step}"])
