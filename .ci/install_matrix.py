"""Installs the project as users do, each time into a new environment outside the checkout.

The first row that needs a TensorFlow version compiles the plugin for it, and later rows package
that file. uv must be able to find or download each Python.
"""

import argparse
import dataclasses
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
UV = find_uv_bin()
TOOLS = ["scikit-build-core", "cmake", "ninja"]

# Runs in the new environment. The bounds are those of the example's own test.
STEREO = """
import sys
from pathlib import Path
import numpy as np, skimage, stereo_matching, tf_vision_ops as tvo

package = Path(tvo.plugin_path()).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists(), package
*pair, truth = skimage.data.stereo_motorcycle()
left, right = map(skimage.util.img_as_float32, pair)
error = abs(stereo_matching.estimate_disparity(left, right, 64) - truth)
error = error[np.isfinite(truth)]
assert error.mean() < 1.5 and np.mean(error <= 2) > 0.92, error.mean()
"""


class CheckError(Exception):
    pass


def expect(condition: object, message: str) -> None:
    if not condition:
        raise CheckError(message)


@dataclasses.dataclass
class Workspace:
    """A copy of the source in each form, and one environment at a time."""

    directory: Path
    # The compiled plugin for each minor version of TensorFlow.
    plugins: dict[str, Path] = dataclasses.field(default_factory=dict)
    # The version that builds are now for.
    minor: str = ""

    @property
    def python(self) -> Path:
        return self.directory / "venv/bin/python"

    def run(
        self, *command: str | Path, expect_failure: bool = False, cwd: Path | None = None
    ) -> str:
        env = {
            "TF_VISION_OPS_CUDA": "0",
            **os.environ,
            "PATH": f"{Path(UV).parent}:{os.environ['PATH']}",
            "PIP_CACHE_DIR": str(self.directory / "pip-cache"),
            "TF_CPP_MIN_LOG_LEVEL": "2",
            # Every environment has the same path, so TensorFlow's bytecode is compiled once.
            "PYTHONPYCACHEPREFIX": str(self.directory / "bytecode"),
            "SKBUILD_CMAKE_DEFINE": f"PREBUILT_PLUGIN={self.plugins.get(self.minor, '')}",
        }
        # The build takes this to mean that uv runs it. It is set if uv started this script.
        env.pop("UV", None)
        result = subprocess.run(
            command,
            cwd=cwd or self.directory,
            env=env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        expect(
            bool(result.returncode) == expect_failure,
            f"{' '.join(map(str, command))}\nexited with {result.returncode}:\n{result.stdout}",
        )
        return result.stdout

    @functools.cached_property
    def clone(self) -> Path:
        """A repository of the files as they are now, committed or not."""
        clone = self.directory / "source"
        listing = self.run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT)
        for name in listing.split("\0"):
            if (ROOT / name).is_file():
                (clone / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, clone / name)
        author = ["-c", "user.name=matrix", "-c", "user.email=matrix@example.org"]
        for command in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
            self.run("git", *command, cwd=clone)
        return clone

    @functools.cached_property
    def sdist(self) -> Path:
        options = ["--sdist", "--no-build-isolation", "--python", sys.executable]
        self.run(UV, "build", *options, "--out-dir", "sdist", self.clone)
        return next(self.directory.glob("sdist/*.tar.gz"))

    def create_environment(self, python: str, *requirements: str) -> None:
        self.run(UV, "venv", "--clear", "--no-project", "--python", python, "venv")
        self.uv_install("pip", *requirements)

    def uv_install(self, *arguments: str) -> None:
        self.run(UV, "pip", "install", "--python", self.python, *arguments)

    def run_pip(self, *arguments: str | Path, expect_failure: bool = False) -> str:
        return self.run(self.python, "-m", "pip", *arguments, expect_failure=expect_failure)

    def list_tensorflows(self) -> dict[str, str]:
        listing = self.run(UV, "pip", "list", "-q", "--format=json", "--python", self.python)
        return {p["name"]: p["version"] for p in json.loads(listing) if "tensorflow" in p["name"]}

    def make_source_url(self, form: str) -> str:
        if form == "wheel":
            shutil.rmtree(self.directory / "wheel", ignore_errors=True)
            self.run_pip("wheel", "--no-deps", "--wheel-dir", "wheel", self.clone)
            return next(self.directory.glob("wheel/*.whl")).as_uri()
        if form == "sdist":
            return self.sdist.as_uri()
        commit = self.run("git", "rev-parse", "HEAD", cwd=self.clone).strip()
        return f"git+{self.clone.as_uri()}@{commit}"

    def clear_build_caches(self) -> None:
        shutil.rmtree(self.directory / "pip-cache/wheels", ignore_errors=True)
        self.run(UV, "cache", "clean", "tf_vision_ops")

    def install(self, installer: str, form: str) -> None:
        """Installs with the examples' requirements, and checks that TensorFlow is left alone."""
        before = self.list_tensorflows()
        requirement = f"tf_vision_ops[examples] @ {self.make_source_url(form)}"
        if installer == "pip":
            self.run_pip("install", "--no-compile", requirement)
        else:
            isolation = []
            if installer == "uv":
                self.uv_install(*TOOLS)
                isolation = ["--no-build-isolation"]
            self.uv_install(*isolation, requirement)
        after = self.list_tensorflows()
        expect(after == before or not before, f"{before} was replaced by {after}")

    def check_installation(self) -> None:
        shutil.copy(ROOT / "examples/stereo_matching.py", self.directory)
        self.run(self.python, "-c", STEREO)
        (built,) = self.directory.glob("venv/lib/python*/site-packages/tf_vision_ops/*.so")
        for arguments in ([], [built]):
            self.run(self.python, ROOT / "tests/integration/late_import.py", *arguments)
        if self.minor not in self.plugins:
            self.store_plugin(self.minor, built.read_bytes())

    def store_plugin(self, minor: str, content: bytes) -> None:
        self.plugins[minor] = self.directory / "plugins" / minor / "_vision_ops.so"
        self.plugins[minor].parent.mkdir(parents=True)
        self.plugins[minor].write_bytes(content)


