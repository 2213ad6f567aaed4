"""HTTP/3 (RFC 9114) from decrypted QUIC streams. pylsqpack decodes the headers, which tshark before 4.2 cannot."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.model import Headers
from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.half_stream import HalfStream, Range

from .transaction import Coded, RawMessage, Transaction

_DATA, _HEADERS, _SETTINGS = 0, 1, 4
_CONTROL_STREAM, _ENCODER_STREAM = 0, 2
_TABLE_CAPACITY = 1
_LARGEST_TABLE = 1 << 24
_MOST_BLOCKED = 1 << 12
_UNREAD = "its headers could not be decoded: packets of the connection are missing"


class _Frame(NamedTuple):
    kind: int
    start: int
    payload: Range
    missing: int


class _Block(NamedTuple):
    frame: int
    stream: int
    sent: RawMessage
    payload: Range


def _varint(flow: HalfStream, position: int) -> tuple[int, int]:
    """Its value and end. IndexError where it is cut off."""
    size = 1 << (flow.data[position] >> 6)
    if position + size > flow.unbroken_until(position):
        raise IndexError
    return int.from_bytes(flow.data[position : position + size]) & ((1 << (8 * size - 2)) - 1), position + size


def _frames(flow: HalfStream, position: int = 0) -> Iterator[_Frame]:
    offset = position
    with suppress(IndexError):
        while flow.offset_of(position) == offset:
            kind, after = _varint(flow, position)
            length, after = _varint(flow, after)
            end, missing = flow.advance(after, length)
            yield _Frame(kind, position, (after, end), missing)
            position, offset = end, offset + after - position + length


def _one_way(connection: Connection, sender: int, kind: int) -> HalfStream | None:
    flows = (connection.half_stream(layer, sender) for layer in connection.layers if layer >= 0 and layer & 2)
    return next((flow for flow in flows if flow and flow.data[0] == kind and not flow.lost_within(0, 0)), None)


def _table_capacity(control: HalfStream | None) -> int:
    """What this side allows its peer's encoder. Header blocks count modulo a number that comes from it."""
    settings = next(_frames(control, 1), None) if control else None
    if control and settings and settings.kind == _SETTINGS:
        at, end = settings.payload
        with suppress(IndexError):
            while at < end:
                name, at = _varint(control, at)
                value, at = _varint(control, at)
                if name == _TABLE_CAPACITY:
                    return min(value, _LARGEST_TABLE)
    return 0


def transactions(connection: Connection) -> list[Transaction]:
    controls = [_one_way(connection, sender, _CONTROL_STREAM) for sender in (0, 1)]
    if not any(control and control.data[1:2] == bytes([_SETTINGS]) for control in controls):
        return []
    found = {
        layer: Transaction("HTTP/3", 0, stream_id=layer) for layer in connection.layers if layer >= 0 and layer % 4 == 0
    }
    for sender in (0, 1):
        blocks: list[_Block] = []
        for layer, transaction in found.items():
            sent = _sent(connection.half_stream(layer, sender), layer, blocks)
            if sender:
                transaction.response = sent
            else:
                transaction.request = sent
        encoder = _one_way(connection, sender, _ENCODER_STREAM)
        _decode(blocks, encoder, _table_capacity(controls[1 - sender]))
    return [transaction for transaction in found.values() if transaction.sides]


def _sent(flow: HalfStream, stream: int, blocks: list[_Block]) -> RawMessage | None:
    if not flow:
        return None
    sent, end = RawMessage(flow, extents=[(0, len(flow))]), 0
    for frame in _frames(flow):
        end = frame.payload[1]
        if frame.kind == _DATA:
            sent.content.append(frame.payload)
            sent.missing += frame.missing
        elif frame.kind == _HEADERS and not frame.missing:
            blocks.append(_Block(flow.piece_at(end - 1).frame, stream, sent, frame.payload))
        elif frame.kind == _HEADERS:
            sent.coded.append(Coded(flow, [frame.payload], None))
    sent.finished = flow.closed and end == len(flow) and bool(sent.missing or not flow.gaps)
    if end < len(flow):
        sent.coded.append(Coded(flow, [(end, len(flow))], None))
    return sent


def _decode(blocks: list[_Block], encoder: HalfStream | None, capacity: int) -> None:
    decoded = _Decoder(encoder, capacity).read(sorted(blocks, key=lambda block: block.frame))
    for block in blocks:
        sent, headers = block.sent, decoded.get((block.stream, block.payload))
        text = None if headers is None else "\n".join(map(": ".join, headers)).encode()
        sent.coded.append(Coded(sent.flow, [block.payload], text))
        if encoder:
            # Which of the table's entries a block uses is not known, so each stands for the whole table.
            sent.coded.append(Coded(encoder, [(1, len(encoder))], text))
        if headers is None:
            sent.parse_error = _UNREAD
        elif (sent.content and block.payload[0] > sent.content[0][0]) or (sent.headers and (sent.status or 200) >= 200):
            sent.trailers += headers
        else:
            sent.headers = headers


class _Decoder:
    """Feeds the table's updates only as far as each block needs, so that no entry is evicted before its use."""

    def __init__(self, encoder: HalfStream | None, capacity: int) -> None:
        import pylsqpack

        self._qpack = pylsqpack.Decoder(capacity, _MOST_BLOCKED)
        parts = encoder.parts([(1, encoder.unbroken_until(0))]) if encoder else ()
        self._updates = [(part.frame, encoder.data[part.start : part.end]) for part in parts if encoder][::-1]

    def read(self, blocks: list[_Block]) -> dict[tuple[int, Range], Headers]:
        decoded = {}
        for number, block in enumerate(blocks):
            # pylsqpack's errors are ValueErrors. A stream id is only its key for a block, so each gets its own.
            with suppress(ValueError):
                while self._updates and self._updates[-1][0] < block.frame:
                    self._qpack.feed_encoder(self._updates.pop()[1])
                pairs = self._block(number * 4, block.sent.flow.read([block.payload]))
                decoded[block.stream, block.payload] = [(to_text(k), to_text(v)) for k, v in pairs]
        return decoded

    def _block(self, key: int, data: bytes) -> list[tuple[bytes, bytes]]:
        import pylsqpack

        try:
            return self._qpack.feed_header(key, data)[1]
        except pylsqpack.StreamBlocked:
            while self._updates:
                if key in self._qpack.feed_encoder(self._updates.pop()[1]):
                    return self._qpack.resume_header(key)[1]
            raise
