"""Writes a flow in mitmproxy's format, taking its bodies from disk. mitmproxy's own writer needs them in memory.

The format is typed netstrings: a length, a colon, the payload, and a byte for its type.
"""

import os
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from mitmproxy.io import tnetstring  # type: ignore[import-not-found]

_BYTES = b","
_LIST = b"]"
_DICT = b"}"
_IN_MEMORY_BYTES = 1 << 20
_COPY_BYTES = 1 << 20


class Buffer:
    """Growing data, which moves to a temporary file in `folder` once it is large."""

    def __init__(self, folder: Path) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self.size = 0

    def append(self, data: bytes) -> None:
        self._file.write(data)
        self.size += len(data)

    def append_item(self, value: Any) -> None:
        """Add the value as a typed netstring, to a buffer that holds the items of a list."""
        self.append(tnetstring.dumps(value))

    def truncate(self, size: int) -> None:
        self.size = min(size, self.size)
        self._file.seek(self.size)
        self._file.truncate()

    def copy_start(self, size: int, stream: IO[bytes]) -> None:
        """Write the first `size` bytes to the stream."""
        self._file.seek(0)
        for start in range(0, size, _COPY_BYTES):
            stream.write(self._file.read(min(_COPY_BYTES, size - start)))
        self._file.seek(0, os.SEEK_END)  # for the next `append`

    def close(self) -> None:
        self._file.close()


class Excerpt(NamedTuple):
    """The first `size` bytes of a buffer, as a value in a flow's state."""

    buffer: Buffer
    size: int
    is_list: bool = False


def write_flow(state: dict[str, Any], stream: IO[bytes]) -> None:
    for piece in _pieces(state):
        if isinstance(piece, Excerpt):
            piece.buffer.copy_start(piece.size, stream)
        else:
            stream.write(piece)


def _pieces(value: Any) -> list[bytes | Excerpt]:
    """Return the value as a typed netstring, in pieces. An excerpt stays a piece, so that it is not read yet."""
    if isinstance(value, Excerpt):
        type_byte = _LIST if value.is_list else _BYTES
        return [b"%d:" % value.size, value, type_byte]
    if not _holds_excerpt(value):
        return [tnetstring.dumps(value)]
    # What is left is a dictionary with an excerpt somewhere inside it.
    payload: list[bytes | Excerpt] = []
    for key, item in value.items():
        payload += _pieces(key) + _pieces(item)
    size = sum(piece.size if isinstance(piece, Excerpt) else len(piece) for piece in payload)
    return [b"%d:" % size, *payload, _DICT]


def _holds_excerpt(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_excerpt, value.values()))
    return isinstance(value, Excerpt)
