"""Lists and closes the open captures, whatever their kind."""

from dataclasses import dataclass

from capsift.errors import NotFound
from capsift.redaction.placeholder_store import Handles
from capsift.settings import Settings

from . import resolver
from .catalog import Catalog
from .catalog_entry import CatalogEntry
from .live import session_commands as live
from .live.source import LIVE


@dataclass(frozen=True)
class ClosedCapture:
    name: str
    kept_session: bool = False
    """Whether it was the live session, whose stored requests outlast its index."""


def open_entries(settings: Settings) -> list[CatalogEntry]:
    """Return `live` if it has a stored session, and then the other open captures that we may read."""
    entries = resolver.visible_entries(settings)
    live_changed_at = live.last_change(settings)
    if live_changed_at:
        entries.insert(0, CatalogEntry(LIVE, opened=live_changed_at))
    return entries


def close(settings: Settings, reference: str) -> ClosedCapture:
    """Drop a capture's indexes, its names and the secrets behind its placeholders. Raises NotFound if it is not open.

    A file that was opened with different options has an entry for each. Its path closes them all. A name closes the
    entry with that name, and the file's entries that have no name left.
    """
    if reference == LIVE:
        live.drop_index(settings)
        return ClosedCapture(LIVE, kept_session=True)
    found = resolver.find(settings, reference)
    if not found:
        raise NotFound(f"{reference} is not open. list_captures shows what is.")
    is_path = reference not in found.names
    catalog = Catalog(settings)
    for entry in catalog.entries():
        if entry.source != found.source:
            continue
        if is_path or entry.key == found.key or not entry.names:
            catalog.remove(entry)
            Handles(settings).forget(entry.key)
    return ClosedCapture(found.name)


def reset(settings: Settings, *, with_live_sessions: bool) -> int:
    """Close every capture, and return how many there were."""
    if with_live_sessions:
        live.drop_sessions(settings)
    catalog = Catalog(settings)
    count = len(catalog.entries())
    catalog.clear()
    Handles(settings).forget()
    return count
