"""Names a capture that was opened without a name."""

import os
from collections.abc import Iterable
from pathlib import Path

from .catalog_entry import CatalogEntry

_LONGEST_STEM = 40


def automatic_name(entry: CatalogEntry, others: Iterable[CatalogEntry]) -> str:
    """Return the entry's latest name that is still usable, or else a new one.

    A name that capsift made is no longer usable once another file has that path.
    """
    for name in reversed(entry.names):
        if name in entry.chosen_names or not _is_another_file(name, entry):
            return name
    return _new_name(entry, others)


def _new_name(entry: CatalogEntry, others: Iterable[CatalogEntry]) -> str:
    """Return a name that no other source has, made from the file's name: `shop` for shop.har, or else `shop-2`."""
    taken = {"live"}
    for other in others:
        if other.source != entry.source:
            taken.update(other.names)
    without_query = entry.source.partition("?")[0]
    file_name = Path(without_query).name
    # Without its extension, a name cannot be mistaken for a file of another folder.
    stem = file_name.partition(".")[0].strip("*")[:_LONGEST_STEM] or "capture"
    name = stem
    number = 1
    while name in taken or _is_another_file(name, entry):
        number += 1
        name = f"{stem}-{number}"
    return name


def _is_another_file(name: str, entry: CatalogEntry) -> bool:
    """Return whether the name, read as a path, leads somewhere else than to the entry's source."""
    return os.path.exists(name) and os.path.realpath(name) != entry.source  # noqa: PTH110
