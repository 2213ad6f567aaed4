"""Lists the files in a folder that could be opened as captures."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from capsift import paths
from capsift.errors import PermissionDenied
from capsift.formats import detection

from .workspace import Workspace


@dataclass(frozen=True)
class CaptureFile:
    path: Path
    size: int
    """In bytes."""
    modified: float
    """Seconds since the epoch."""


def list_capture_files(workspace: Workspace, directory: str | os.PathLike[str]) -> list[CaptureFile]:
    """Return the files in the folder that look like captures, newest first. Raises FileNotFound without the folder."""
    found = []
    for file in paths.folder(workspace.settings, os.fspath(directory)).iterdir():
        with suppress(OSError, PermissionDenied):
            if paths.allowed(workspace.settings, file).is_file() and detection.looks_like_capture(file):
                status = file.stat()
                found.append(CaptureFile(file, status.st_size, status.st_mtime))
    return sorted(found, key=lambda file: file.modified, reverse=True)
