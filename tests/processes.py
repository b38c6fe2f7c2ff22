"""Runs test code in a new Python process."""

import os
import subprocess
import sys

from tests.paths import ROOT


def run_function(function, *arguments, environment=None, timeout=900):
    """Calls a module-level function with literal `arguments`, and returns its standard output."""
    name = function.__name__
    program = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    return subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=ROOT,
        env=os.environ | (environment or {}),
        text=True,
        timeout=timeout,
    )
