"""Describes some frames as byte ranges of their file, so that another machine can copy them out itself."""

from array import array
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from .file_layout import Layout

_COPY_BYTES = 1 << 20


class ByteRanges(NamedTuple):
    """Stretches of a pcap or pcapng file that together make a capture of their own."""

    file: Path
    bounds: bytes
    """Packed numbers: the first range's start and end, then the second's, and so on."""

    def copy_to(self, target: Path) -> None:
        bounds = array("Q", self.bounds)
        with self.file.open("rb") as source, target.open("wb") as copy:
            for start, end in zip(bounds[::2], bounds[1::2], strict=True):
                source.seek(start)
                for position in range(start, end, _COPY_BYTES):
                    copy.write(source.read(min(end - position, _COPY_BYTES)))


def byte_ranges(layout: Layout, frames: Iterable[int]) -> ByteRanges:
    """Return the ranges of these frames and of the file's header blocks. Adjacent records make one range.

    The ranges lie in `layout.plain`, which is a copy if the capture is not an uncompressed pcap or pcapng file.
    """
    records = [*layout.facts.header_blocks, *map(layout.record_of, frames)]
    bounds = array("Q")
    for offset, size in sorted(records, key=attrgetter("offset")):
        continues_last_range = bounds and bounds[-1] == offset
        if continues_last_range:
            bounds[-1] += size
        else:
            bounds.extend((offset, offset + size))
    return ByteRanges(layout.plain, bounds.tobytes())
