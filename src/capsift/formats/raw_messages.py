"""Reads requests and responses that a tool stored one by one, in the syntax of HTTP/1.

Unlike a message on a connection, a stored one ends where its bytes end, may name HTTP/2 in its start line, and may have
been decoded while its headers stayed as they were.
"""

import re

from capsift.codecs.compression import KEPT_OF_OVERSIZED
from capsift.content.content_encoding import unpack
from capsift.framing.bodies import body_of, codings_of
from capsift.framing.half_stream import HalfStream, Segment
from capsift.framing.http1_reader import MessageReader, PlacedMessage, StartLine
from capsift.framing.http_transaction import RawMessage
from capsift.model import Body, BodyState, Exchange, Message

from .http_rules import is_bodiless, is_interim
from .read_context import ReadContext
from .tolerant_values import http_version, normalized_headers, number, status_code

# A byte-order mark and blank lines, which may precede the start line.
_LEAD = rb"(?:\xef\xbb\xbf)?[\r\n]{0,8}"
_VERSION = rb"HTTP/(?P<version>\d(?:\.\d)?)"
# A stored message starts at its first byte, so the reader must not search ahead for a start line.
_NEVER_MATCHES = re.compile(rb"\A(?!)")
# Such as `GET /cart HTTP/2`.
_REQUEST_LINE = StartLine(
    re.compile(_LEAD + rb"(?P<method>[\w.-]{1,32}) (?P<target>[^\r\n]+) " + _VERSION + rb" *\r*\n"), _NEVER_MATCHES
)
# Such as `HTTP/1.1 404 Not Found` or `HTTP/2 200`, which may be all that was stored.
_STATUS_LINE = StartLine(
    re.compile(_LEAD + _VERSION + rb" +(?P<status>\d{1,3})(?: (?P<reason>[^\r\n]*))?\r*(?:\n|\Z)"), _NEVER_MATCHES
)
_ABSOLUTE_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


def raw_exchange(request: bytes, response: bytes, scheme: str, context: ReadContext) -> Exchange:
    """Return the exchange of two raw messages. `scheme` applies if the request line has no whole URL.

    A message that cannot be read is named in `parse_error`. An empty response means that there was none.
    """
    exchange = Exchange("", "")
    errors = _add_request(exchange, request, scheme, context)
    if response.strip():
        errors += _add_response(exchange, response, context)
    exchange.parse_error = "; ".join(errors)
    return exchange


def _add_request(exchange: Exchange, data: bytes, scheme: str, context: ReadContext) -> list[str]:
    """Fill in the request, and return what is wrong with it."""
    reader = _reader(data, _REQUEST_LINE)
    head = reader.read_head()
    if not head:
        return ["the request is missing, or is not HTTP"]
    exchange.method = head.raw.header(":method").upper()
    exchange.url = _url(head.raw, scheme)
    exchange.http_version = http_version(head.raw.header(":version"))
    exchange.request = _message(reader, head, context, has_body=exchange.method != "CONNECT")
    return ["the request's headers break off"] if head.raw.parse_error else []


def _add_response(exchange: Exchange, data: bytes, context: ReadContext) -> list[str]:
    """Fill in the response, and return what is wrong with it."""
    reader = _reader(data, _STATUS_LINE)
    head = reader.read_head()
    while head and is_interim(head.raw.status):
        reader.skip_body(head)
        head = reader.read_head()
    if not head:
        exchange.response.body = Body(state=BodyState.NOT_CAPTURED)
        return ["the response is not HTTP"]
    exchange.status = status_code(head.raw.header(":status"))
    exchange.reason = head.raw.header(":reason").strip()
    exchange.http_version = http_version(head.raw.header(":version")) or exchange.http_version
    has_body = not is_bodiless(exchange.method, exchange.status)
    exchange.response = _message(reader, head, context, has_body=has_body)
    return ["the response's headers break off"] if head.raw.parse_error else []


def request_body(data: bytes, context: ReadContext) -> Body | None:
    """Return the body of a raw request, or None if the bytes are no request."""
    reader = _reader(data, _REQUEST_LINE)
    head = reader.read_head()
    if not head:
        return None
    return _message(reader, head, context, has_body=True).body


def _reader(data: bytes, start_line: StartLine) -> MessageReader:
    return MessageReader(HalfStream([Segment(frame=0, time=0, offset=0, data=data)], origin=0), start_line)


def _url(request: RawMessage, scheme: str) -> str:
    target = request.header(":target").strip()
    if _ABSOLUTE_URL.match(target):
        return target
    if request.header(":method").upper() == "CONNECT":
        return f"https://{target.removesuffix(':443')}"
    return f"{scheme}://{request.header('host')}{target.removeprefix('*')}"


def _message(reader: MessageReader, head: PlacedMessage, context: ReadContext, *, has_body: bool) -> Message:
    message = Message(normalized_headers(head.raw.headers), content_type=head.raw.header("content-type"))
    if not has_body:
        return message
    limit = context.settings.max_body_bytes
    body_start = reader.position
    if len(reader.stream) > limit:
        kept = reader.stream.data[body_start : body_start + KEPT_OF_OVERSIZED]
        message.body = Body(kept, BodyState.CUT, note="larger than the limit (max_body_mb); only its start is kept")
        return message
    if "chunked" in head.raw.header("transfer-encoding").lower():
        reader.read_body(head)
        has_chunks = head.raw.finished or head.raw.content  # a tool may remove them, and keep the header
        if has_chunks:
            message.body = body_of(head.raw, limit)
            message.trailers = head.raw.trailers
            return message
    message.body = stored_body(reader.stream.data[body_start:], message, codings_of(head.raw), context)
    return message


def stored_body(data: bytes, message: Message, codings: str, context: ReadContext) -> Body:
    """Return the body, decompressed if `data` is still compressed.

    If `data` is shorter than the Content-Length, an empty body is marked as not captured, and one without
    `codings` as cut.
    """
    body = unpack(data, codings, context.settings.max_body_bytes)
    declared = number(message.header("content-length")) or 0
    is_marked_already = not body.complete
    if declared <= len(data) or is_marked_already:
        return body
    if not data:
        return Body(state=BodyState.NOT_CAPTURED)
    if codings:  # the length may be that of the compressed form
        return body
    body.state = BodyState.CUT
    body.note = f"the file holds {len(data)} of {declared:.0f} bytes"
    return body
