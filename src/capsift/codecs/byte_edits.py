"""Two kinds of change to bytes: an `Edit` keeps their length, and a `Splice` need not."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple


class Edit(NamedTuple):
    """Bytes that overwrite the same number of bytes in the original text."""

    position: int
    data: bytes


class Splice(NamedTuple):
    """Bytes of any length that take the place of a range."""

    start: int
    end: int
    data: bytes


def apply_splices(original: bytes, splices: Iterable[Splice]) -> bytes:
    """Return the data with each splice's range replaced. Raises ValueError if two of them overlap."""
    pieces = []
    position = 0
    for start, end, data in sorted(set(splices), key=attrgetter("start", "end", "data")):
        if start < position:
            raise ValueError("two replacements overlap")
        pieces += [original[position:start], data]
        position = end
    pieces.append(original[position:])
    return b"".join(pieces)


def apply_edits(original: bytes, edits: Iterable[Edit]) -> bytes:
    edited = bytearray(original)
    for position, data in edits:
        edited[position : position + len(data)] = data
    return bytes(edited)
