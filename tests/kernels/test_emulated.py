"""The CUDA kernels' own sources, run on the CPU under AddressSanitizer."""

import re
import shutil
import subprocess

import pytest

from build_support.kernel_library import ROOT, build_library
from tests.kernels.launcher import SANITIZER_FLAGS, make_sanitizer_prefix, run_checks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("emulator")]

WRONG_VALUE = "Not equal to tolerance"
# Each is a glob in cc/kernels, a pattern, its replacement, the checks to run, and the symptom.
# The patterns match every use of a primitive, and no tile size or index expression.
MUTATIONS = {
    "block barrier": (
        "correlation/cuda/mma_*",
        r"__syncthreads\(\)",
        "void()",
        "test_rounding and fast_xcor",
        WRONG_VALUE,
    ),
    "warp barrier": (
        "lookup/cuda/accumulators.cuh",
        r"__syncwarp\(\)",
        "void()",
        "test_rounding and correlation_lookup",
        f"{WRONG_VALUE}|AddressSanitizer|misaligned address",
    ),
    "rounded pyramid": (
        "lookup/cuda/pyramid.cu",
        r"GetResidual\(",
        "[](auto, auto rounded) { return decltype(rounded)(0); }(",
        "test_rounding and correlation_lookup",
        WRONG_VALUE,
    ),
    "short scratch": (
        "common/cuda/*.cu",
        r"\.allocate\(",
        ".allocate(-1 + ",
        "test_configurations and warp",
        "heap-buffer-overflow",
    ),
}


def build_sanitized(root):
    # A GPU faults on a misaligned load.
    return build_library("emulated", root=root, KERNEL_FLAGS=SANITIZER_FLAGS + "address,alignment")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A built copy of the sources, which tests may mutate."""
    root = tmp_path_factory.mktemp("checkout")
    for name in ("build_support", "cc", "tests/kernels/emulation"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "CMakeLists.txt", root)
    build_sanitized(root)
    return root


def test_kernels(checkout):
    run_checks(build_sanitized(checkout), make_sanitizer_prefix("libasan.so"))


@pytest.mark.parametrize("name", MUTATIONS)
def test_mutant_fails(name, checkout, tmp_path, capfd, request):
    glob, pattern, replacement, selection, symptom = MUTATIONS[name]
    # Restoring the objects and timestamps too saves the next test a rebuild.
    backup = shutil.copytree(checkout, tmp_path / "backup")
    request.addfinalizer(lambda: shutil.copytree(backup, checkout, dirs_exist_ok=True))
    paths = [x for x in checkout.glob(f"cc/kernels/{glob}") if re.search(pattern, x.read_text())]
    assert paths
    for path in paths:
        path.write_text(re.sub(pattern, replacement, path.read_text()))
    library = build_sanitized(checkout)
    with pytest.raises(subprocess.CalledProcessError):
        run_checks(library, make_sanitizer_prefix("libasan.so"), ["-k", selection])
    assert re.search(symptom, "".join(capfd.readouterr()))
