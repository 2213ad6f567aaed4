"""Converts a Charles transaction, in the shape of its JSON export, to an exchange.

The readers of the other Charles formats first bring their transactions into this shape.
"""

from itertools import zip_longest
from typing import Any, NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.content_encoding import unpack
from capsift.content.json_content import as_object
from capsift.content.text import to_bytes, to_text
from capsift.content.websocket_frames import BrokenStream, WebSocketReader, accepts_deflate
from capsift.model import SIDES, Body, BodyState, Exchange, Message, Side, Timings, WebSocketMessage

from .http_rules import build_url, is_interim
from .malformed_entries import unreadable_entry
from .read_context import ReadContext
from .tolerant_values import header_list, http_version, number, status_code, text, timestamp

TITLE = "Charles sessions"
# The values of a transaction's `status` that mean it is no longer in flight.
_FINISHED = ("", "COMPLETE", "SUCCESS", "EXCEPTION", "FAILED", "BLOCKED", "UNKNOWN", "RECEIVED_RESPONSE_BODY")


class _StoredBody(NamedTuple):
    data: bytes
    charset: str = ""
    """`utf-8` if Charles stored decoded text, so that `data` may not be in the charset that the headers name."""


def is_transaction(item: Any) -> bool:
    return isinstance(item, dict) and "host" in item and ("request" in item or "scheme" in item)


def read_transaction(row: Any, context: ReadContext, /) -> Exchange | None:
    """Return the exchange in a transaction. None for an interim reply, and for a call to Charles itself."""
    if not is_transaction(row):
        return unreadable_entry("the entry is malformed, or nested too deeply")
    sent = as_object(row.get("request"))
    received = as_object(row.get("response"))
    url = _url(row)
    status = status_code(received.get("status"))
    if context.is_own_traffic(url) or is_interim(status):
        return None
    durations = as_object(row.get("durations"))
    exchange = Exchange(
        method=text(row.get("method")).upper(),
        url=url,
        request=_message(sent),
        response=_message(received),
        status=status,
        reason=_reason(received),
        http_version=http_version(row.get("protocolVersion")),
        started=timestamp(as_object(row.get("times")).get("start")),
        duration_ms=number(durations.get("total")),
        timings=_timings(durations),
        error=_error(row),
        comment=text(row.get("notes")),
        in_flight=text(row.get("status")) not in _FINISHED,
        tunnel=row.get("tunnel") is True,
        client_address=_client_address(row),
        server_address=_ip_address(row.get("remoteAddress")),
    )
    _add_content(exchange, row, context)
    _correct_failed_or_in_flight(exchange)
    _restore_cut_bodies(exchange)
    return exchange


def _add_content(exchange: Exchange, row: dict[str, Any], context: ReadContext) -> None:
    """Fill in a WebSocket's messages, or else the two bodies. A tunnel has neither."""
    if row.get("webSocket") is True and exchange.status == 101:
        exchange.messages = _websocket_messages(exchange, row, context)
        return
    if not exchange.tunnel:
        exchange.request.body = _body(as_object(row.get("request")), exchange.request, context)
        exchange.response.body = _body(as_object(row.get("response")), exchange.response, context)


def _url(row: dict[str, Any]) -> str:
    target = text(row.get("path"))
    if row.get("query"):
        target += "?" + text(row["query"])
    return build_url(text(row.get("scheme")) or "http", text(row["host"]), number(row.get("port")), target)


def _reason(received: dict[str, Any]) -> str:
    """Return the reason phrase: `Not Found` for the status line `HTTP/1.1 404 Not Found`."""
    status_line = text(as_object(received.get("header")).get("firstLine"))
    after_version = status_line.partition(" ")[2]
    return after_version.partition(" ")[2]


def _error(row: dict[str, Any]) -> str:
    message = row.get("errorMessage") or row.get("exception")
    if not message and row.get("status") == "EXCEPTION":
        return "failed"
    return text(message or "")


def _ip_address(value: Any) -> str:
    """Return the address from Java's `name/address` form."""
    return text(value).rpartition("/")[2]


def _client_address(row: dict[str, Any]) -> str:
    address = _ip_address(row.get("clientAddress"))
    port = number(row.get("clientPort"))
    if address and port:
        return f"{address}:{port:.0f}"
    return address


def _timings(durations: dict[str, Any]) -> Timings | None:
    if number(durations.get("latency")) is None:
        return None

    def ms(phase: str) -> float:
        return number(durations.get(phase)) or 0

    return Timings(
        dns=ms("dns"),
        connect=ms("connect"),
        tls=ms("ssl"),
        send=ms("request"),
        wait=ms("latency"),
        receive=ms("response"),
    )


