"""Finds whole files inside other bytes. A signature alone is not enough: the structure must be valid to its end."""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from capsift import progress

from .file_ends import Data, archives, documents, images, media, programs

_MALFORMED = (struct.error, IndexError, zlib.error)
_MAX_FALSE_MATCHES = 1000
"""A format that searches ahead is given up after this many false matches, which could otherwise take quadratic time."""


class Carved(NamedTuple):
    start: int
    end: int
    extension: str


class _Format(NamedTuple):
    signature: bytes
    find_end: Callable[[Data, int, int], int | None]
    """Takes the data, the file's start and a limit for its end. Returns the end, or None if it is invalid."""
    searches_ahead: bool = False
    """Whether a false match may cost a search through all the data that follows it."""


_FORMATS = {
    "png": _Format(rb"\x89PNG\r\n\x1a\n", images.png),
    "jpg": _Format(rb"\xff\xd8\xff[\xc0-\xef\xfe]", images.jpeg, searches_ahead=True),
    "gif": _Format(rb"GIF8[79]a", images.gif),
    "pdf": _Format(rb"%PDF-\d\.\d", documents.pdf, searches_ahead=True),
    "zip": _Format(rb"PK\x03\x04", archives.zip_archive, searches_ahead=True),
    "gz": _Format(rb"\x1f\x8b\x08[\x00-\x1f]", archives.gzip),
    "7z": _Format(rb"7z\xbc\xaf\x27\x1c", archives.seven_zip),
    # The DOS header has 64 bytes and ends with the offset of the PE header, whose two high bytes are zero.
    "exe": _Format(rb"MZ.{60}\x00\x00", programs.windows_program),
    "elf": _Format(rb"\x7fELF[\x01\x02][\x01\x02]\x01", programs.elf),
    "webp": _Format(rb"RIFF....WEBP", media.riff),
    "wav": _Format(rb"RIFF....WAVE", media.riff),
}
_SIGNATURES = {extension: re.compile(file_format.signature, re.DOTALL) for extension, file_format in _FORMATS.items()}


def carve(data: Data, start: int, end: int, largest: int) -> Iterator[Carved]:
    """Yield the files of up to `largest` bytes between these positions, but none that lies inside another."""
    carved_until = start
    false_matches: Counter[str] = Counter()
    for file_start, extension in _signature_matches(data, start, end):
        if file_start < carved_until or false_matches[extension] > _MAX_FALSE_MATCHES:
            continue
        progress.checkpoint()
        file_format = _FORMATS[extension]
        file_end = _checked_end(file_format, data, file_start, limit=min(end, file_start + largest))
        if file_end is None:
            if file_format.searches_ahead:
                false_matches[extension] += 1
            continue
        carved_until = file_end
        yield Carved(file_start, file_end, extension)


def _signature_matches(data: Data, start: int, end: int) -> list[tuple[int, str]]:
    """Return the position and the extension of each signature, in order."""
    matches = []
    for extension, signature in _SIGNATURES.items():
        matches += [(match.start(), extension) for match in signature.finditer(data, start, end)]
    return sorted(matches)


def _checked_end(file_format: _Format, data: Data, start: int, limit: int) -> int | None:
    try:
        end = file_format.find_end(data, start, limit)
    except _MALFORMED:
        return None
    if end is not None and start < end <= limit:
        return end
    return None
