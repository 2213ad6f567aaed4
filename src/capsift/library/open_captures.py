"""Lists and drops the captures that are open, and lists the files in a folder that could be opened."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from capsift import paths
from capsift.errors import PermissionDenied
from capsift.formats import detection
from capsift.sources import open_captures
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.open_captures import ClosedCapture

from .workspace import Workspace


@dataclass(frozen=True)
class CaptureFile:
    path: Path
    size: int
    """In bytes."""
    modified: float
    """Seconds since the epoch."""


def list_captures(workspace: Workspace) -> list[CatalogEntry]:
    """Return the open captures: `live` if it has a stored session, and then the most recently opened."""
    return open_captures.open_entries(workspace.settings)


def list_capture_files(workspace: Workspace, directory: str | os.PathLike[str]) -> list[CaptureFile]:
    """Return the files in the folder that look like captures, newest first. Raises FileNotFound without the folder."""
    found = []
    for file in paths.folder(workspace.settings, os.fspath(directory)).iterdir():
        with suppress(OSError, PermissionDenied):
            if paths.allowed(workspace.settings, file).is_file() and detection.looks_like_capture(file):
                status = file.stat()
                found.append(CaptureFile(file, status.st_size, status.st_mtime))
    return sorted(found, key=lambda file: file.modified, reverse=True)


def close_capture(workspace: Workspace, capture: str | os.PathLike[str]) -> ClosedCapture:
    """Drop a capture's index and name. Its file is untouched. Raises NotFound if it is not open."""
    return open_captures.close(workspace.settings, os.fspath(capture))


def reset_store(workspace: Workspace, *, live: bool = False) -> int:
    """Drop every index and, with `live`, the stored live sessions. Returns how many captures were open."""
    return open_captures.reset(workspace.settings, with_live_sessions=live)
