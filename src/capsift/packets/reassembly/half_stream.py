"""What one side of a connection sent, in order, with the frames that carried it and the bytes that were lost.

A *position* counts the captured bytes in `Flow.data`. An *offset* is a sequence number, so it counts lost bytes too.
"""

import mmap
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
_MOST_IN_MEMORY = 16 << 20

Range = tuple[int, int]


class Segment(NamedTuple):
    frame: int
    time: float
    offset: int
    data: bytes
    flags: int = 0
    ack: int | None = None
    size: int = 0
    """The length on the wire, where the snapshot length kept less."""


class Piece(NamedTuple):
    """The positions that one frame carried. It may repeat the end of the piece before it."""

    start: int
    end: int
    frame: int
    time: float
    ack: int | None


class Gap(NamedTuple):
    position: int
    size: int
    lost_so_far: int


class HalfStream:
    def __init__(self, segments: Iterable[Segment] = (), *, origin: int | None = None) -> None:
        """`segments` come sorted by offset, then frame. `origin` is the first offset, where no SYN would tell it."""
        self.pieces: list[Piece] = []
        self.repeats: list[Piece] = []
        """Retransmissions that brought nothing new."""
        self.gaps: list[Gap] = []
        self.has_start = origin is not None
        self.opening: Segment | None = None
        self.closing: Segment | None = None
        self.reset = False
        self._origin, self._size, self._lost = origin, 0, 0
        self.data = _joined(self._new_bytes(segments))

    def __len__(self) -> int:
        return self._size

    @property
    def closed(self) -> bool:
        return self.closing is not None

    def _new_bytes(self, segments: Iterable[Segment]) -> Iterator[bytes]:
        furthest = None
        for segment in segments:
            self._note_flags(segment)
            if segment.flags & RST or not (segment.data or segment.size or segment.flags & FIN):
                continue
            if self._origin is None:
                self._origin = segment.offset
            reach = segment.offset + max(segment.size, len(segment.data))
            furthest = reach if furthest is None else max(furthest, reach)
            if segment.data:
                yield self._place(segment)
        if furthest is not None:
            self._lose_until(furthest)

    def _note_flags(self, segment: Segment) -> None:
        if segment.flags & SYN and not self.opening and not self._size:
            self.opening, self._origin, self.has_start = segment, segment.offset, True
        if segment.flags & FIN and not self.closing:
            self.closing = segment
        self.reset |= bool(segment.flags & RST)

    def _lose_until(self, offset: int) -> int:
        """Returns how far the offset lies before the end of what is known."""
        ahead = offset - ((self._origin or 0) + self._size + self._lost)
        if ahead > 0:
            self._lost += ahead
            self.gaps.append(Gap(self._size, ahead, self._lost))
        return max(-ahead, 0)

    def _place(self, segment: Segment) -> bytes:
        overlap = self._lose_until(segment.offset)
        start = self._size - overlap
        piece = Piece(max(start, 0), max(start + len(segment.data), 0), segment.frame, segment.time, segment.ack)
        (self.pieces if piece.end > self._size else self.repeats).append(piece)
        self._size = max(self._size, piece.end)
        return segment.data[overlap:]

    def offset_of(self, position: int) -> int:
        return (self._origin or 0) + position + self._lost_before(bisect_right(self.gaps, position, key=_position))

    def _lost_before(self, gap_number: int) -> int:
        return self.gaps[gap_number - 1].lost_so_far if gap_number else 0

    def lost_within(self, start: int, end: int) -> int:
        """Lost bytes that lay at these positions, both edges included."""
        first, last = bisect_left(self.gaps, start, key=_position), bisect_right(self.gaps, end, key=_position)
        return self._lost_before(last) - self._lost_before(first) if last > first else 0

    def unbroken_until(self, position: int) -> int:
        """Where the first gap after the byte at this position lies, or the end."""
        following = bisect_right(self.gaps, position, key=_position)
        return self.gaps[following].position if following < len(self.gaps) else self._size

    def advance(self, position: int, length: int) -> tuple[int, int]:
        """Where `length` bytes that follow the byte before `position` end, and how many of them were not captured."""
        start, left = position, length
        for number in range(bisect_left(self.gaps, position, key=_position), len(self.gaps)):
            gap = self.gaps[number]
            if gap.position - position >= left:
                break
            left -= min(gap.position - position + gap.size, left)
            position = gap.position
        end = min(position + left, self._size)
        return end, length - (end - start)

    def piece_at(self, position: int) -> Piece:
        return self.pieces[min(bisect_right(self.pieces, position, key=_end), len(self.pieces) - 1)]

    def parts(self, ranges: Iterable[Range]) -> Iterator[Piece]:
        """The ranges, divided among the frames that first brought them."""
        for start, end in ranges:
            number = bisect_right(self.pieces, start, key=_end)
            while start < end and number < len(self.pieces):
                _, piece_end, frame, time, ack = self.pieces[number]
                yield Piece(start, min(piece_end, end), frame, time, ack)
                start, number = piece_end, number + 1

    def read(self, ranges: Iterable[Range], most: int | None = None) -> bytes:
        chunks, room = [], self._size if most is None else most
        for start, end in ranges:
            chunks.append(self.data[start : min(end, start + room)])
            room -= len(chunks[-1])
        return b"".join(chunks)


def within(ranges: list[Range], start: int, end: int) -> list[Range]:
    """The positions of `[start:end]` of the bytes that these ranges make when joined."""
    found = []
    for first, last in ranges:
        if start < last - first and end > 0:
            found.append((first + max(start, 0), min(first + end, last)))
        start, end = start - (last - first), end - (last - first)
    return found


def _position(gap: Gap) -> int:
    return gap.position


def _end(piece: Piece) -> int:
    return piece.end


def _joined(chunks: Iterator[bytes]) -> bytes | mmap.mmap:
    """A long download is mapped from a nameless file, so that it takes no memory of its own."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        if size > _MOST_IN_MEMORY:
            with tempfile.TemporaryFile() as file:
                file.writelines(held)
                file.writelines(chunks)
                file.flush()
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return b"".join(held)
