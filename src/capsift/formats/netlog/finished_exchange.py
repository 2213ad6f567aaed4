"""Completes the exchange of an `Attempt` with its times, addresses, bodies and WebSocket messages."""

from capsift.content.content_encoding import unpack
from capsift.content.websocket_frames import BrokenStream, WebSocketReader, accepts_deflate
from capsift.formats import raw_messages
from capsift.formats.http_rules import is_bodiless
from capsift.formats.malformed_entries import UNREADABLE_MESSAGES
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import ms_between, number, timestamp
from capsift.model import REDIRECTS, SIDES, Body, BodyState, Exchange, Timings

from .events import BEGIN, END
from .request_attempt import ABORTED, Attempt
from .tapped_connection import Chunk

_NO_BYTES_NOTE = "The NetLog was recorded without raw bytes, so it has no bodies and no WebSocket messages."
_END_OF_HEAD = b"\r\n\r\n"


def finished_exchange(attempt: Attempt, has_raw_bytes: bool, context: ReadContext) -> Exchange:
    """Complete the attempt's exchange with its times, addresses and bodies, and free the bytes that were collected."""
    exchange = attempt.exchange
    exchange.in_flight = attempt.ended is None
    _add_times(attempt)
    if attempt.connection:
        exchange.client_address = attempt.connection.client_address
        exchange.server_address = attempt.connection.server_address
    _add_content(attempt, has_raw_bytes, context)
    if exchange.error == ABORTED and exchange.status and exchange.response.body.complete:
        exchange.error = ""  # the page cancelled a request that had already finished
    if attempt.tap:
        attempt.tap.is_closed = True
        attempt.tap.chunks = []
    return exchange


def _add_content(attempt: Attempt, has_raw_bytes: bool, context: ReadContext) -> None:
    """Add the bodies or the WebSocket messages, or a note that the log was recorded without them."""
    exchange = attempt.exchange
    if attempt.has_upload:
        exchange.request.body = _request_body(attempt, context)
    if attempt.is_open_websocket:
        _add_websocket_messages(attempt, has_raw_bytes, context)
    else:
        exchange.response.body = _response_body(attempt, has_raw_bytes, context)
    lacks_a_body = BodyState.NOT_CAPTURED in (exchange.request.body.state, exchange.response.body.state)
    if not has_raw_bytes and (lacks_a_body or attempt.is_open_websocket):
        context.note(_NO_BYTES_NOTE)


def _add_times(attempt: Attempt) -> None:
    exchange = attempt.exchange
    exchange.started = timestamp(attempt.started)
    if attempt.ended is not None:
        exchange.duration_ms = ms_between(attempt.started, attempt.ended)
    if attempt.sending is None or attempt.first_byte is None:
        return
    sent = attempt.sent or attempt.sending
    timings = Timings(
        dns=_connecting_ms(attempt, "DNS"),
        connect=_connecting_ms(attempt, "TCP_CONNECT"),
        tls=_connecting_ms(attempt, "SSL_CONNECT"),
        send=ms_between(attempt.sending, sent),
        wait=ms_between(sent, attempt.first_byte),
        receive=ms_between(attempt.first_byte, attempt.ended),
    )
    before_sending = ms_between(attempt.started, attempt.sending)
    timings.blocked = max(before_sending - timings.dns - timings.connect - timings.tls, 0)
    exchange.timings = timings


def _connecting_ms(attempt: Attempt, step: str) -> float:
    """Return how long the request waited for this step of connecting. It is 0 if the connection was already open."""
    times = attempt.connection.times if attempt.connection else {}
    if (step, BEGIN) not in times:
        return 0
    return ms_between(max(times[step, BEGIN], attempt.started), times.get((step, END)))


def _request_body(attempt: Attempt, context: ReadContext) -> Body:
    exchange = attempt.exchange
    if attempt.upload_size == 0:
        return Body()
    if exchange.http_version == "HTTP/3":
        return Body(state=BodyState.NOT_CAPTURED, note="a NetLog has what is sent over QUIC only encrypted")
    sent_bytes = attempt.tap.sent() if attempt.tap else b""
    body = None
    if sent_bytes and exchange.http_version == "HTTP/2":
        coding = exchange.request.header("content-encoding")
        body = raw_messages.stored_body(sent_bytes, exchange.request, coding, context)
    elif sent_bytes:
        body = raw_messages.request_body(sent_bytes, context)
    return body or Body(state=BodyState.NOT_CAPTURED)


