"""A connection as a dialogue."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from mmap import mmap
from typing import Any, Literal, NamedTuple

from capsift.content.decoders import as_text, decode
from capsift.content.field import Content
from capsift.errors import InvalidParameter, NotFound
from capsift.model import SIDES, Exchange, Side
from capsift.packets.capture import PacketCapture
from capsift.packets.http import exchanges, framers
from capsift.packets.reassembly.connections import TLS, WIRE, Connection, Transport
from capsift.packets.reassembly.half_stream import HalfStream, Piece
from capsift.redaction.marks import OwnText
from capsift.redaction.redactor import Redactor

from .connection_redaction import ConnectionRedaction, LoginFinder
from .frame_redaction import HIDDEN, Shown
from .opaque import is_opaque_stream

_TEXT_ROW, _HEX_ROW = 1024, 256
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")


Protocol = Literal["tcp", "udp", "tls", "http", "http2", "http3", "quic"]
_TRANSPORTS: dict[str, Transport] = {"udp": "udp", "quic": "quic", "http3": "quic"}


class Selection(NamedTuple):
    substream: int | None
    as_hex: bool
    pattern: Any


class Row(NamedTuple):
    """Its text is made, and masked, only if it is shown."""

    frame: int
    sender: str
    substream: int | None
    size: int
    text: Callable[[], str]


def is_opaque(content: PacketCapture, protocol: Protocol, stream: int) -> bool:
    def wire() -> list[bytes | mmap]:
        return [flow.data for flow in connection_of(content, protocol, stream, alone=True).half_streams(WIRE)]

    return is_opaque_stream(content.index, _TRANSPORTS.get(protocol, "tcp"), stream, wire)


def connection_of(content: PacketCapture, protocol: Protocol, stream: int, *, alone: bool) -> Connection:
    connection = content.connection(_TRANSPORTS.get(protocol, "tcp"), stream, alone=alone)
    if not connection:
        raise NotFound(
            f"There is no decrypted QUIC connection {stream}. They are numbered by quic.connection.number, and need a "
            "key log (open_capture); protocol=udp shows the datagrams."
        )
    return connection


def follow(
    connection: Connection,
    redactor: Redactor,
    protocol: Protocol,
    selection: Selection,
    limit: int,
    find_logins: LoginFinder,
) -> list[Row]:
    """`limit` is the size of the largest body."""
    substream, as_hex, pattern = selection
    if not protocol.startswith("http"):
        return _byte_rows(
            ConnectionRedaction(connection, redactor, find_logins),
            _layers(connection, protocol, substream),
            as_hex,
            pattern,
        )
    if (rows := _http_rows(connection, redactor, limit, substream, pattern)) is None:
        what = "HTTP that could be read" if substream is None else f"HTTP stream {substream}"
        raise NotFound(f"{connection.label} has no {what}. If it is encrypted, give open_capture a key log.")
    return rows


def _layers(connection: Connection, protocol: Protocol, substream: int | None) -> list[int]:
    if protocol == "quic":
        if substream is not None and substream not in connection.layers:
            held = ", ".join(map(str, connection.layers[:50])) or "none"
            raise NotFound(f"QUIC connection {connection.number} has no stream {substream}. It has: {held}.")
        return [layer for layer in connection.layers if substream in (None, layer)]
    if substream is not None:
        raise InvalidParameter("substream is for http2, http3 and quic. Leave it out.")
    if protocol == "tls" and TLS not in connection.layers:
        raise NotFound(
            f"{connection.label} has no decrypted TLS data. The `tls` table of query_sql says why; give open_capture "
            "a key log, or follow it as tcp."
        )
    return [TLS if protocol == "tls" else WIRE]


def _name(connection: Connection, sender: int) -> str:
    return "client" if sender == connection.client else "server"


def _stretches(connection: Connection, layers: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """Lane, sender, start and end of what one side said before the other spoke, or before bytes were lost."""
    said: list[tuple[int, int, int, Piece]] = []
    for layer in layers:
        for sender, flow in enumerate(connection.half_streams(layer)):
            latest = 0
            for part in flow.parts([(0, len(flow))]):
                latest = max(latest, part.frame)  # bytes that came early wait for those before them
                said.append((latest, layer, sender, part))

    def speaker(item: tuple[int, int, int, Piece]) -> tuple[int, int, int]:
        _, layer, sender, part = item
        is_datagram = connection.transport == "udp"
        return (
            layer,
            sender,
            part.frame if is_datagram else connection.half_stream(layer, sender).unbroken_until(part.start),
        )

    for (layer, sender, _), group in groupby(sorted(said, key=lambda item: item[:3]), speaker):
        parts = [item[3] for item in group]
        yield layer, sender, parts[0].start, parts[-1].end


def _byte_rows(veil: ConnectionRedaction, layers: list[int], as_hex: bool, pattern: Any) -> list[Row]:
    """`pattern` keeps the rows in which a match begins."""
    connection, rows = veil.connection, []
    size = _HEX_ROW if as_hex else _TEXT_ROW
    for layer, sender, start, end in _stretches(connection, layers):
        flow, name, substream = (
            connection.half_stream(layer, sender),
            _name(connection, sender),
            layer if layer >= 0 else None,
        )
        if (lost := flow.lost_within(start, start)) and not pattern:
            note = partial(OwnText, f"[{lost} bytes were not captured]")
            rows.append(Row(flow.piece_at(start).frame, name, substream, 0, note))
        while start < end:
            stop = min(start + size, end)
            while not as_hex and stop < min(end, start + size + 3) and flow.data[stop] & 0xC0 == 0x80:
                stop += 1  # not within a character
            found = pattern and pattern.search(flow.data[start : stop + _TEXT_ROW])
            if not pattern or (found and found.start() < stop - start):
                text = partial(_hex if as_hex else _text, veil, flow, start, stop)
                rows.append(Row(flow.piece_at(start).frame, name, substream, stop - start, text))
            start = stop
    return rows


def _hex(veil: ConnectionRedaction, flow: HalfStream, start: int, end: int) -> str:
    return OwnText("\n".join(Shown.of(flow.data[start:end], veil.spans(flow, start, end), start).dump(start)))


def _text(veil: ConnectionRedaction, flow: HalfStream, start: int, end: int) -> str:
    def readable(first: int, last: int) -> str:
        return _UNPRINTABLE.sub(".", flow.data[first:last].decode(errors="replace"))

    parts, previous = [], None
    for span in veil.spans(flow, start, end):
        if span.start > start or span.value != previous:
            parts += [readable(start, span.start), veil.redactor.placeholder(span.value) if span.value else HIDDEN]
        start, previous = span.end, span.value
    return OwnText("".join(parts) + readable(start, end))


def _http_rows(
    connection: Connection, redactor: Redactor, limit: int, substream: int | None, pattern: Any
) -> list[Row] | None:
    """Messages with their headers and bodies decoded. None if there is no such transaction."""
    rows, has_turns = [], False
    for layer, transaction in framers.transactions(connection):
        if substream in (None, transaction.stream_id):
            has_turns, exchange = True, exchanges.exchange_of(connection, layer, transaction, limit)
            for side, frame, text in _messages(exchange):
                for start in range(0, len(text), _TEXT_ROW):
                    found = pattern and pattern.search(text[start : start + 2 * _TEXT_ROW].encode(errors="replace"))
                    own = text[start : start + _TEXT_ROW].encode(errors="replace")
                    if not pattern or (found and found.start() < len(own)):
                        sender = _name(connection, transaction.client if side == "request" else 1 - transaction.client)
                        rows.append(
                            Row(
                                frame, sender, transaction.stream_id, len(own), partial(_excerpt, redactor, text, start)
                            )
                        )
    return rows if has_turns else None


def _excerpt(redactor: Redactor, text: str, start: int) -> str:
    return OwnText(redactor.excerpt(text, start, start + _TEXT_ROW))


def _messages(exchange: Exchange) -> Iterator[tuple[Side, int, str]]:
    version = exchange.http_version
    lines = f"{exchange.method} {exchange.url} {version}", f"{version} {exchange.status or ''} {exchange.reason}"
    frames = dict(zip(SIDES, (exchange.request_frames, exchange.response_frames), strict=True))
    for (side, message), line in zip(exchange.sides(), lines, strict=True):
        if frames[side]:
            body = as_text(decode(Content.of(message)).shown()) if message.body.data else ""
            gap = "" if message.body.complete else f"[{message.body.note}]"
            rest = filter(None, (body, gap, *map(": ".join, message.trailers)))
            yield side, frames[side][0], "\n".join([line.strip(), *map(": ".join, message.headers), "", *rest])
    for said in exchange.messages:
        yield said.side, (frames[said.side] or [0])[0], as_text(decode(Content(said.data)).shown()) if said.data else ""
