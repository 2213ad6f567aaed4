"""Reads the WebSocket messages of a transaction, and keeps the place of each."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.websocket_frames import BrokenStream, WebSocketReader, accepts_deflate
from capsift.framing.half_stream import Piece, Range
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
    """Whether it is unreadable only because the stream ends within a message."""


def websocket_chunks(transaction: Transaction, side: Side, max_message_bytes: int) -> Iterator[WebSocketChunk]:
    """Yield the chunks that one side sent.

    A chunk has all the packets of its messages, so a packet that ends one message and begins another is in two chunks.
    Everything after lost or damaged bytes is one last chunk without messages, and so is a message that never ends.
    """
    raw = transaction.message(side)
    if not raw or not raw.content or not transaction.response:
        return
    is_deflated = accepts_deflate(transaction.response.header("sec-websocket-extensions"))
    reader = WebSocketReader(side, is_deflated, max_message_bytes)
    content_start, _ = raw.content[0]
    intact_until = raw.stream.unbroken_until(content_start - 1)  # from the byte before, to see a gap at the start
    parts = list(raw.stream.parts(raw.content))

    pending: list[Range] = []  # the bytes of the next chunk
    for number, part in enumerate(parts):
        if part.end > intact_until:
            yield from _unreadable_rest(pending, parts[number:], parts[-1].frame)
            return
        pending.append((part.start, part.end))
        messages, can_go_on = _feed(reader, raw.stream.data[part.start : part.end], part.time)
        if messages:
            yield WebSocketChunk(pending, messages, part.frame)
            pending = [(part.start, part.end)] if reader.is_within_message else []
        if not can_go_on:
            yield from _unreadable_rest(pending, parts[number + 1 :], parts[-1].frame)
            return
    if reader.is_within_message:
        yield WebSocketChunk(pending, None, parts[-1].frame, is_unfinished=True)


def _unreadable_rest(pending: list[Range], later_parts: list[Piece], last_frame: int) -> Iterator[WebSocketChunk]:
    """Yield one chunk without messages for all these bytes, if there are any."""
    ranges = pending + [(part.start, part.end) for part in later_parts]
    if ranges:
        yield WebSocketChunk(ranges, None, last_frame)


def _feed(reader: WebSocketReader, data: bytes, time: float) -> tuple[list[WebSocketMessage], bool]:
    """Return the messages that end in these bytes, and whether the reader can go on after them."""
    messages = []
    try:
        for message in reader.feed(data, time):
            messages.append(message)  # noqa: PERF402 - those before an error are kept
    except BrokenStream:
        return messages, False
    return messages, True