def check_beside_tensorflow(
    workspace: Workspace, distribution: str, minor: str, python: str, installer: str, form: str
) -> None:
    workspace.minor = minor
    workspace.clear_build_caches()
    workspace.create_environment(python, f"{distribution}=={minor}.*")
    workspace.install(installer, form)
    workspace.check_installation()


def check_empty_environment(workspace: Workspace) -> None:
    workspace.minor = "2.22"
    workspace.clear_build_caches()
    workspace.create_environment("3.14")
    workspace.install("pip", "sdist")
    workspace.check_installation()


def check_stale_wheel(workspace: Workspace, installer: str, distribution: str) -> None:
    """`import` rejects a wheel that was cached for another TensorFlow, and its advice works."""
    check_beside_tensorflow(workspace, "tensorflow-cpu", "2.21", "3.13", installer, "git")
    workspace.minor = "2.22"
    workspace.create_environment("3.13", f"{distribution}==2.22.*")
    workspace.install(installer, "git")
    import_error = workspace.run(
        workspace.python, "-c", "import tf_vision_ops", expect_failure=True
    )
    expect("ImportError: tf_vision_ops was built for TensorFlow 2.21" in import_error, import_error)
    workspace.run("sh", "-ec", import_error.partition("run this:")[2])
    workspace.check_installation()


def check_rejection(workspace: Workspace, python: str, installed: list[str], message: str) -> None:
    workspace.create_environment(python, *installed)
    before = workspace.list_tensorflows()
    output = workspace.run_pip("install", workspace.clone, expect_failure=True)
    expect(message in output, f"expected {message!r} in:\n{output}")
    expect(workspace.list_tensorflows() == before, f"{before} was replaced")


def make_row(check: Callable[..., None], *arguments: object) -> Callable[[Workspace], None]:
    return lambda workspace: check(workspace, *arguments)


# Every supported TensorFlow, in both distributions, on its oldest and newest Python. Each version
# meets every form of the source, and each pair of an installer and a form occurs twice
# or more.
_COMBINATIONS = [
    "tensorflow 2.22 3.14 pip git",
    "tensorflow 2.22 3.10 uv wheel",
    "tensorflow-cpu 2.22 3.14 uv sdist",
    "tensorflow-cpu 2.22 3.10 pip wheel",
    "tensorflow-cpu 2.21 3.13 uv git",
    "tensorflow-cpu 2.21 3.10 pip sdist",
    "tensorflow 2.21 3.13 pip wheel",
    "tensorflow 2.21 3.10 uv sdist",
    "tensorflow 2.20 3.10 pip sdist",
    "tensorflow 2.20 3.13 uv wheel",
    "tensorflow-cpu 2.20 3.10 uv git",
    "tensorflow-cpu 2.20 3.13 pip git",
    "tensorflow-cpu 2.22 3.14 isolated-uv git",
    "tensorflow 2.22 3.14 uv sdist",
]

ROWS = {
    **{name: make_row(check_beside_tensorflow, *name.split()) for name in _COMBINATIONS},
    "empty environment": make_row(check_empty_environment),
    "stale wheel, pip": make_row(check_stale_wheel, "pip", "tensorflow-cpu"),
    "stale wheel, uv": make_row(check_stale_wheel, "uv", "tensorflow"),
    "unsupported TensorFlow": make_row(
        check_rejection, "3.12", ["tensorflow-cpu==2.19.*"], "but tensorflow-cpu 2.19"
    ),
    "unsupported Python": make_row(check_rejection, "3.15", [], "not published for Python 3.15"),
}
QUICK = ["tensorflow 2.22 3.14 pip git", "tensorflow 2.22 3.14 uv sdist"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the rows that match this")
    parser.add_argument("--quick", action="store_true", help="run only the rows for CI")
    parser.add_argument(
        "--wheel", type=Path, action="append", default=[], help="reuse the plugin in this wheel"
    )
    options = parser.parse_args()
    names = [n for n in (QUICK if options.quick else ROWS) if re.search(options.pattern, n)]
    if not names:
        parser.error(f"no row matches {options.pattern!r}. The rows are:\n" + "\n".join(ROWS))

    failed = 0
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        for wheel in options.wheel:
            package = zipfile.Path(wheel, "tf_vision_ops/")
            minor = (package / "tensorflow_version.txt").read_text().rpartition(".")[0]
            workspace.store_plugin(minor, (package / "_vision_ops.so").read_bytes())
        for name in names:
            start, status = time.monotonic(), "ok"
            try:
                ROWS[name](workspace)
            except CheckError as failure:
                failed, status = failed + 1, f"FAILED\n{failure}"
            print(f"{name:<42}{time.monotonic() - start:5.0f} s  {status}", flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
