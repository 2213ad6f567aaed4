"""Reads the WebSocket messages of a transaction, and keeps the place of each."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.websocket_frames import BrokenStream, WebSocketReader, accepts_deflate
from capsift.framing.half_stream import HalfStream, Range
from capsift.framing.http_transaction import Transaction
from capsift.model import Side, WebSocketMessage


class WebSocketChunk(NamedTuple):
    """A stretch of the bytes that one side sent, and the WebSocket messages that ended in it."""

    ranges: list[Range]
    messages: list[WebSocketMessage] | None
    """None if the bytes could not be read."""
    frame: int
    """The last frame that carried them."""
    is_unfinished: bool = False
    """Whether the chunk is unreadable only because the stream ends within a message."""


def websocket_chunks(transaction: Transaction, side: Side, max_message_bytes: int) -> Iterator[WebSocketChunk]:
    """Yield the chunks that one side sent.

    A chunk has all the packets of its messages, so a packet that ends one message and begins another is in two chunks.
    Everything after lost or damaged bytes is one last chunk without messages, and so is a message that never ends.
    """
    raw = transaction.message(side)
    if not raw or not raw.content or not transaction.response:
        return
    is_deflated = accepts_deflate(transaction.response.header("sec-websocket-extensions"))
    yield from _ChunkReader(WebSocketReader(side, is_deflated, max_message_bytes), raw.stream, raw.content).chunks()


class _ChunkReader:
    """Feeds one side's packets to a `WebSocketReader`, and keeps track of the bytes that each message came in."""

    def __init__(self, reader: WebSocketReader, stream: HalfStream, content: list[Range]) -> None:
        self._reader = reader
        self._stream = stream
        content_start, _ = content[0]
        # Only a gap after the given byte counts. Giving the byte before the content finds a gap at its very start too.
        self._intact_until = stream.unbroken_until(content_start - 1)
        self._unread = deque(stream.parts(content))
        self._last_frame = self._unread[-1].frame if self._unread else 0
        self._pending: list[Range] = []
        """The bytes of the next chunk that have been read."""
        self._is_broken = False

    def chunks(self) -> Iterator[WebSocketChunk]:
        while self._unread and not self._is_stuck():
            chunk = self._read_part()
            if chunk:
                yield chunk

        if self._is_stuck():
            rest = self._pending + [(part.start, part.end) for part in self._unread]
            if rest:
                yield WebSocketChunk(rest, messages=None, frame=self._last_frame)
            return
        if self._reader.is_within_message:
            yield WebSocketChunk(self._pending, messages=None, frame=self._last_frame, is_unfinished=True)

    def _is_stuck(self) -> bool:
        """Return whether damaged bytes, or a gap before the next packet, keep the rest from being read."""
        is_at_gap = bool(self._unread) and self._unread[0].end > self._intact_until
        return self._is_broken or is_at_gap

    def _read_part(self) -> WebSocketChunk | None:
        """Read the next packet's bytes. Returns a chunk if any message ends in them."""
        part = self._unread.popleft()
        self._pending.append((part.start, part.end))
        messages = self._feed(self._stream.data[part.start : part.end], part.time)
        if not messages:
            return None
        chunk = WebSocketChunk(self._pending, messages, part.frame)
        # If a further message has begun in this packet, the packet belongs to the next chunk too.
        self._pending = [(part.start, part.end)] if self._reader.is_within_message else []
        return chunk

    def _feed(self, data: bytes, time: float) -> list[WebSocketMessage]:
        """Return the messages that end in these bytes, up to any damage."""
        messages = []
        try:
            for message in self._reader.feed(data, time):
                messages.append(message)  # noqa: PERF402 - those before an error are kept
        except BrokenStream:
            self._is_broken = True
        return messages
