"""Copies a SavedModel's directory so that a reader never sees a partial model."""

import contextlib
import filecmp
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from tensorflow.python.saved_model import fingerprinting_utils

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_FINGERPRINT_FILE = "fingerprint.pb"


def walk_directory(directory: Path) -> Iterator[Path]:
    """Yields every path below `directory`, parents first. It follows symbolic links."""
    for path in directory.iterdir():
        yield path
        if path.is_dir():
            yield from walk_directory(path)


def _get_staging_prefix(destination: Path) -> str:
    return f".portable-{zlib.crc32(bytes(destination)):08x}-"


def is_interrupted_copy_path(path: Path, source: Path, destination: Path) -> bool:
    """Whether an interrupted call may have written `path`. Replacing such a path loses nothing."""
    relative = path.relative_to(destination)
    if relative.parts[0].startswith(_get_staging_prefix(destination)):
        return True
    original = source / relative
    if path.name in GRAPH_FILES or path.is_symlink():
        return False
    if path.is_dir():
        return original.is_dir()
    return original.is_file() and filecmp.cmp(path, original, shallow=False)


def _write_copy(graph: bytes, source: Path, copy: Path) -> None:
    """Permissions are not copied: a read-only source would give an unwritable directory."""
    stale = {source / name for name in (*GRAPH_FILES, _FINGERPRINT_FILE)}
    copy.mkdir()
    for path in walk_directory(source):
        if path.is_dir():
            (copy / path.relative_to(source)).mkdir()
        elif path not in stale:
            shutil.copyfile(path, copy / path.relative_to(source))
    (copy / GRAPH_FILES[0]).write_bytes(graph)
    fingerprinting_utils.write_fingerprint(str(copy))


@contextlib.contextmanager
def _create_staging_directory(destination: Path) -> Iterator[Path]:
    """A hidden directory from which a rename reaches `destination`, and outside it if possible."""
    existing_ancestor = next(path for path in (destination, *destination.parents) if path.exists())
    staging = Path(tempfile.mkdtemp(prefix=_get_staging_prefix(destination), dir=existing_ancestor))
    if existing_ancestor == destination:
        # It fails if the destination is a mount point, or its parent is read-only.
        with contextlib.suppress(OSError):
            staging = staging.rename(destination.parent / staging.name)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _publish_copy(copy: Path, destination: Path) -> None:
    if not destination.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        copy.rename(destination)
        return
    # It may be a mount point or a working directory, so it is not replaced. The graph is moved
    # after its dependencies, so that a server never loads part of the model.
    final_names = [GRAPH_FILES[0], _FINGERPRINT_FILE]
    dependency_names = [path.name for path in copy.iterdir() if path.name not in final_names]
    for name in dependency_names + final_names:
        if (destination / name).is_dir():
            shutil.rmtree(destination / name)
        if (copy / name).exists():
            (copy / name).replace(destination / name)


def copy_saved_model(graph: bytes, source: Path, destination: Path) -> None:
    """Copies `source` to `destination`, with `graph` as its saved_model.pb."""
    with _create_staging_directory(destination) as staging:
        _write_copy(graph, source, staging / "model")
        _publish_copy(staging / "model", destination)
    # Removes the staging directories of interrupted calls.
    pattern = _get_staging_prefix(destination) + "*"
    for stale in [*destination.glob(pattern), *destination.parent.glob(pattern)]:
        shutil.rmtree(stale, ignore_errors=True)