def cut_body_note(side: Side) -> str:
    """Return the note by which an export marks a cut body, since the format has no field for that."""
    return f"Only a part of the {side} body was captured."


def _restore_cut_bodies(exchange: Exchange) -> None:
    for side in SIDES:
        note = cut_body_note(side)
        if note in exchange.comment:
            exchange.side(side).body.state = BodyState.CUT
            exchange.comment = exchange.comment.replace(note, "").strip()


def _correct_failed_or_in_flight(exchange: Exchange) -> None:
    """Remove what Charles made up for a failed exchange, and mark a response that is still arriving as cut.

    For a failed request, Charles records a 503 error page of its own. For a failed CONNECT, it records only a status.
    """
    body = exchange.response.body
    if exchange.error and exchange.status == 503 and b"Charles Error Report" in body.data:
        exchange.status = None
        exchange.reason = ""
        exchange.response = Message()
    elif exchange.error and exchange.method == "CONNECT":  # its 200 only accepted the tunnel
        exchange.status = None
        exchange.reason = ""
    elif exchange.in_flight and body.data:
        body.state = BodyState.CUT
        body.note = "still arriving when the session was exported"


def _message(fields: dict[str, Any]) -> Message:
    """Return a request or a response without its body."""
    headers = header_list(as_object(fields.get("header")).get("headers"))
    message = Message([(name, _header_value(value)) for name, value in headers])
    message.content_type = message.header("content-type") or text(fields.get("mimeType"))
    message.trailers = header_list(as_object(fields.get("trailer")).get("headers"))
    return message


def _header_value(value: str) -> str:
    """Return a header's value in its real encoding. Charles reads a header's bytes as Latin-1, whatever they are in."""
    if value.isascii() or not _fits_latin1(value):
        return value
    return to_text(value.encode("latin-1"))


def _fits_latin1(value: str) -> bool:
    return value.isascii() or max(value) <= "\xff"


def _stored_body(fields: dict[str, Any], context: ReadContext) -> _StoredBody:
    """Return a side's body as the session stores it: as bytes, in a file of the archive, in base64 or as text."""
    body = fields.get("body")
    if isinstance(body, bytes):
        return _StoredBody(body)
    if fields.get("bodyFile"):
        return _StoredBody(context.attachment(text(fields["bodyFile"])) or b"")
    body = as_object(body)
    if "encoded" in body:
        return _StoredBody(from_base64(text(body["encoded"])) or b"")
    stored = text(body.get("text"))
    has_charset = body.get("charset") or fields.get("charset")
    if not has_charset and _fits_latin1(stored):  # without a character set, Charles reads the bytes as Latin-1
        return _StoredBody(stored.encode("latin-1"))
    return _StoredBody(to_bytes(stored), "utf-8")


def _body(fields: dict[str, Any], message: Message, context: ReadContext) -> Body:
    """Return a side's body, decompressed. One that has a size but no bytes was not captured."""
    stored = _stored_body(fields, context)
    if not stored.data:
        if number(as_object(fields.get("sizes")).get("body")):
            return Body(state=BodyState.NOT_CAPTURED)
        return Body()
    coding = message.header("content-encoding") or text(fields.get("contentEncoding"))
    is_as_on_the_wire = isinstance(fields.get("body"), bytes) and not fields.get("decoded")
    body = unpack(stored.data, coding, context.settings.max_body_bytes, maybe_decoded=not is_as_on_the_wire)
    body.charset = stored.charset
    return body


def _websocket_messages(exchange: Exchange, row: dict[str, Any], context: ReadContext) -> list[WebSocketMessage]:
    """Return the WebSocket messages of both directions.

    The export has no times for them, so the two are made to alternate.
    """
    sent = _messages_from(exchange, "request", row, context)
    received = _messages_from(exchange, "response", row, context)
    messages = []
    for pair in zip_longest(sent, received):
        messages += [message for message in pair if message]
    return messages


def _messages_from(exchange: Exchange, side: Side, row: dict[str, Any], context: ReadContext) -> list[WebSocketMessage]:
    """Return one direction's messages up to any damage, which is recorded in the exchange."""
    deflate = accepts_deflate(exchange.response.header("sec-websocket-extensions"))
    frames = _stored_body(as_object(row.get(side)), context).data
    messages = []
    try:
        for message in WebSocketReader(side, deflate, context.settings.max_body_bytes).feed(frames):
            messages.append(message)  # noqa: PERF402  # one by one, to keep those before any damage
    except BrokenStream as error:
        exchange.parse_error = str(error)
    return messages
