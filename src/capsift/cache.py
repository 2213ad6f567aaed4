"""The on-disk cache of indexes, which several processes may share.

A capture's index has named parts, such as its HTTP store and its packet tables. Each is built in a temporary folder and
then renamed, so a half-built one is never used. A part is built again if its source files change, or if its own files
no longer match its manifest.
"""

import errno
import hashlib
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import msgspec

from capsift import file_locks, input_tracking
from capsift.errors import ExecutionError
from capsift.file_replacement import retry_while_in_use
from capsift.paths import private_dir
from capsift.version import __version__

# Raise it whenever a change to a reader, to masking or to a table would make an old index wrong.
INDEX_VERSION = 20
UNUSED_FOR_S = 7 * 24 * 3600
"""An index that has not been used for this long is dropped."""
_MANIFEST = "manifest.json"
_MAX_BUILD_ATTEMPTS = 3
KEEPS_CHANGING = "The capture keeps changing while it is read. Wait until it is saved, or open a copy."


class KeepsChanging(ExecutionError):
    """A source changed again and again while a part was built from it."""


class DamagedIndex(ExecutionError):
    """A file of an index could not be read."""


def fingerprint(*parts: object) -> str:
    """Return a short hash of the values, the same in every run."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def identity(files: Sequence[Path]) -> list[tuple[int, ...]]:
    """Return a value that changes whenever one of the files does."""
    return [input_tracking.file_identity(file) for file in files]


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)


def is_damage(error: Exception) -> bool:
    """Return whether the error means that a cache file does not hold what was written to it."""
    if isinstance(error, DamagedIndex | msgspec.DecodeError):
        return True
    if not isinstance(error, sqlite3.DatabaseError):
        return False
    name = getattr(error, "sqlite_errorname", "")
    is_malformed = name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    # Text that is not UTF-8 and a garbled file header have no error code of their own.
    return is_malformed or str(error).startswith(("Could not decode", "unsupported file format"))


class IndexFolder:
    """The cache of one capture."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def part(self, name: str, sources: Sequence[Path], build: Callable[[Path], None], variant: object = None) -> Path:
        """Return the folder that `build` filled for these sources, built now if necessary. Treat it as read-only.

        `variant` is whatever else decides the result, such as settings. One variant of a name is kept at a time.
        """
        for source in sources:
            input_tracking.watch_file(source)
        for _ in range(_MAX_BUILD_ATTEMPTS):
            sources_before = identity(sources)
            target = self.path / name / fingerprint(__version__, INDEX_VERSION, sources_before, variant)
            if is_whole(target):
                return target
            with file_locks.locked(private_dir(self.path) / f"{name}.lock"):
                if is_whole(target):  # another process built it while this one waited for the lock
                    return target
                self.drop(name)
                draft = Path(tempfile.mkdtemp(dir=private_dir(target.parent)))
                try:
                    build(draft)
                    # If a source changed during the build, the draft is discarded and the loop builds another.
                    if identity(sources) == sources_before:
                        seal(draft)
                        retry_while_in_use(partial(_move_into_place, draft, target))
                        return target
                finally:
                    remove(draft)
        raise KeepsChanging(KEEPS_CHANGING)

    def finished(self, name: str, file: str) -> list[Path]:
        """Return the files that match the glob `file` in the part's finished builds, even in out-of-date ones."""
        return [path for path in self.path.glob(f"{name}/*/{file}") if is_whole(path.parent)]

    def drop(self, name: str) -> None:
        remove(self.path / name)

    def drop_all(self, but: str) -> None:
        """Drop every part except the one named. The files beside the parts, such as `options.json`, stay."""
        for part in self.path.glob("*/"):
            if part.name != but:
                remove(part)


def _move_into_place(draft: Path, target: Path) -> None:
    remove(target)  # on Windows, `drop` cannot remove a damaged part while another process reads it
    if target.exists():
        raise PermissionError(errno.EACCES, "The index is in use", str(target))
    draft.rename(target)


def seal(folder: Path) -> None:
    """Write the manifest: the size and times of each of the folder's files."""
    (folder / _MANIFEST).write_text(json.dumps(_file_states(folder)), encoding="utf-8")


def _file_states(folder: Path) -> dict[str, list[int]]:
    states = {}
    for file in folder.rglob("*"):
        if file.name != _MANIFEST and file.is_file():
            status = file.stat()
            states[file.relative_to(folder).as_posix()] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return states


def is_whole(folder: Path) -> bool:
    """Return whether the folder's files are still as `seal` recorded them."""
    try:
        return bool(json.loads((folder / _MANIFEST).read_bytes()) == _file_states(folder))
    except (OSError, ValueError):
        return False
