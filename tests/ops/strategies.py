"""Hypothesis draws shapes and options, and a seed from which NumPy draws the values."""

import numpy as np
from hypothesis import strategies as st

from tests.harness import Case
from tests.table import FAMILY_BY_OPERATOR

EXTREME_VALUES = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -1e9, 1e-40, -0.0]


class Sampler:
    """The source of a family's random choices, which keeps Hypothesis out of its module."""

    def __init__(self, draw):
        self._draw = draw
        self.rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def choose(self, choices):
        return self._draw(st.sampled_from(choices))

    def choose_pair(self, choices):
        return self.choose(choices), self.choose(choices)

    def choose_options(self, **choices):
        return {name: self.choose(values) for name, values in choices.items()}


@st.composite
def cases(draw, operator):
    sampler = Sampler(draw)
    shape = [draw(st.integers(1, max_size)) for max_size in (3, 12, 35, 37)]
    return Case.from_problem(FAMILY_BY_OPERATOR[operator].draw_problem(operator, shape, sampler))


@st.composite
def cases_with_extreme_values(draw, case, roles):
    """A copy of `case` with extreme values at some indices of the inputs that have `roles`."""
    case = case.replace_values(x.value.copy() for x in case.inputs)
    for x in case.inputs:
        if x.role in roles:
            indices = st.integers(0, x.value.size - 1)
            values = st.sampled_from(EXTREME_VALUES)
            changes = draw(st.dictionaries(indices, values, min_size=1, max_size=6))
            for index, value in changes.items():
                x.value.flat[index] = np.float32(value)
    return case
