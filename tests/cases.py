"""The table's problems as pytest parameters."""

import pytest

from tests.harness import Case
from tests.table import PROBLEMS

CASES = list(map(Case.from_problem, PROBLEMS))
# The first case of each operator.
CASE_BY_OPERATOR = {case.operator: case for case in reversed(CASES)}
OPERATOR_CASES = list(CASE_BY_OPERATOR.values())
# These have the inputs of the layers.
LAYER_CASES = [case.get_layer_case() for case in CASES]
OPERATOR_LAYER_CASES = [case.get_layer_case() for case in OPERATOR_CASES]

for_each_case = pytest.mark.parametrize("case", CASES, ids=repr)
# For checks that compile: only each operator's first case is in the default run.
for_each_case_slow_except_first = pytest.mark.parametrize(
    "case",
    [pytest.param(x, marks=() if x in OPERATOR_CASES else pytest.mark.slow) for x in CASES],
    ids=repr,
)
for_each_operator = pytest.mark.parametrize("case", OPERATOR_CASES, ids=list(CASE_BY_OPERATOR))
for_each_layer_case = pytest.mark.parametrize("case", LAYER_CASES, ids=repr)
for_each_layer = pytest.mark.parametrize("case", OPERATOR_LAYER_CASES, ids=list(CASE_BY_OPERATOR))
