"""Decodes HPACK header blocks (RFC 7541), even where the capture missed the start of the connection.

The `hpack` package's decoder refuses a whole block for one unknown table entry and reports no positions, so only its
integer and Huffman decoding and its static table are used.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hpack.exceptions import HPACKDecodingError
from hpack.hpack import decode_integer
from hpack.huffman_table import decode_huffman
from hpack.table import HeaderTable

from capsift.content.text import to_text
from capsift.model import Headers

UNKNOWN_NAME = "(unknown)"
_UNKNOWN_ENTRY = (UNKNOWN_NAME, "")
_STATIC_TABLE = [(name.decode(), value.decode()) for name, value in HeaderTable.STATIC_TABLE]
_MAX_ENTRIES = 1 << 15
_LONGEST_HEADER_LIST = 1 << 20
_OVERHEAD_PER_HEADER = 32

# The highest set bit of a field's first byte tells its representation. The bits below it start an integer.
_INDEXED = 0x80
_LITERAL_WITH_INDEXING = 0x40
_TABLE_SIZE_UPDATE = 0x20
# In the first byte of a string.
_HUFFMAN = 0x80


class EncodedRange(NamedTuple):
    """A range of a header block whose bytes do not show its text, so that a search of the bytes would miss it."""

    start: int
    end: int
    text: bytes | None
    """The decoded text, or None if the range could not be read."""


@dataclass
class DecodedBlock:
    headers: Headers = field(default_factory=list)
    encoded: list[EncodedRange] = field(default_factory=list)
    """Each Huffman-coded string, and whatever could not be read."""
    is_complete: bool = True


class _Cursor:
    """Reads the integers and strings of a block. Raises HPACKDecodingError or IndexError where it breaks off."""

    def __init__(self, data: bytes, encoded: list[EncodedRange]) -> None:
        self.data = memoryview(data)
        self.position = 0
        self._encoded = encoded

    def peek(self) -> int:
        return self.data[self.position]

    def integer(self, prefix_bits: int) -> int:
        """Read an integer that starts in the lowest `prefix_bits` bits of the current byte."""
        value, size = decode_integer(self.data[self.position :], prefix_bits)
        self.position += size
        return int(value)

    def string(self) -> str:
        """Read a string. If it is Huffman-coded, its range and its text are added to `encoded`."""
        is_huffman_coded = self.peek() & _HUFFMAN
        length = self.integer(prefix_bits=7)
        start = self.position
        self.position += length
        if self.position > len(self.data):
            raise HPACKDecodingError("the string breaks off")
        text = bytes(self.data[start : self.position])
        if is_huffman_coded:
            text = decode_huffman(text)
            self._encoded.append(EncodedRange(start, self.position, text))
        return to_text(text)


class BlockReader:
    """Decodes the header blocks of one direction of a connection.

    The dynamic table is indexed from its newest entry, so the entries that were captured keep their right indexes even
    if older ones were missed.
    """

    def __init__(self) -> None:
        self._dynamic_table: deque[tuple[str, str]] = deque(maxlen=_MAX_ENTRIES)

    def forget(self) -> None:
        """Empty the dynamic table. Call this after lost bytes, which may have added entries and shifted the indexes."""
        self._dynamic_table.clear()

    def read(self, data: bytes) -> DecodedBlock:
        """Decode a header block, and update the dynamic table with it.

        The block is marked as incomplete if it breaks off, is too long, or uses table entries that were not captured.
        """
        block = DecodedBlock()
        list_size = 0
        for header in self._read_headers(data, block):
            name, value = header
            list_size += len(name) + len(value) + _OVERHEAD_PER_HEADER
            is_list_too_long = list_size >= _LONGEST_HEADER_LIST
            if is_list_too_long or header == _UNKNOWN_ENTRY:
                block.is_complete = False
                continue  # the remaining fields may still change the table
            if name == UNKNOWN_NAME:  # its value is known, and is worth keeping
                block.is_complete = False
            block.headers.append(header)
        return block

    def _read_headers(self, data: bytes, block: DecodedBlock) -> Iterator[tuple[str, str]]:
        """Yield the headers up to the first field that cannot be read. The rest is noted in `block` as unreadable."""
        cursor = _Cursor(data, block.encoded)
        while cursor.position < len(data):
            field_start = cursor.position
            try:
                header = self._read_field(cursor)
            except (HPACKDecodingError, IndexError):
                block.encoded.append(EncodedRange(field_start, len(data), None))
                block.is_complete = False
                self.forget()
                return
            if header is not None:
                yield header

    def _read_field(self, cursor: _Cursor) -> tuple[str, str] | None:
        """Return the next header. None for a change of the table's size."""
        first_byte = cursor.peek()
        if first_byte & _INDEXED:
            return self._entry(cursor.integer(prefix_bits=7))
        if first_byte & _LITERAL_WITH_INDEXING:
            header = self._read_literal(cursor, prefix_bits=6)
            self._dynamic_table.appendleft(header)
            return header
        if first_byte & _TABLE_SIZE_UPDATE:
            cursor.integer(prefix_bits=5)  # skips the new size: entries kept past their eviction shift no index
            return None
        return self._read_literal(cursor, prefix_bits=4)  # one that is not added to the table

    def _read_literal(self, cursor: _Cursor, prefix_bits: int) -> tuple[str, str]:
        name_index = cursor.integer(prefix_bits)
        if name_index:
            name, _ = self._entry(name_index)
        else:
            name = cursor.string()
        return name, cursor.string()

    def _entry(self, index: int) -> tuple[str, str]:
        """Return the name and the value at this index.

        Indexes count from 1, through the static table and then the dynamic one.
        """
        if 0 < index <= len(_STATIC_TABLE):
            return _STATIC_TABLE[index - 1]
        position = index - len(_STATIC_TABLE) - 1
        if 0 <= position < len(self._dynamic_table):
            return self._dynamic_table[position]
        return _UNKNOWN_ENTRY
