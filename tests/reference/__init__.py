"""The operators in float64 NumPy, directly from their formulas, in one module per family.

Each reference has its operator's name. Its leading parameters are the operator's inputs, in order.
"""

import functools
import importlib
import pkgutil


@functools.cache
def get_reference(operator):
    for module_info in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{module_info.name}")
        if hasattr(module, operator):
            return getattr(module, operator)
    raise LookupError(f"no module of {__name__} defines {operator!r}")
