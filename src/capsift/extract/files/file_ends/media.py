"""Finds the end of a RIFF file, the container of WebP and WAV."""

import re

from . import Data

_RIFF_CHUNK_HEADER_SIZE = 8
_RIFF_HEADER_SIZE = 12
_RIFF_CHUNK_ID = re.compile(rb"[\w ]{4}")


def riff(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a RIFF file.

    The header states the size, and the chunks must fill exactly that. Each is padded to an even length.
    """
    end = start + _RIFF_CHUNK_HEADER_SIZE + _riff_chunk_size(data, start)
    position = start + _RIFF_HEADER_SIZE
    if not position < end <= limit:
        return None
    while position < end and _RIFF_CHUNK_ID.fullmatch(data[position : position + 4]):
        size = _riff_chunk_size(data, position)
        position += _RIFF_CHUNK_HEADER_SIZE + size + size % 2
    # The last chunk's padding may be missing.
    if position in (end, end + 1):
        return end
    return None


def _riff_chunk_size(data: Data, start: int) -> int:
    return int.from_bytes(data[start + 4 : start + _RIFF_CHUNK_HEADER_SIZE], "little")
