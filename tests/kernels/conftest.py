import ctypes
import itertools

import pytest

from build_support.kernel_library import Library

# These need a GPU or further tools, so they run only when named: `make gpu`, `make sanitize`.
collect_ignore = ["test_cuda.py", "test_cpu.py"]


def pytest_addoption(parser):
    parser.addoption("--library", help="the compiled kernels that kernel_checks.py checks")
    parser.addoption("--step", type=int, default=1, help="run only every n-th test")


def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.getoption("step", 1)]


def pytest_generate_tests(metafunc):
    """Repeats each check for each SIMD target of a CPU library."""
    if "library" in metafunc.fixturenames:
        library, targets = Library(metafunc.config.getoption("library")), [None]
        if library.is_cpu:
            library.vision_ops_simd_target.restype = ctypes.c_char_p
            names = map(library.vision_ops_simd_target, itertools.count())
            targets = list(itertools.takewhile(bool, names))
            assert targets
        metafunc.parametrize("library", targets, indirect=True)


@pytest.fixture
def library(request):
    library = Library(request.config.getoption("library"))
    if request.param:
        library.vision_ops_use_simd_target(request.param)
    return library
