"""Reads the WebSocket messages of a Fiddler session.

Its `_w.txt` is a series of records: header lines, a blank line, and one frame as it was on the wire.
"""

import re
from collections.abc import Iterator

from capsift.content.websocket_frames import BrokenStream, WebSocketReader, accepts_deflate
from capsift.model import SIDES, Exchange, Side

from .malformed_entries import UNREADABLE_MESSAGES
from .read_context import ReadContext
from .tolerant_values import timestamp

# Such as `Request-Length: 12`, then other header lines (`ID: 1`, `DoneRead: ...`), and the blank line.
_RECORD_HEAD = re.compile(
    rb"(?P<sender>Request|Response)-Length: *(?P<size>\d{1,12})\r?\n(?P<lines>(?:[ -~]{1,200}\r?\n){0,20})\r?\n"
)
_TIME_READ = re.compile(rb"DoneRead: *([!-~]+)")


def add_websocket_messages(exchange: Exchange, records: bytes, context: ReadContext) -> None:
    """Add the messages up to any damage, which is then named in the exchange's `parse_error`."""
    if not records.strip():
        return
    try:
        _read_records(exchange, records, context.settings.max_body_bytes)
    except BrokenStream:
        exchange.parse_error = "; ".join(filter(None, [exchange.parse_error, UNREADABLE_MESSAGES]))


def _read_records(exchange: Exchange, records: bytes, limit: int) -> None:
    is_deflated = accepts_deflate(exchange.response.header("sec-websocket-extensions"))
    readers = {side: WebSocketReader(side, is_deflated, limit) for side in SIDES}
    for side, time, frame in _frames_in(records):
        for message in readers[side].feed(frame, time):
            exchange.messages.append(message)


def _frames_in(records: bytes) -> Iterator[tuple[Side, float | None, bytes]]:
    """Yield the sender, the time and the frame of each record. Raises BrokenStream at the first damage."""
    previous_end = 0
    while True:
        head = _RECORD_HEAD.search(records, previous_end)
        if not head:
            break
        # Other text may come before the first record, but only white space between two.
        is_after_damage = previous_end > 0 and records[previous_end : head.start()].strip()
        frame_end = head.end() + int(head["size"])
        if is_after_damage or frame_end > len(records):
            raise BrokenStream
        side: Side = "request" if head["sender"] == b"Request" else "response"
        yield side, _time_in(head["lines"]), records[head.end() : frame_end]
        previous_end = frame_end
    if records[previous_end:].strip():
        raise BrokenStream


def _time_in(header_lines: bytes) -> float | None:
    time_read = _TIME_READ.search(header_lines)
    return timestamp(time_read[1].decode()) if time_read else None
