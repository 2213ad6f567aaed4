"""Decodes the header blocks of HTTP/3 with pylsqpack, since tshark before 4.2 cannot."""

from collections import deque
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.framing.half_stream import HalfStream, Range
from capsift.framing.http_transaction import RawMessage
from capsift.model import Headers

from .http3_frames import AFTER_STREAM_TYPE

_MAX_BLOCKED_STREAMS = 1 << 12
_REQUEST_STREAM_ID_STEP = 4


class HeaderBlock(NamedTuple):
    last_packet: int
    """The number of the captured frame that completed it."""
    message: RawMessage
    payload: Range


class _TableUpdate(NamedTuple):
    packet: int
    data: bytes


class QpackDecoder:
    """Decodes the header blocks of one direction.

    Updates to the dynamic table are applied only as far as each block needs, so no entry is evicted before its use.
    """

    def __init__(self, encoder: HalfStream | None, capacity: int) -> None:
        import pylsqpack

        self._qpack = pylsqpack.Decoder(capacity, _MAX_BLOCKED_STREAMS)
        self._next_key = 0
        self._updates: deque[_TableUpdate] = deque()
        if encoder:
            for part in encoder.parts([(AFTER_STREAM_TYPE, encoder.unbroken_until(0))]):
                self._updates.append(_TableUpdate(part.frame, encoder.data[part.start : part.end]))

    def decode_all(self, blocks: list[HeaderBlock]) -> list[Headers | None]:
        """Return each block's headers, in the order given. None stands for a block that cannot be decoded."""
        decoded: list[Headers | None] = [None] * len(blocks)
        # The table changes with time, so the blocks must be decoded in the order in which they arrived.
        for number in sorted(range(len(blocks)), key=lambda number: blocks[number].last_packet):
            decoded[number] = self._decode(blocks[number])
        return decoded

    def _decode(self, block: HeaderBlock) -> Headers | None:
        """Return the block's headers, or None if it cannot be decoded."""
        # To pylsqpack a stream id is only the key of a block, so each block gets its own.
        key = self._next_key
        self._next_key += _REQUEST_STREAM_ID_STEP
        try:
            while self._updates and self._updates[0].packet < block.last_packet:
                self._qpack.feed_encoder(self._updates.popleft().data)
            pairs = self._feed_block(key, block.message.stream.read([block.payload]))
        except ValueError:  # the base class of pylsqpack's errors
            return None
        return [(to_text(name), to_text(value)) for name, value in pairs]

    def _feed_block(self, key: int, data: bytes) -> list[tuple[bytes, bytes]]:
        """Decode a block. If it needs table entries that arrived after it, apply further updates until it has them."""
        import pylsqpack

        try:
            _, headers = self._qpack.feed_header(key, data)
            return headers
        except pylsqpack.StreamBlocked:
            while self._updates:
                unblocked = self._qpack.feed_encoder(self._updates.popleft().data)
                if key in unblocked:
                    _, headers = self._qpack.resume_header(key)
                    return headers
            raise
