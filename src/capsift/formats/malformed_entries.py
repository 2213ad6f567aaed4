"""Keeps one malformed entry of a capture from ending the read, or shifting the indexes of those after it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from capsift.model import Exchange

from .read_context import ReadContext

UNREADABLE_MESSAGES = "WebSocket messages after damaged or oversized data could not be read"
"""The `parse_error` of an entry whose WebSocket could be read only in part."""

WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What reading an entry raises when one of its fields is not of the expected type or size."""

EntryReader = Callable[[Any, ReadContext], Exchange | None]
"""Converts one entry of a file. It returns None for an entry that is left out."""


def unreadable_entry(why: str) -> Exchange:
    """Return an exchange to take the place of an entry, so that those after it keep their indexes."""
    return Exchange("", "", parse_error=why)


def read_entries(read_entry: EntryReader, entries: Iterable[Any], context: ReadContext) -> Iterator[Exchange]:
    """Convert each entry. One that is malformed becomes an `unreadable_entry`, and the rest are still read."""
    for entry in entries:
        try:
            exchange = read_entry(entry, context)
        except WRONG_SHAPE:
            exchange = unreadable_entry("the entry is malformed")
        if exchange is not None:
            yield exchange
