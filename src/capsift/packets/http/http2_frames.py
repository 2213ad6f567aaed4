"""Finds HTTP/2 frames (RFC 9113) in a half stream, also without the preface or after lost bytes."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, HalfStreams, Range

from .hpack_reader import BlockReader

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
STREAM_ID_MASK = 0x7FFFFFFF  # the top bit of the four bytes is reserved

END_STREAM = 0x01
END_HEADERS = 0x04
_ACK = 0x01
_PADDED = 0x08
_HAS_PRIORITY = 0x20

# Three bytes of length and one of type, the flags, and the stream id.
_HEADER = struct.Struct("!IBI")
_PRIORITY_SIZE = 5
_LONGEST_PLAUSIBLE_FRAME = 1 << 20
_PLAUSIBLE_STREAM_IDS = range(1 << 24)
_FRAMES_TO_CONFIRM = 4
_MIN_FRAMES_WITHOUT_HEADERS = 2
_MAX_PACKETS_TRIED = 64
_MAX_FRAMES_TRIED = 64


class FrameType(IntEnum):
    DATA = 0
    HEADERS = 1
    PRIORITY = 2
    RST_STREAM = 3
    SETTINGS = 4
    PUSH_PROMISE = 5
    PING = 6
    GOAWAY = 7
    WINDOW_UPDATE = 8
    CONTINUATION = 9


_DEFINED_FLAGS: dict[int, int] = {
    FrameType.DATA: END_STREAM | _PADDED,
    FrameType.HEADERS: END_STREAM | END_HEADERS | _PADDED | _HAS_PRIORITY,
    FrameType.PRIORITY: 0,
    FrameType.RST_STREAM: 0,
    FrameType.SETTINGS: _ACK,
    FrameType.PUSH_PROMISE: END_HEADERS | _PADDED,
    FrameType.PING: _ACK,
    FrameType.GOAWAY: 0,
    FrameType.WINDOW_UPDATE: 0,
    FrameType.CONTINUATION: END_HEADERS,
}
_FIXED_LENGTHS: dict[int, int] = {
    FrameType.PRIORITY: _PRIORITY_SIZE,
    FrameType.RST_STREAM: 4,
    FrameType.PING: 8,
    FrameType.WINDOW_UPDATE: 4,
}
_CONNECTION_FRAME_TYPES = (FrameType.SETTINGS, FrameType.PING, FrameType.GOAWAY)


class Frame(NamedTuple):
    type: int
    flags: int
    stream_id: int
    length: int
    """The length of its payload, as its header states it."""
    start: int
    end: int
    missing: int
    """Bytes of its payload that were not captured."""

    @property
    def is_plausible(self) -> bool:
        """Whether the header could be that of a real frame, rather than arbitrary bytes."""
        if self.type not in _DEFINED_FLAGS:
            return False
        undefined_flags = self.flags & ~_DEFINED_FLAGS[self.type]
        if undefined_flags or self.length > _LONGEST_PLAUSIBLE_FRAME:
            return False
        if self.type in _FIXED_LENGTHS and self.length != _FIXED_LENGTHS[self.type]:
            return False
        if self.type in _CONNECTION_FRAME_TYPES:
            return self.stream_id == 0
        if self.stream_id == 0:
            return self.type == FrameType.WINDOW_UPDATE
        return self.stream_id in _PLAUSIBLE_STREAM_IDS

    def payload(self, stream: HalfStream) -> Range:
        """Return the range of the frame's payload, without padding and priority.

        With both, the header is followed by the padding's size in one byte, the priority, the payload and the padding.
        """
        header_end = self.start + _HEADER.size
        prefix_size = 0
        padding_size = 0
        is_padded = self.flags & _PADDED and self.type != FrameType.CONTINUATION
        if is_padded and header_end < self.end:
            prefix_size += 1
            if not self.missing:  # otherwise the padding may be among the missing bytes
                padding_size = stream.data[header_end]
        if self.type == FrameType.HEADERS and self.flags & _HAS_PRIORITY:
            prefix_size += _PRIORITY_SIZE
        payload_start = header_end + prefix_size
        return payload_start, max(payload_start, self.end - padding_size)


def frames_from(stream: HalfStream, position: int) -> Iterator[Frame]:
    """Yield frames from this position on, until the header of the next one was not captured."""
    # A position counts captured bytes, and an offset counts lost ones too.
    expected_offset = stream.offset_of(position)
    while True:
        begins_in_gap = stream.offset_of(position) != expected_offset
        if begins_in_gap or position + _HEADER.size > stream.unbroken_until(position):
            return
        length_and_type, flags, stream_id = _HEADER.unpack_from(stream.data, position)
        length, frame_type = divmod(length_and_type, 256)
        end, missing = stream.advance(position + _HEADER.size, length)
        yield Frame(frame_type, flags, stream_id & STREAM_ID_MASK, length, position, end, missing)
        position = end
        expected_offset += _HEADER.size + length


def _is_frame_start(stream: HalfStream, position: int) -> bool:
    """Return whether a whole frame seems to begin here: it and the next few must all be plausible."""
    frames = list(islice(frames_from(stream, position), _FRAMES_TO_CONFIRM))
    if not frames or frames[0].missing:
        return False
    return all(frame.is_plausible for frame in frames)


def next_frame_start(stream: HalfStream, position: int, max_packets: int | None = None) -> int | None:
    """Return the position of the next frame, or None.

    Only the starts of packets are tried, since senders put most frames there.
    """
    for part in islice(stream.parts([(position, len(stream))]), max_packets):
        if _is_frame_start(stream, part.start):
            return part.start
    return None


def client_of(streams: HalfStreams, likely: int) -> int | None:
    """Return which stream (0 or 1) is the HTTP/2 client's, or `likely` if unclear. None if this is not HTTP/2.

    The preface tells best. Without it, the first headers of a request or a response tell.
    """
    for sender, stream in enumerate(streams):
        if stream.starts_with(PREFACE):
            return sender
    for sender, stream in enumerate(streams):
        for names in _first_header_names(stream):
            if ":method" in names:
                return sender
            if ":status" in names:
                return 1 - sender
    if _was_joined_late(streams):
        return likely
    return None


def _first_header_names(stream: HalfStream) -> Iterator[set[str]]:
    """Yield the names in each of the stream's first header blocks."""
    max_packets = 1 if stream.has_first_bytes else _MAX_PACKETS_TRIED
    start = next_frame_start(stream, 0, max_packets)
    if start is None:
        return
    for frame in islice(frames_from(stream, start), _MAX_FRAMES_TRIED):
        if frame.type == FrameType.HEADERS and frame.is_plausible:
            block = BlockReader().read(stream.read([frame.payload(stream)]))
            yield {name for name, _ in block.headers}


def _was_joined_late(streams: HalfStreams) -> bool:
    """Return whether the capture seems to begin in the middle of an HTTP/2 connection.

    Each direction that has data must lack its start and begin with plausible frames. The two directions together must
    have at least `_MIN_FRAMES_WITHOUT_HEADERS` frames.
    """
    frame_count = 0
    for stream in streams:
        if not stream:
            continue
        if stream.has_start or not _is_frame_start(stream, 0):
            return False
        frame_count += len(list(islice(frames_from(stream, 0), _MIN_FRAMES_WITHOUT_HEADERS)))
    return frame_count >= _MIN_FRAMES_WITHOUT_HEADERS
