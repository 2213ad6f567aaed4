"""Divides a large HAR file into parts, which are runs of whole entries that can be read independently.

The entries of a file usually start alike, as with `{"startedDateTime"`, so a part is guessed to end at such a start.
The guess is proved when the part is read: if a part begins at an entry and parses as a list, it ends at one too.
Whatever follows the last such part is left to the HAR reader, which alone deals with damage and with the file's end.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from capsift.model import Exchange
from capsift.settings import MB, Settings

from . import unsupported_files
from .attached_files import read_file_beside
from .detection import candidates
from .har_entries import read_entry
from .har_schema import Entry
from .json_stream import parse_items
from .malformed_entries import read_entries
from .read_context import ReadContext
from .readers import HEAD_BYTES, FileHead

PART_BYTES = 2 * MB

_LONGEST_PART = 16 * MB
_LONGEST_PREAMBLE = 4 * MB
_SEARCH_BYTES = 1 << 16
_ENTRIES_KEY = re.compile(rb'"entries"\s*:\s*\[\s*')
# An object's brace and first key.
_OPENING = re.compile(rb'\{\s{0,80}"[^"]{1,80}"')
_LONGEST_SEPARATOR = 300


class Part(NamedTuple):
    """A range of a file's bytes. It starts at an entry, and ends with the comma before another."""

    start: int
    end: int


def parts_of(path: Path, settings: Settings) -> list[Part]:
    """Return the parts, in order. There are none unless the file is a HAR in plain UTF-8."""
    with path.open("rb") as file:
        preamble = file.read(_LONGEST_PREAMBLE)
        opening = _first_entry_in(preamble)
        if opening is None or not _is_read_as_har(FileHead(preamble[:HEAD_BYTES])):
            return []
        return list(_parts_from(opening, file, settings))


def _parts_from(first_opening: re.Match[bytes], file: BufferedReader, settings: Settings) -> Iterator[Part]:
    """Yield the parts from the first entry on. Each ends with a comma before an entry that opens as that one does."""
    # The reader refuses an entry that is far past the body limit, so no part may hold one.
    longest = min(_LONGEST_PART, settings.max_body_bytes)
    shortest = min(PART_BYTES, longest // 2)
    separator = re.compile(rb",\s{0,80}(?=%b)" % re.escape(first_opening[0]))
    start = first_opening.start()
    while True:
        end = _end_of_next_separator(separator, file, start + shortest, start + longest)
        if end is None:
            return
        yield Part(start, end)
        start = end


def _is_read_as_har(head: FileHead) -> bool:
    readers = candidates(head)
    return bool(readers) and readers[0].name == "har" and not unsupported_files.of_stream(head)


def _first_entry_in(preamble: bytes) -> re.Match[bytes] | None:
    """Return the opening of the first item of `log.entries`."""
    key = _ENTRIES_KEY.search(preamble)
    if key is None:
        return None
    # The key may belong to some other object. It is the log's if a dummy entry and three brackets complete the text
    # as a HAR, such as `{"log": {"entries": [0]}}`.
    closed_early = preamble[: key.end()] + b"0]}}"
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if json.loads(closed_early)["log"]["entries"] == [0]:
            return _OPENING.match(preamble, key.end())
    return None


def _end_of_next_separator(separator: re.Pattern[bytes], file: BufferedReader, start: int, limit: int) -> int | None:
    """Return the position after the first separator from `start` on, or None.

    The search gives up after the chunk that reaches `limit`, so the position may lie a little past it.
    """
    for position in range(start, limit, _SEARCH_BYTES):
        file.seek(position)
        chunk = file.read(_SEARCH_BYTES + _LONGEST_SEPARATOR)
        match = separator.search(chunk)
        if match:
            return position + match.end()
        if not chunk:
            break
    return None


def read_part(part: Part, context: ReadContext) -> list[Exchange] | None:
    """Return the exchanges in a part of the file `context.path`, or None if it is not a run of well-formed entries."""
    context.attachment = partial(read_file_beside, context)
    with context.path.open("rb") as file:
        file.seek(part.start)
        data = file.read(part.end - part.start)
    without_comma = memoryview(data)[: data.rfind(b",")]
    entries = parse_items(b"".join((b"[", without_comma, b"]")), Entry)
    if entries is None:
        return None
    return list(read_entries(read_entry, entries, context))
