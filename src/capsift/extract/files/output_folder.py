"""Writes files under names that came from the traffic, which may be hostile."""

import hashlib
import os
import re
from itertools import chain, count
from pathlib import Path

from capsift import paths
from capsift.errors import InvalidParameter, PermissionDenied
from capsift.settings import Settings

_RESERVED = re.compile(r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)")
_LONGEST_NAME = 120


def safe_name(name: str) -> str:
    """One path part that means nothing special on any system, and is neither hidden nor an option."""
    last = re.sub(r"[^\w.+=@, -]+", "_", re.split(r"[/\\]", name.rstrip("/\\"))[-1]).strip(". -")
    stem, dot, extension = last.rpartition(".") if "." in last[-12:] else (last, "", "")
    short = stem.encode()[:_LONGEST_NAME].decode(errors="ignore") + dot + extension
    return f"_{short}" if _RESERVED.match(short) else short or "file"


class OutputFolder:
    def __init__(self, settings: Settings, directory: str) -> None:
        if settings.read_only:
            raise PermissionDenied("capsift was started with --read-only and writes no files. Leave out the directory.")
        self.path = paths.allowed(settings, directory)
        if self.path.exists() and not self.path.is_dir():
            raise InvalidParameter(f"{directory} is a file. Name a folder.")
        paths.private_dir(self.path)

    def save(self, name: str, data: bytes, digest: str) -> Path:
        """A file that is there stays as it is. If it has this very content, it is the answer."""
        plain = Path(safe_name(name))
        numbered = (f"-{digest[:8]}-{number}" for number in count(2))
        for tag in chain(["", f"-{digest[:8]}"], numbered):
            target = self.path / f"{plain.stem}{tag}{plain.suffix}"
            try:
                # O_EXCL follows no link.
                handle = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
            except OSError:
                if not os.path.lexists(target):
                    raise
                if _holds(target, len(data), digest):
                    break
            else:
                _fill(handle, target, data)
                break
        return target


def _holds(file: Path, size: int, digest: str) -> bool:
    if file.is_symlink() or not file.is_file() or file.stat().st_size != size:
        return False
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == digest


def _fill(handle: int, target: Path, data: bytes) -> None:
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
    except BaseException:
        target.unlink()
        raise
