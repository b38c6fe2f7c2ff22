"""The calls that `python -m tf_vision_ops check` makes: one for each operator.

Each operator family has a module here with a `create_cases(rng)` function.
"""

import importlib
import pkgutil

import numpy as np

from tf_vision_ops._check_cases._case import Case


def create_cases() -> dict[str, Case]:
    """The cases of all families, by operator name."""
    cases: dict[str, Case] = {}
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            family = importlib.import_module(f"{__name__}.{module.name}")
            cases |= family.create_cases(np.random.default_rng(0))
    return cases