def _response_body(attempt: Attempt, has_raw_bytes: bool, context: ReadContext) -> Body:
    exchange = attempt.exchange
    declared_length = number(exchange.response.header("content-length"))
    if not attempt.body:
        return _body_without_bytes(attempt, declared_length, has_raw_bytes)
    body = unpack(bytes(attempt.body), "", context.settings.max_body_bytes)  # Chrome decoded it; this applies the limit
    is_from_cache = attempt.was_read_from_cache and exchange.status == 304
    if is_from_cache:
        body.note = "from the browser's cache"
    # The length of a 304, or of a compressed form, is not that of this body.
    is_length_of_other_form = is_from_cache or exchange.response.header("content-encoding")
    if body.complete and _lacks_bytes(attempt, None if is_length_of_other_form else declared_length):
        body.state = BodyState.CUT
        body.note = "part of it did not arrive, or is not in the log"
    return body


def _lacks_bytes(attempt: Attempt, expected_length: float | None) -> bool:
    """Return whether the log has only a part of the body: by its length if that is known, or else by how it ended."""
    if expected_length is not None:
        return len(attempt.body) < expected_length
    exchange = attempt.exchange
    return bool(exchange.error) or exchange.in_flight or attempt.predates_log or attempt.has_unlogged_bytes


def _body_without_bytes(attempt: Attempt, declared_length: float | None, has_raw_bytes: bool) -> Body:
    """Return a body of which the log has no bytes: either there was none, or it is missing."""
    exchange = attempt.exchange
    if attempt.has_unlogged_bytes:
        return Body(state=BodyState.NOT_CAPTURED)
    if declared_length == 0 or is_bodiless(exchange.method, exchange.status):
        return Body()
    if declared_length is None and exchange.status in REDIRECTS:
        return Body()
    if attempt.was_superseded:
        return Body(state=BodyState.NOT_CAPTURED, note="the browser did not read it")
    has_ended_normally = not exchange.error and not exchange.in_flight
    if declared_length is None and has_raw_bytes and has_ended_normally:  # the log would have shown any bytes
        return Body()
    return Body(state=BodyState.NOT_CAPTURED)


def _add_websocket_messages(attempt: Attempt, has_raw_bytes: bool, context: ReadContext) -> None:
    exchange = attempt.exchange
    sides_with_http2_frames = set(attempt.connection.frames) if attempt.connection else set()
    # Of an HTTP/2 session that is older than the log, only what the client sent can be followed.
    if not attempt.tap or sides_with_http2_frames == {"request"}:
        if has_raw_bytes:
            context.note("The messages of some WebSockets are not in the log.")
        return
    chunks = attempt.tap.chunks
    if exchange.status == 101:
        chunks = _after_heads(chunks)
    try:
        _read_messages(exchange, chunks, context.settings.max_body_bytes)
    except BrokenStream:
        exchange.parse_error = UNREADABLE_MESSAGES
    if attempt.tap.room <= 0:  # a full tap drops any further bytes
        exchange.parse_error = UNREADABLE_MESSAGES


def _read_messages(exchange: Exchange, chunks: list[Chunk], limit: int) -> None:
    """Add the WebSocket messages in the chunks to the exchange. Raises BrokenStream at the first damage."""
    is_deflated = accepts_deflate(exchange.response.header("sec-websocket-extensions"))
    readers = {side: WebSocketReader(side, is_deflated, limit) for side in SIDES}
    for chunk in chunks:
        for message in readers[chunk.side].feed(chunk.data, timestamp(chunk.time)):
            exchange.messages.append(message)


def _after_heads(chunks: list[Chunk]) -> list[Chunk]:
    """Return the chunks without the HTTP/1 handshake at the start of each side."""
    unfinished_heads = {side: bytearray() for side in SIDES}
    after_heads = []
    for chunk in chunks:
        if chunk.side not in unfinished_heads:
            after_heads.append(chunk)
            continue
        so_far = unfinished_heads[chunk.side]
        search_from = max(len(so_far) - len(_END_OF_HEAD), 0)  # the blank line may span two chunks
        so_far += chunk.data
        if so_far.find(_END_OF_HEAD, search_from) >= 0:
            _head, _, rest = so_far.partition(_END_OF_HEAD)
            after_heads.append(chunk._replace(data=bytes(rest)))
            del unfinished_heads[chunk.side]
    return after_heads
