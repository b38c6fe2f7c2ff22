"""Runs kernel_checks.py in a new pytest, since a sanitizer or QEMU must start with Python."""

import os
import subprocess
import sys

from build_support.kernel_library import ROOT

SANITIZER_FLAGS = "-O1;-g1;-fno-sanitize-recover=all;-fsanitize="
PARALLEL = ["--numprocesses=auto", "--maxprocesses=8"]  # Processes take turns on a GPU.


def make_sanitizer_prefix(runtime):
    """The start of a command that runs with a sanitizer's `runtime` library loaded."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in (runtime, "libstdc++.so")
    ]
    return [
        "env",
        f"LD_PRELOAD={' '.join(libraries)}",
        # The CPU kernels' scratch starts as NaN, as results do.
        "ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=16:malloc_context_size=2"
        ":malloc_fill_byte=255:max_malloc_fill_size=1000000000",
        "UBSAN_OPTIONS=print_stacktrace=1",
        "TSAN_OPTIONS=halt_on_error=1",
    ]


def run_checks(library, prefix=(), options=PARALLEL, python=sys.executable):
    """Raises CalledProcessError if a check fails, or if none is selected."""
    # A sanitizer's report would be lost in a captured file descriptor.
    pytest = ["-m", "pytest", "-qx", "--capture=sys", "-p", "no:cacheprovider", *options]
    command = [*prefix, python, *pytest, f"--library={library}", "tests/kernels/kernel_checks.py"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, check=True)
