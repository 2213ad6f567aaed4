"""Bytes together with a mask of those that are secret, and the ways to print them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capsift.framing.half_stream import Range
from capsift.redaction.finder import Span
from capsift.redaction.reply_types import Redacted

HIDDEN = "<REDACTED>"
"""Replaces a part of a secret, or bytes that hold one. Unlike the placeholder of a whole secret, it has no id."""
SECRET = b"\1"
"""The mask of one secret byte."""

_SECRET_RUN = re.compile(rb"\x01+")
_UNPRINTABLE_BYTE = re.compile(rb"[^ -~]")
_BYTES_PER_LINE = 16
_HEX_COLUMN_WIDTH = 3 * _BYTES_PER_LINE - 1


class MaskedBytes(NamedTuple):
    data: bytes
    mask: bytes
    """As long as `data`: 1 for a secret byte, otherwise 0."""

    @classmethod
    def from_spans(cls, data: bytes, spans: Iterable[Span], first_position: int = 0) -> "MaskedBytes":
        """Return the data with the spans masked. Each span must lie within the data.

        The spans may count from the start of a longer stream, in which `data[0]` is at `first_position`.
        """
        mask = bytearray(len(data))
        for span in spans:
            mask[span.start - first_position : span.end - first_position] = SECRET * (span.end - span.start)
        return cls(data, bytes(mask))

    def slice(self, start: int, end: int) -> "MaskedBytes":
        return MaskedBytes(self.data[start:end], self.mask[start:end])

    def also_hiding(self, start: int, mask: bytes) -> "MaskedBytes":
        """Return a copy that also hides the bytes that `mask` marks, with `mask[0]` applying to `data[start]`."""
        end = start + len(mask)
        # Read as two large integers, the masks are combined without a loop over their bytes.
        either = int.from_bytes(self.mask[start:end]) | int.from_bytes(mask)
        return MaskedBytes(self.data, self.mask[:start] + either.to_bytes(len(mask)) + self.mask[end:])

    def masks_of(self, part: bytes) -> Iterator[bytes]:
        """Yield the mask of each occurrence of `part` in the data."""
        start = self.data.find(part) if part else -1
        while start >= 0:
            yield self.mask[start : start + len(part)]
            start = self.data.find(part, start + 1)

    @property
    def has_secret(self) -> bool:
        return SECRET in self.mask

    def secret_ranges(self) -> list[Range]:
        return [run.span() for run in _SECRET_RUN.finditer(self.mask)]

    def visible_parts(self) -> list[bytes]:
        """Return the bytes before, between and after the secret ranges. The first and the last part may be empty."""
        parts = []
        position = 0
        for start, end in self.secret_ranges():
            parts.append(self.data[position:start])
            position = end
        parts.append(self.data[position:])
        return parts

    def hex(self, separator: str = "") -> Redacted:
        """Return the data as hex digits, with `**` for each secret byte."""
        pairs = [f"{byte:02x}" for byte in self.data]
        for start, end in self.secret_ranges():
            pairs[start:end] = ["**"] * (end - start)
        return Redacted(separator.join(pairs))

    def ascii(self) -> Redacted:
        """Return the data as printable characters, with `*` for each secret byte."""
        characters = list(printable(self.data))
        for start, end in self.secret_ranges():
            characters[start:end] = "*" * (end - start)
        return Redacted("".join(characters))

    def hex_dump(self, first_offset: int = 0) -> Iterator[Redacted]:
        for start in range(0, len(self.data), _BYTES_PER_LINE):
            line = self.slice(start, start + _BYTES_PER_LINE)
            yield Redacted(f"{first_offset + start:04x}  {line.hex(' '):{_HEX_COLUMN_WIDTH}}  {line.ascii()}")


def printable(data: bytes) -> str:
    """Return the data as ASCII text, with a dot for each byte that cannot be printed."""
    return _UNPRINTABLE_BYTE.sub(b".", data).decode()
