"""From turns to the exchanges that every tool works on."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.content_encoding import unpack
from capsift.content.websocket import BrokenStream, MessageReader, accepts_deflate
from capsift.formats.values import build_url
from capsift.model import SIDES, Body, BodyState, Exchange, Headers, Message, Side, Timings, WebSocketMessage
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.packets.reassembly.half_stream import Piece, Range

from . import framers
from .transaction import RawMessage, Transaction

_WAITED_FOR_CONNECTION_S = 0.005


def exchanges(connection: Connection, limit: int) -> Iterator[Exchange]:
    """`limit` is the size of the largest body."""
    for number, (layer, transaction) in enumerate(framers.transactions(connection)):
        exchange = exchange_of(connection, layer, transaction, limit)
        if number == 0:
            _add_handshakes(exchange, connection, layer, transaction.client)
        yield exchange


def exchange_of(connection: Connection, layer: int, transaction: Transaction, limit: int) -> Exchange:
    request, response = transaction.request, transaction.response
    exchange = Exchange(request.header(":method") if request else "", _url(connection, layer, transaction))
    exchange.request, exchange.response = (_message(sent, transaction, limit) for sent in (request, response))
    exchange.http_version, exchange.comment = transaction.version, "pushed by the server" if transaction.pushed else ""
    exchange.client_address = str(connection.ends[transaction.client])
    exchange.server_address = connection.ends[1 - transaction.client].address
    if response:
        exchange.status, exchange.reason = response.status, response.header(":reason")
    parse_errors = [
        f"{side}: {s.parse_error}" for side, s in zip(SIDES, (request, response), strict=True) if s and s.parse_error
    ]
    parse_errors += [] if exchange.method else ["the request's headers were not captured"]
    if transaction.is_websocket:
        parse_errors += _add_messages(exchange, transaction, limit)
    elif exchange.method == "CONNECT" and (exchange.status or 0) // 100 == 2:
        exchange.tunnel = layer != WIRE or TLS not in connection.layers
    exchange.parse_error = "; ".join(parse_errors)
    _add_outcome(exchange, connection, layer, transaction)
    _add_times(exchange, request.parts() if request else [], response.parts() if response else [])
    return exchange


def first_frame(exchange: Exchange) -> int:
    return (exchange.request_frames or exchange.response_frames)[0]


def _url(connection: Connection, layer: int, transaction: Transaction) -> str:
    request = transaction.request or RawMessage(transaction.sides[0].flow)
    scheme = "http" if layer == WIRE else "https"
    scheme = scheme.replace("http", "ws") if transaction.is_websocket else scheme
    target = request.header(":path") or request.header(":target")
    if target.lower().startswith(("http://", "https://", "ftp://", "ws://")):
        return target
    authority = request.header(":authority") or request.header("host")
    if request.header(":method") == "CONNECT" and not request.header(":protocol"):
        return f"https://{(target or authority).removesuffix(':443')}"
    target = target if target.startswith("/") else "" if target in ("", "*") else f"/{target}"
    return (
        f"{scheme}://{authority}{target}"
        if authority
        else build_url(scheme, *connection.ends[1 - transaction.client], target)
    )


def _plain(headers: Headers, transaction: Transaction) -> Headers:
    """Without pseudo-headers, and with the crumbs of a cookie header joined, as any other version would send it."""
    kept = [header for header in headers if not header[0].startswith(":")]
    crumbs = [value for name, value in kept if name == "cookie"]
    if len(crumbs) < 2 or transaction.version.startswith("HTTP/1"):
        return kept
    first = kept.index(("cookie", crumbs[0]))
    return [*kept[:first], ("cookie", "; ".join(crumbs)), *(header for header in kept[first:] if header[0] != "cookie")]


def _message(sent: RawMessage | None, transaction: Transaction, limit: int) -> Message:
    if not sent:
        return Message()
    body = Body() if transaction.is_websocket else body_of(sent, limit)
    return Message(
        _plain(sent.headers, transaction), body, sent.header("content-type"), _plain(sent.trailers, transaction)
    )


def codings_of(sent: RawMessage) -> str:
    names = f"{sent.header('content-encoding')},{sent.header('transfer-encoding')}".lower().split(",")
    return ",".join(name for name in map(str.strip, names) if name not in ("", "chunked", "identity"))


def body_of(sent: RawMessage, limit: int) -> Body:
    codings, ranges = codings_of(sent), sent.content
    if codings and sent.missing and ranges:
        intact = sent.flow.unbroken_until(ranges[0][0] - 1)  # nothing after a hole can be decompressed
        ranges = [(start, min(end, intact)) for start, end in ranges if start < intact]
    data = sent.flow.read(ranges, limit + 1)
    body = unpack(data, codings, limit, maybe_decoded=False)
    if sent.missing or not _has_ended(sent, len(data)):
        body.state = BodyState.CUT if body.data else BodyState.NOT_CAPTURED
        body.note = f"{sent.missing} bytes of it were not captured" if sent.missing else "its end was not captured"
    return body


def _has_ended(sent: RawMessage, size: int) -> bool:
    """Whether a body of this size is all that was sent."""
    length = sent.header("content-length")
    if length == str(size):
        return True
    if sent.finished:
        return not (sent.parse_error and length and size)
    return not (size or length or sent.parse_error)


class WebSocketChunk(NamedTuple):
    """The WebSocket messages that ended in some bytes. None of them, if those could not be read."""

    ranges: list[Range]
    messages: list[WebSocketMessage] | None
    frame: int


def websocket_messages(transaction: Transaction, side: Side, limit: int) -> Iterator[WebSocketChunk]:
    sent = transaction.request if side == "request" else transaction.response
    if not (sent and sent.content and transaction.response):
        return
    is_deflated = accepts_deflate(transaction.response.header("sec-websocket-extensions"))
    flow, reader = sent.flow, MessageReader(side, is_deflated, limit)
    intact = flow.unbroken_until(sent.content[0][0] - 1)
    pending: list[Range] = []
    frame = 0
    for start, end, frame, time, _ in flow.parts(sent.content):
        pending.append((start, end))
        messages: list[WebSocketMessage] = []
        try:
            messages.extend(reader.feed(flow.data[start:end], time) if end <= intact else ())
        except BrokenStream:
            intact = -1
        if messages:
            yield WebSocketChunk(pending, messages, frame)
            pending = []
    if pending and pending[-1][1] > intact:
        yield WebSocketChunk(pending, None, frame)


def _add_messages(exchange: Exchange, transaction: Transaction, limit: int) -> list[str]:
    said = sorted((s for side in SIDES for s in websocket_messages(transaction, side, limit)), key=lambda s: s.frame)
    exchange.messages = [message for part in said for message in part.messages or ()]
    broke = any(part.messages is None for part in said)
    return ["WebSocket messages after lost, damaged or oversized data could not be read"] if broke else []


def _add_outcome(exchange: Exchange, connection: Connection, layer: int, transaction: Transaction) -> None:
    response = transaction.response
    if response and (response.finished or transaction.is_websocket):
        return
    wire = connection.half_streams(WIRE)
    from_server = wire[1 - transaction.client]
    exchange.error = transaction.error
    if response or transaction.error:
        return
    if transaction.response_lost or (layer == TLS and from_server.gaps) or not (from_server.opening or from_server):
        exchange.response.body = Body(state=BodyState.NOT_CAPTURED, note="the response is not in the capture")
    elif any(flow.reset for flow in wire):
        exchange.error = "the connection was reset before a response"
    elif any(flow.closed for flow in wire):
        exchange.error = "the connection was closed before a response"
    else:
        exchange.in_flight = True


def _add_times(exchange: Exchange, sent: list[Piece], received: list[Piece]) -> None:
    exchange.request_frames = sorted({part.frame for part in sent})
    exchange.response_frames = sorted({part.frame for part in received})
    start = exchange.started = min(part.time for part in sent or received)
    if sent and received:
        answered, end = min(part.time for part in received), max(part.time for part in received)
        answered, end = max(answered, start), max(end, start)
        # A response may begin before the request has ended, as in a gRPC stream.
        asked = max(part.time for part in sent if part.time <= answered)
        send, wait, receive = (_ms(a, b) for a, b in ((start, asked), (asked, answered), (answered, end)))
        exchange.timings, exchange.duration_ms = Timings(send=send, wait=wait, receive=receive), _ms(start, end)


def _add_handshakes(exchange: Exchange, connection: Connection, layer: int, client: int) -> None:
    """Only a request that waited for its connection is charged with it; browsers also open them ahead of need."""
    sent, received = connection.half_stream(WIRE, client), connection.half_stream(WIRE, 1 - client)
    timings, asked = exchange.timings, exchange.started
    if not (timings and asked and sent.opening and received.opening):
        return
    opened, accepted = sent.opening.time, received.opening.time
    ready = max((part.time for part in received.pieces if part.time <= asked), default=accepted)
    if opened <= accepted <= asked < ready + _WAITED_FOR_CONNECTION_S:
        timings.connect = _ms(opened, accepted if layer == TLS else asked)
        timings.tls = _ms(accepted, asked) if layer == TLS else 0
        exchange.started, exchange.duration_ms = opened, round((exchange.duration_ms or 0) + _ms(opened, asked), 3)


def _ms(start: float, end: float) -> float:
    return round((end - start) * 1000, 3)
