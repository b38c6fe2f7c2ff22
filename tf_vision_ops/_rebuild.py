"""Formats the commands that rebuild the package with the same source and installer."""

import json
import shlex
import sys
from collections.abc import Sequence
from importlib import metadata


def _get_source_arguments(distribution: metadata.Distribution) -> list[str] | None:
    """The installer arguments that name the recorded source, or None for a wheel or no record."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        vcs_info = origin["vcs_info"]
        return [f"{vcs_info['vcs']}+{origin['url']}@{vcs_info['commit_id']}"]
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", origin["url"]]
    return [origin["url"]] if origin and not origin["url"].endswith(".whl") else None


def format_rebuild_instructions(
    shell_prefix: str = "", build_requirements: Sequence[str] = ()
) -> str:
    """Returns the commands, after an introductory sentence.

    Args:
        shell_prefix: Shell text that precedes the build command, such as environment variables.
        build_requirements: Additional packages that a build without isolation needs.
    """
    distribution = metadata.distribution("tf_vision_ops")
    source = _get_source_arguments(distribution)
    if (distribution.read_text("INSTALLER") or "").strip() == "uv":
        # Only without isolation does uv's build see the installed TensorFlow.
        install = ["uv", "pip", "install", "--python", sys.executable]
        commands = [
            [*install, "scikit-build-core", "cmake", "ninja", *build_requirements],
            [*install, "--reinstall", "--no-deps", "--no-cache", "--no-build-isolation"],
        ]
    else:
        install = [sys.executable, "-m", "pip", "install"]
        commands = [[*install, "--force-reinstall", "--no-deps", "--no-cache-dir"]]
    commands[-1] += source or ["."]
    *setup, build = map(shlex.join, commands)
    lines = "".join(f"    {line}\n" for line in [*setup, shell_prefix + build])
    location = "" if source else " in its source directory"
    return f"To rebuild it, run this{location}:\n\n{lines}"
