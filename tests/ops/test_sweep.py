"""Values and gradients on many shapes."""

import pytest

from tests.harness import Case
from tests.table import SWEEP_PROBLEMS

# A case caches its reference results for all SIMD targets.
SWEEP_CASES = list(map(Case.from_problem, SWEEP_PROBLEMS))


@pytest.mark.parametrize("index", range(len(SWEEP_CASES)), ids=map(repr, SWEEP_CASES))
def test_results_match_the_reference(index, simd_target):
    SWEEP_CASES[index].check_dtypes(["float32", ["float16", "bfloat16"][index % 2]])
