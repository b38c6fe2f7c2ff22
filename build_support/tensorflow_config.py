"""Finds the TensorFlow to build against, for pip, CMake and Bazel alike.

As a script it prints that TensorFlow's build settings as JSON, or with the argument
`requirements` what to ask pip for. As a module it tells scikit-build-core what the build
and the wheel require.

It never imports TensorFlow, which may only work once our own requirements are installed.
"""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

MIN_VERSION = (2, 20)
MAX_VERSION = (2, 22)
SUPPORTED = f">={MIN_VERSION[0]}.{MIN_VERSION[1]},<{MAX_VERSION[0]}.{MAX_VERSION[1] + 1}"
# The last Python that a supported TensorFlow is published for.
MAX_PYTHON = (3, 14)

# TensorFlow sets no upper bound, but cannot be imported beside NumPy 2.6.
_NUMPY = "numpy<2.6"
_HIGHWAY = "1.3.0"

_LIST_DISTRIBUTIONS = """
import json
from importlib import metadata
print(json.dumps([
    [d.metadata["Name"].replace("_", "-"), d.version, str(d.locate_file("tensorflow"))]
    for d in metadata.distributions()
    if "tensorflow" in (d.read_text("top_level.txt") or "").split()
    and "tensorflow/__init__.py" in map(str, d.files or ())
]))
"""

# What `tf.sysconfig` returns in every supported version.
TENSORFLOW_FLAGS = ["-D_GLIBCXX_USE_CXX11_ABI=1", "--std=c++17", "-DEIGEN_MAX_ALIGN_BYTES=64"]

# The same for CMake and Bazel. Without contraction `a * b + c` rounds twice on
# every target, which `roi_align` relies on. The math flags only let loops vectorise.
_OWN_FLAGS = [
    "-O3",
    "-DNDEBUG",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
]


class _TensorFlow(NamedTuple):
    distribution: str
    version: str
    directory: str


def _find_distributions(env: Mapping[str, str]) -> list[_TensorFlow]:
    """The distributions that own the first `tensorflow` directory on Python's path."""
    output = subprocess.check_output([sys.executable, "-c", _LIST_DISTRIBUTIONS], env=env)
    found = [_TensorFlow(*row) for row in json.loads(output)]
    return sorted(other for other in found if other.directory == found[0].directory)


@functools.cache
def _find_installed() -> _TensorFlow | None:
    """The TensorFlow to build against. It stops the build if that is not supported.

    The user's own comes first. pip's build isolation hides it only through these two variables.
    """
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")
    found = _find_distributions(
        {k: v for k, v in os.environ.items() if k not in isolation}
    ) or _find_distributions(os.environ)
    if not found:
        return None
    names = " and ".join(f"{each.distribution} {each.version}" for each in found)
    if len({each.version for each in found}) > 1:
        sys.exit(f"{names} overwrite each other's files. Uninstall both, then install each.")
    if not MIN_VERSION <= tuple(map(int, found[0].version.split(".")[:2])) <= MAX_VERSION:
        sys.exit(
            f"tf_vision_ops needs TensorFlow {SUPPORTED}, but {names} is installed. "
            "Change that version first, or use another environment."
        )
    return found[0]


def _get_requirement() -> str:
    found = _find_installed()
    if found is None and sys.version_info[:2] > MAX_PYTHON:
        sys.exit(
            f"tf_vision_ops needs TensorFlow {SUPPORTED}, which is not published for Python "
            f"{sys.version_info[0]}.{sys.version_info[1]}. Install into an environment of Python "
            f"{MAX_PYTHON[0]}.{MAX_PYTHON[1]} or older."
        )
    # A range, not the version built for: a pin would make a cached wheel upgrade or
    # downgrade the user's TensorFlow.
    return (found.distribution if found else "tensorflow") + SUPPORTED


def get_requires_for_dynamic_metadata(_settings: Mapping[str, Any]) -> list[str]:
    return [] if _find_installed() else [_get_requirement()]


def dynamic_metadata(
    _settings: Mapping[str, Any], _project: Mapping[str, Any]
) -> dict[str, list[str]]:
    # uv, which sets this variable, hides the user's environment from a build and reuses the wheel
    # in others. To ask for `tensorflow` there would install it over a `tensorflow-cpu`.
    tensorflow = [] if "UV" in os.environ else [_get_requirement()]
    return {"dependencies": [*tensorflow, "keras>=3.10", _NUMPY]}


def dynamic_wheel(_settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


def get_settings() -> dict[str, Any]:
    """What a build system needs to compile and link the plugin."""
    found = _find_installed()
    if found is None:
        sys.exit(f"{sys.executable} has no TensorFlow: install '{_get_requirement()}'")
    include = f"{found.directory}/include"
    directories = ["external/highwayhash", "external/farmhash_archive/src", "external/highway"]
    return {
        "version": found.version,
        "include": include,
        "include_directories": [".", *(d for d in directories if Path(include, d).is_dir())],
        "has_highway": Path(include, "external/highway/hwy/highway.h").exists(),
        # With the version among them, another TensorFlow at the same path compiles everything
        # again. Its headers' timestamps would not: uv links them from its cache.
        "flags": [*TENSORFLOW_FLAGS, *_OWN_FLAGS, f"-DVISION_OPS_TENSORFLOW={found.version}"],
        "libraries": [
            # First, or we bind to the pieces of it that this one build of TensorFlow exports.
            "-lstdc++",
            # XLA's builder and FFI live in the second.
            *(f"{found.directory}/libtensorflow_{name}.so.2" for name in ("framework", "cc")),
        ],
        # Used where TensorFlow ships no Highway and none is installed.
        "highway_url": f"https://github.com/google/highway/archive/refs/tags/{_HIGHWAY}.tar.gz",
        "highway_directory": f"highway-{_HIGHWAY}",
        "highway_sha256": "07b3c1ba2c1096878a85a31a5b9b3757427af963b1141ca904db2f9f4afe0bc2",
    }


if __name__ == "__main__":
    print(f"{_get_requirement()} {_NUMPY}" if sys.argv[1:] else json.dumps(get_settings()))
