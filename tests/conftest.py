"""Configuration of every test. `kernels/` runs with only NumPy and pytest installed."""

import importlib.util

import numpy as np
import pytest

from tests.problems import reset_default_rng

# Scripts, which `--doctest-modules` would otherwise import.
collect_ignore = ["data", "integration/late_import.py"]

if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    # No fixture has state that one example could change for the next.
    _COMMON_SETTINGS = settings(
        deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    settings.register_profile("quick", _COMMON_SETTINGS, max_examples=10, derandomize=True)
    settings.register_profile(
        "long", _COMMON_SETTINGS, max_examples=200, derandomize=False, print_blob=True
    )
    settings.load_profile("quick")


@pytest.fixture(autouse=True)
def reproducible_inputs():
    """A test's random inputs do not depend on which tests ran before it."""
    reset_default_rng()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
