"""Lists and drops the captures that are open."""

import os

from capsift.sources import open_captures
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.open_captures import ClosedCapture

from .workspace import Workspace


def list_captures(workspace: Workspace) -> list[CatalogEntry]:
    """Return the open captures: `live` if it has a stored session, and then the most recently opened."""
    return open_captures.open_entries(workspace.settings)


def close_capture(workspace: Workspace, capture: str | os.PathLike[str]) -> ClosedCapture:
    """Drop a capture's index and name. Its file is untouched. Raises NotFound if it is not open."""
    return open_captures.close(workspace.settings, os.fspath(capture))


def reset_store(workspace: Workspace, *, live: bool = False) -> int:
    """Drop every index and, with `live`, the stored live sessions. Returns how many captures were open."""
    return open_captures.reset(workspace.settings, with_live_sessions=live)
