"""HTTP/2 (RFC 9113), recognised by its frames on any port."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from capsift.packets.reassembly.half_stream import HalfStream, Range, within

from .hpack_reader import BlockReader
from .transaction import Coded, RawMessage, Transaction

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HEADER = struct.Struct("!IBI")
_END_STREAM, _END_HEADERS, _PADDED, _PRIORITY = 0x01, 0x04, 0x08, 0x20
_ERRORS = (
    "NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT STREAM_CLOSED FRAME_SIZE_ERROR "
    "REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR ENHANCE_YOUR_CALM INADEQUATE_SECURITY HTTP_1_1_REQUIRED"
).split()
_PIECES_TRIED = 64
_CHAIN = 4


class Kind(IntEnum):
    DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)


_FLAGS = (0x09, 0x2D, 0, 0, 0x01, 0x0C, 0x01, 0, 0, 0x04)
_LENGTHS = {Kind.PRIORITY: 5, Kind.RST_STREAM: 4, Kind.PING: 8, Kind.WINDOW_UPDATE: 4}


class _Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    length: int
    start: int
    end: int
    missing: int

    @property
    def is_plausible(self) -> bool:
        if self.kind >= len(_FLAGS) or self.flags & ~_FLAGS[self.kind] or self.length > 1 << 20:
            return False
        if self.length != _LENGTHS.get(Kind(self.kind), self.length) or self.stream >= 1 << 24:
            return False
        is_general = self.kind in (Kind.SETTINGS, Kind.PING, Kind.GOAWAY)
        return self.kind == Kind.WINDOW_UPDATE or is_general == (self.stream == 0)


def _chain(flow: HalfStream, position: int) -> Iterator[_Frame]:
    """Frames for as long as each begins where the last one ended."""
    offset = flow.offset_of(position)
    while flow.offset_of(position) == offset and position + _HEADER.size <= flow.unbroken_until(position):
        word, flags, stream = _HEADER.unpack_from(flow.data, position)
        length = word >> 8
        end, missing = flow.advance(position + _HEADER.size, length)
        yield _Frame(word & 0xFF, flags, stream & 0x7FFFFFFF, length, position, end, missing)
        position, offset = end, offset + _HEADER.size + length


def _starts_chain(flow: HalfStream, position: int) -> bool:
    frames = list(islice(_chain(flow, position), _CHAIN))
    return bool(frames) and not frames[0].missing and all(frame.is_plausible for frame in frames)


def _next_chain(flow: HalfStream, position: int, tries: int | None = None) -> int | None:
    """Senders start most packets with a frame, so that is where one is looked for."""
    starts = (part.start for part in islice(flow.parts([(position, len(flow))]), tries))
    return next((start for start in starts if _starts_chain(flow, start)), None)


def client_of(flows: tuple[HalfStream, HalfStream], likely: int) -> int | None:
    """The sender that speaks as an HTTP/2 client, if this is HTTP/2."""
    for sender, flow in enumerate(flows):
        if flow.data[: len(PREFACE)] == PREFACE:
            return sender
    for sender, flow in enumerate(flows):
        is_whole = flow.has_start and not flow.lost_within(0, 0)
        if (start := _next_chain(flow, 0, 1 if is_whole else _PIECES_TRIED)) is not None:
            for frame in islice(_chain(flow, start), _PIECES_TRIED):
                if frame.kind == Kind.HEADERS and frame.is_plausible:
                    block = BlockReader().read(flow.read([_payload(flow, frame)]))
                    names = {name for name, _ in block.headers}
                    if names & {":method", ":status"}:
                        return sender if ":method" in names else 1 - sender
    # Joined too late for any header, it still shows in frames that fit each other.
    speakers = [flow for flow in flows if flow]
    if any(flow.has_start or not _starts_chain(flow, 0) for flow in speakers):
        return None
    return likely if sum(1 for flow in speakers for _ in islice(_chain(flow, 0), 2)) > 1 else None


def _payload(flow: HalfStream, frame: _Frame) -> Range:
    start, end = frame.start + _HEADER.size, frame.end
    if frame.flags & _PADDED and frame.kind != Kind.CONTINUATION and start < end:
        start, end = start + 1, end - (0 if frame.missing else flow.data[start])
    if frame.kind == Kind.HEADERS and frame.flags & _PRIORITY:
        start += 5
    return start, max(start, end)


def transactions(
    flows: tuple[HalfStream, HalfStream], client: int, starts: Range = (0, 0), upgraded: RawMessage | None = None
) -> list[Transaction]:
    found = {1: Transaction("HTTP/2", client, upgraded, stream_id=1)} if upgraded else {}
    _Side(flows[client], found, client, is_client=True).read(starts[0])
    _Side(flows[1 - client], found, client, is_client=False).read(starts[1])
    for transaction in found.values():
        transaction.response_lost = not transaction.response and bool(flows[1 - client].gaps)
    return [transaction for transaction in found.values() if transaction.sides]


class _Side:
    def __init__(self, flow: HalfStream, found: dict[int, Transaction], client: int, is_client: bool) -> None:
        self._flow, self._found, self._client, self._is_client = flow, found, client, is_client
        self._blocks = BlockReader()
        self._fragments: list[_Frame] = []
        self._open: dict[int, RawMessage] = {}

    def read(self, start: int) -> None:
        flow = self._flow
        position: int | None = start
        if flow.data[start : start + len(PREFACE)] == PREFACE:
            position = start + len(PREFACE)
        elif not flow.has_start or flow.lost_within(start, start):
            position = _next_chain(flow, start)
        while position is not None:
            end = position + 1
            for frame in _chain(flow, position):
                self._take(frame)
                end = frame.end
            self._end_block()
            self._blocks.forget()
            position = _next_chain(flow, end) if flow.lost_within(position, len(flow)) else None
            for sent in self._open.values() if position is not None else ():
                sent.parse_error = "packets were lost while it was sent"

    def _turn(self, stream: int) -> Transaction:
        if stream not in self._found:
            self._found[stream] = Transaction("HTTP/2", self._client, stream_id=stream)
        return self._found[stream]

    def _sent(self, stream: int) -> RawMessage:
        transaction = self._turn(stream)
        if self._is_client:
            sent = transaction.request = transaction.request or RawMessage(self._flow)
        else:
            sent = transaction.response = transaction.response or RawMessage(self._flow)
        self._open[stream] = sent
        return sent

    def _take(self, frame: _Frame) -> None:
        if frame.kind != Kind.CONTINUATION:
            self._end_block()
        if not frame.stream:
            return
        if frame.kind in (Kind.HEADERS, Kind.PUSH_PROMISE) or (frame.kind == Kind.CONTINUATION and self._fragments):
            self._fragments.append(frame)
        elif frame.kind == Kind.DATA:
            sent = self._sent(frame.stream)
            sent.extents.append((frame.start, frame.end))
            sent.content.append(_payload(self._flow, frame))
            sent.missing += frame.missing
            self._note_end(frame, sent)
        elif frame.kind == Kind.RST_STREAM and (code := int.from_bytes(self._flow.read([_payload(self._flow, frame)]))):
            name = _ERRORS[code] if code < len(_ERRORS) else f"error {code}"
            sender = "client" if self._is_client else "server"
            self._turn(frame.stream).error = f"the {sender} reset the stream ({name})"

    def _note_end(self, frame: _Frame, sent: RawMessage) -> None:
        if frame.flags & _END_STREAM:
            sent.finished = True
            self._open.pop(frame.stream, None)

    def _end_block(self) -> None:
        frames, self._fragments = self._fragments, []
        if not frames:
            return
        flow, first = self._flow, frames[0]
        ranges = [_payload(flow, frame) for frame in frames]
        if first.kind == Kind.PUSH_PROMISE:
            (start, end), sent = ranges[0], RawMessage(flow, finished=True)
            transaction = self._turn(int.from_bytes(flow.data[start : start + 4]) & 0x7FFFFFFF)
            transaction.request, transaction.pushed, ranges[0] = sent, True, (min(start + 4, end), end)
        else:
            sent = self._sent(first.stream)
            self._note_end(first, sent)
        intact = flow.unbroken_until(first.start)
        block = self._blocks.read(flow.read((start, min(end, intact)) for start, end in ranges))
        sent.add_block(block.headers)
        sent.extents += [(frame.start, frame.end) for frame in frames]
        sent.coded += [Coded(flow, within(ranges, start, end), text) for start, end, text in block.coded]
        if frames[-1].missing or intact < frames[-1].end:
            sent.coded.append(Coded(flow, ranges, None))
            self._blocks.forget()
        if not block.whole or frames[-1].missing or not frames[-1].flags & _END_HEADERS:
            sent.parse_error = "some of its headers rest on packets that were not captured"
