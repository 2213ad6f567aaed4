"""Writes files under names that came from the traffic, which may be hostile."""

import hashlib
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from capsift import paths
from capsift.errors import InvalidParameter, PermissionDenied
from capsift.settings import Settings

from .file_names import safe_name

# O_EXCL also refuses a link, so nothing is written through one.
_CREATE_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class OutputFolder:
    def __init__(self, settings: Settings, directory: str) -> None:
        """Create the folder. Raises PermissionDenied if the settings forbid writing there."""
        if settings.read_only:
            raise PermissionDenied("capsift was started with --read-only and writes no files. Leave out the directory.")
        self.path = paths.allowed(settings, directory)
        if self.path.exists() and not self.path.is_dir():
            raise InvalidParameter(f"{directory} is a file. Name a folder.")
        paths.private_dir(self.path)

    def save(self, name: str, data: bytes, sha256: str) -> Path:
        """Return the path that holds the data. No existing file is changed, but one with the same content is reused."""
        for candidate in _candidate_names(name, sha256):
            target = self.path / candidate
            if _create(target, data) or _has_content(target, len(data), sha256):
                break
        return target


def _candidate_names(name: str, sha256: str) -> Iterator[str]:
    """Yield names without end: the plain one, then with the start of the hash, then with a number too."""
    plain = Path(safe_name(name))
    yield plain.name
    yield f"{plain.stem}-{sha256[:8]}{plain.suffix}"
    for number in count(2):
        yield f"{plain.stem}-{sha256[:8]}-{number}{plain.suffix}"


def _create(target: Path, data: bytes) -> bool:
    """Write a new file. Returns False if the name is taken."""
    try:
        descriptor = os.open(target, _CREATE_NEW, 0o600)
    except OSError:
        if os.path.lexists(target):
            return False
        raise
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
    except BaseException:
        target.unlink()
        raise
    return True


def _has_content(file: Path, size: int, sha256: str) -> bool:
    if file.is_symlink() or not file.is_file() or file.stat().st_size != size:
        return False
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == sha256
