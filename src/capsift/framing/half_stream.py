"""What one side of a connection sent, in order, with the frames that carried it and the bytes that were lost.

A *position* counts the captured bytes in `HalfStream.data`. An *offset* is a sequence number, so it counts lost bytes
too.
"""

import mmap
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from .tcp_flags import FIN, RST, SYN

_MAX_BYTES_IN_MEMORY = 16 << 20
_BEFORE_ANY_OFFSET = -(1 << 63)

Range = tuple[int, int]
"""The first position, and the one after the last."""


class Segment(NamedTuple):
    frame: int
    time: float
    offset: int
    data: bytes
    flags: int = 0
    ack: int | None = None
    size: int = 0
    """The length on the wire, which is more than that of `data` if the snapshot length cut the packet."""


class Piece(NamedTuple):
    """The positions that one frame carried. It may repeat the end of the piece before it."""

    start: int
    end: int
    frame: int
    time: float
    ack: int | None


class Gap(NamedTuple):
    """Lost bytes, which lay just before the byte at `position`."""

    position: int
    size: int
    lost_so_far: int
    """This gap's bytes and those of all before it."""


_GAP_POSITION = attrgetter("position")
_PIECE_END = attrgetter("end")


class HalfStream:
    def __init__(self, segments: Iterable[Segment] = (), *, origin: int | None = None) -> None:
        """Reassemble the segments, which must be sorted by offset and then by frame.

        `origin` is the offset of the first byte, if that is known without a SYN.
        """
        self.pieces: list[Piece] = []
        self.repeats: list[Piece] = []
        """Retransmissions that brought nothing new."""
        self.gaps: list[Gap] = []
        self.has_start = origin is not None
        """Whether the offset of the first byte that was sent is known, from a SYN or from `origin`."""
        self.opening: Segment | None = None
        """The SYN."""
        self.closing: Segment | None = None
        """The FIN."""
        self.reset = False
        self._origin = origin or 0
        """The offset at which the stream begins: the true start if `has_start`, or else the first captured segment."""
        self._is_origin_set = origin is not None
        self._size = 0
        self._lost = 0
        self.data = _joined(self._new_bytes(segments))

    def _new_bytes(self, segments: Iterable[Segment]) -> Iterator[bytes]:
        """Record each segment's flags and place, and yield the bytes that it adds to the stream.

        A FIN or a cut packet may reach further than any captured byte. Then the stream ends with a gap.
        """
        furthest_end = _BEFORE_ANY_OFFSET
        for segment in segments:
            if segment.flags & (SYN | FIN | RST):
                self._note_flags(segment)
            length = max(segment.size, len(segment.data))
            marks_a_place = length or segment.flags & FIN  # a bare ACK does not
            if segment.flags & RST or not marks_a_place:
                continue

            if not self._is_origin_set:
                self._origin = segment.offset
                self._is_origin_set = True
            end = segment.offset + length
            if end > furthest_end:
                furthest_end = end
            if segment.data:
                yield self._place(segment)
        self._skip_to(furthest_end)

    def _note_flags(self, segment: Segment) -> None:
        if segment.flags & SYN and not self.opening and not self._size:
            self.opening = segment
            self.has_start = True
            self._origin = segment.offset
            self._is_origin_set = True
        if segment.flags & FIN and not self.closing:
            self.closing = segment
        if segment.flags & RST:
            self.reset = True

    def _skip_to(self, offset: int) -> int:
        """Record a gap if the offset lies past the end of the data so far.

        Returns how many bytes from this offset on have been seen already: 0 unless it lies before that end.
        """
        expected_offset = self._origin + self._size + self._lost
        if offset <= expected_offset:
            return expected_offset - offset
        gap_size = offset - expected_offset
        self._lost += gap_size
        self.gaps.append(Gap(self._size, gap_size, self._lost))
        return 0

    def _place(self, segment: Segment) -> bytes:
        """Record the segment as a piece or a repeat, and return those of its bytes that are new."""
        overlap = self._skip_to(segment.offset)
        start = self._size - overlap
        end = start + len(segment.data)
        if start < 0:  # it begins before the first captured byte, as a keep-alive does
            start = 0
            end = max(end, 0)
        piece = Piece(start, end, segment.frame, segment.time, segment.ack)
        if end > self._size:
            self.pieces.append(piece)
            self._size = end
        else:
            self.repeats.append(piece)
        return segment.data[overlap:]

    def __len__(self) -> int:
        return self._size

    @property
    def closed(self) -> bool:
        return self.closing is not None

    @property
    def has_first_bytes(self) -> bool:
        """Whether `data` is known to begin with the first byte that was sent."""
        return self.has_start and not self.lost_at(0)

    def starts_with(self, prefix: bytes, position: int = 0) -> bool:
        return self.data[position : position + len(prefix)] == prefix

    def offset_of(self, position: int) -> int:
        if not self.gaps:
            return self._origin + position
        gaps_before = bisect_right(self.gaps, position, key=_GAP_POSITION)
        return self._origin + position + self._lost_in_first(gaps_before)

    def _lost_in_first(self, gap_count: int) -> int:
        if gap_count == 0:
            return 0
        return self.gaps[gap_count - 1].lost_so_far

    def lost_within(self, start: int, end: int) -> int:
        """Return how many bytes were lost between these positions, both edges included."""
        if not self.gaps:
            return 0
        gaps_before = bisect_left(self.gaps, start, key=_GAP_POSITION)
        gaps_through = bisect_right(self.gaps, end, key=_GAP_POSITION)
        return max(self._lost_in_first(gaps_through) - self._lost_in_first(gaps_before), 0)

    def lost_at(self, position: int) -> int:
        """Return how many bytes were lost just before the byte at this position."""
        return self.lost_within(position, position)

    def unbroken_until(self, position: int) -> int:
        """Return the position of the first gap after the byte at this position, or else the end."""
        if not self.gaps or position >= self.gaps[-1].position:
            return self._size
        return self.gaps[bisect_right(self.gaps, position, key=_GAP_POSITION)].position

    def advance(self, position: int, length: int) -> tuple[int, int]:
        """Skip `length` bytes of the original stream from `position`.

        Returns the new position, and how many of the bytes were not captured.
        If 30 bytes were lost at position 50, `advance(0, 100)` is `(70, 30)`.
        """
        reached = position
        remaining = length
        first_gap_ahead = bisect_left(self.gaps, position, key=_GAP_POSITION)
        for number in range(first_gap_ahead, len(self.gaps)):
            gap = self.gaps[number]
            captured_before_gap = gap.position - reached
            if captured_before_gap >= remaining:
                break
            # The lost bytes count towards the length, but take up no positions.
            remaining = max(remaining - captured_before_gap - gap.size, 0)
            reached = gap.position
        end = min(reached + remaining, self._size)
        captured = end - position
        return end, length - captured

    def piece_at(self, position: int) -> Piece:
        """Return the piece that first brought the byte at this position. Past the end, it is the last piece."""
        number = bisect_right(self.pieces, position, key=_PIECE_END)
        return self.pieces[min(number, len(self.pieces) - 1)]

    def starts_a_piece(self, position: int) -> bool:
        return self.piece_at(position).start == position

    def parts(self, ranges: Iterable[Range]) -> Iterator[Piece]:
        """Yield the ranges, divided among the frames that first brought them."""
        for start, end in ranges:
            number = bisect_right(self.pieces, start, key=_PIECE_END)
            while start < end and number < len(self.pieces):
                piece = self.pieces[number]
                yield Piece(start, min(piece.end, end), piece.frame, piece.time, piece.ack)
                start = piece.end
                number += 1

    def read(self, ranges: Iterable[Range], max_bytes: int | None = None) -> bytes:
        """Return the bytes in the ranges, joined, and no more than `max_bytes` of them."""
        room = self._size if max_bytes is None else max_bytes
        chunks = []
        for start, end in ranges:
            chunk = self.data[start : min(end, start + room)]
            chunks.append(chunk)
            room -= len(chunk)
        return b"".join(chunks)


HalfStreams = tuple[HalfStream, HalfStream]
"""Both directions of a connection, by sender."""


def within(ranges: list[Range], start: int, end: int) -> list[Range]:
    """Map a slice of the ranges' concatenated bytes back to ranges of the stream.

    For example, `within([(10, 13), (20, 25)], 2, 5)` is `[(12, 13), (20, 22)]`.
    """
    mapped = []
    bytes_before = 0
    for range_start, range_end in ranges:
        size = range_end - range_start
        # The slice's bounds, counted from this range's first byte.
        local_start = start - bytes_before
        local_end = end - bytes_before
        if local_start < size and local_end > 0:
            mapped.append((range_start + max(local_start, 0), range_start + min(local_end, size)))
        bytes_before += size
    return mapped


def _joined(chunks: Iterator[bytes]) -> bytes | mmap.mmap:
    """Join the chunks. A large result is memory-mapped from a temporary file instead of being held in memory."""
    held = []
    size = 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        if size > _MAX_BYTES_IN_MEMORY:
            with tempfile.TemporaryFile() as file:
                file.writelines(held)
                file.writelines(chunks)  # all that the loop has not reached
                file.flush()
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return b"".join(held)
