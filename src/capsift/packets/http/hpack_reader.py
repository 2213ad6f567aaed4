"""HPACK (RFC 7541) for a reader that may have missed the start.

The `hpack` package's decoder refuses a whole block for one unknown table entry and tells no positions, so only its
codes and its static table are used.
"""

from collections import deque
from typing import NamedTuple

from hpack.exceptions import HPACKDecodingError
from hpack.hpack import decode_integer
from hpack.huffman_table import decode_huffman
from hpack.table import HeaderTable

from capsift.content.text import to_text
from capsift.model import Headers

_STATIC = [(name.decode(), value.decode()) for name, value in HeaderTable.STATIC_TABLE]
_MOST_ENTRIES = 1 << 15
_LONGEST_LIST = 1 << 20
UNKNOWN_NAME = "(unknown)"


class Block(NamedTuple):
    headers: Headers
    coded: list[tuple[int, int, bytes | None]]
    """Start, end and text of each Huffman-coded value, and of whatever could not be read."""
    whole: bool


class BlockReader:
    """For one direction. Entries count from the newest, so those seen are right even if older ones were missed."""

    def __init__(self) -> None:
        self._table: deque[tuple[str, str]] = deque(maxlen=_MOST_ENTRIES)

    def forget(self) -> None:
        """Bytes were lost, which may have added entries."""
        self._table.clear()

    def read(self, data: bytes) -> Block:
        block, at, size, whole = Block([], [], True), 0, 0, True
        try:
            while at < len(data):
                header, at = self._field(memoryview(data), at, block)
                if header:
                    whole &= header[0] != UNKNOWN_NAME
                    size += len(header[0]) + len(header[1]) + 32
                    if header != (UNKNOWN_NAME, "") and size < _LONGEST_LIST:
                        block.headers.append(header)
        except (HPACKDecodingError, IndexError):
            block.coded.append((at, len(data), None))
            whole = False
            self.forget()
        return block._replace(whole=whole and size < _LONGEST_LIST)

    def _field(self, data: memoryview, at: int, block: Block) -> tuple[tuple[str, str] | None, int]:
        first = data[at]
        index, used = decode_integer(data[at:], 7 if first & 0x80 else 6 if first & 0x40 else 5 if first & 0x20 else 4)
        at += used
        if first & 0x80:
            return self._entry(index), at
        if first & 0x60 == 0x20:  # a change of the table's size
            return None, at
        name, at = (self._entry(index)[0], at) if index else _string(data, at, block)
        value, at = _string(data, at, block)
        if first & 0x40:
            self._table.appendleft((name, value))
        return (name, value), at

    def _entry(self, index: int) -> tuple[str, str]:
        if 0 < index <= len(_STATIC):
            return _STATIC[index - 1]
        index -= len(_STATIC) + 1
        return self._table[index] if 0 <= index < len(self._table) else (UNKNOWN_NAME, "")


def _string(data: memoryview, at: int, block: Block) -> tuple[str, int]:
    length, used = decode_integer(data[at:], 7)
    start, end = at + used, at + used + length
    if end > len(data):
        raise HPACKDecodingError("the string breaks off")
    text = bytes(data[start:end])
    if data[at] & 0x80:
        text = decode_huffman(text)
        block.coded.append((start, end, text))
    return to_text(text), end
