"""The table of operator families, which drives the common tests. It needs no TensorFlow.

A family's module defines `draw_problem(operator, shape, sampler)` for the property tests,
and those of the lists below that apply to it.
"""

from tests.families import correlation, crop, deformable, lookup, roi, sampling

FAMILIES = [correlation, roi, crop, sampling, deformable, lookup]


def _concatenate_lists(name):
    return [item for family in FAMILIES for item in getattr(family, name, [])]


# These get every common test. Each operator's first problem represents it in the slower ones.
PROBLEMS = _concatenate_lists("PROBLEMS")
# In half types these run on tensor cores, or sum windows over a volume of a wider type.
TENSOR_CORE_PROBLEMS = _concatenate_lists("TENSOR_CORE_PROBLEMS")
# Shapes and options that reach the edges of tiles and vectors, on the CPU and in CUDA.
SWEEP_PROBLEMS = TENSOR_CORE_PROBLEMS + _concatenate_lists("SWEEP_PROBLEMS")
# Large enough for the CPU to use several threads.
MULTITHREADED_PROBLEMS = _concatenate_lists("MULTITHREADED_PROBLEMS")
# Tuples of an operator, one of its arguments, and that argument's maximum.
ATTRIBUTE_LIMITS = _concatenate_lists("ATTRIBUTE_LIMITS")

FAMILY_BY_OPERATOR = {
    problem.operator: family for family in FAMILIES for problem in family.PROBLEMS
}
