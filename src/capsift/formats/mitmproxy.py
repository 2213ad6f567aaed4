"""mitmproxy flow files. Only the fields that every format version has are read, so a new version still opens."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from capsift.content.content_encoding import unpack
from capsift.content.text import to_text
from capsift.model import Body, BodyState, Exchange, Headers, Message, Timings, WebSocketMessage

from .read_context import WRONG_SHAPE, ReadContext, unreadable_entry
from .values import build_url, http_version, mapping, number, status_code, timestamp

_MAX_DEPTH = 32
_CHUNK = 1 << 20


class _LostPlace(Exception):
    """The file breaks off, or the start of the next flow cannot be found."""


class _Unreadable(NamedTuple):
    """Stands for a flow that cannot be parsed but whose end is known."""

    why: str


def read(stream: IO[bytes], reading: ReadContext) -> Iterator[Exchange]:
    reading.format = reading.producer = "mitmproxy"
    count = others = 0
    try:
        for flow in _flows(stream, reading.settings.max_body_bytes * 2):
            if isinstance(flow, _Unreadable):
                count += 1
                yield unreadable_entry(flow.why)
            elif _is_http(flow):
                count += 1
                yield _exchange(flow, reading)
            else:
                others += 1
    except _LostPlace:
        reading.note(f"The file is damaged or breaks off after {count} flows; the rest could not be read.")
    if others:
        reading.note(f"{others} flows are not HTTP (TCP, UDP, DNS, or WebSocket before mitmproxy 7) and were left out.")


def _flows(stream: IO[bytes], limit: int) -> Iterator[dict[str, Any] | _Unreadable]:
    """Each flow starts with its length, so damage inside one does not hide the next."""
    while digits := stream.read(1):
        while len(digits) < 12 and (digit := stream.read(1)).isdigit():
            digits += digit
        if not digits.isdigit():
            raise _LostPlace
        size = int(digits) + 1  # the last byte gives the type
        if size > limit:
            _skip(stream, size)
            yield _Unreadable("the flow is far past the body limit (max_body_mb)")
        else:
            yield _parse_flow(_read_exactly(stream, size))


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise _LostPlace
    return data


def _skip(stream: IO[bytes], size: int) -> None:
    for start in range(0, size, _CHUNK):
        _read_exactly(stream, min(_CHUNK, size - start))


def _parse_flow(record: bytes) -> dict[str, Any] | _Unreadable:
    try:
        flow = _parse(memoryview(record)[:-1], record[-1:], 0)
    except ValueError:
        flow = None
    return flow if isinstance(flow, dict) else _Unreadable("the flow is damaged")


def _parse(payload: memoryview, kind: bytes, depth: int) -> Any:
    """One tnetstring value. Strings of both kinds come as bytes, since old versions made no difference."""
    if kind in (b",", b";"):
        return bytes(payload)
    if kind in (b"#", b"^"):
        return float(payload)
    if kind in (b"!", b"~"):
        return bytes(payload) == b"true" if kind == b"!" else None
    if kind not in (b"]", b"}") or depth > _MAX_DEPTH:
        raise ValueError("not a tnetstring")
    items = []
    while payload:
        colon = bytes(payload[:12]).index(b":")
        end = colon + 1 + abs(int(payload[:colon]))
        items.append(_parse(payload[colon + 1 : end], bytes(payload[end : end + 1]), depth + 1))
        payload = payload[end + 1 :]
    return items if kind == b"]" else {_text(key): value for key, value in zip(items[::2], items[1::2], strict=True)}


def _text(value: Any) -> str:
    return to_text(value) if isinstance(value, bytes) and value else ""


def _is_http(flow: dict[str, Any]) -> bool:
    """A DNS flow has a request too."""
    return "request" in flow and flow.get("type") != b"dns"


def _exchange(flow: dict[str, Any], reading: ReadContext) -> Exchange:
    try:
        return _read_flow(flow, reading)
    except WRONG_SHAPE:
        sent = mapping(flow["request"])
        method = _text(sent.get("method")).upper()
        return Exchange(method, _url(sent, ""), parse_error="the flow is malformed; only its request line was read")


def _url(sent: dict[str, Any], authority: str) -> str:
    scheme, target = _text(sent.get("scheme")) or "https", _text(sent.get("path"))
    if authority:
        return f"{scheme}://{authority}{target}"
    return build_url(scheme, _text(sent.get("host")), number(sent.get("port")), target)


def _read_flow(flow: dict[str, Any], reading: ReadContext) -> Exchange:
    sent, received = mapping(flow["request"]), mapping(flow.get("response"))
    request, response = _message(sent, reading), _message(received, reading)
    method = _text(sent.get("method")).upper()
    # In transparent mode the flow's host is an address, and the name is in the request.
    authority = request.header("host") or (_text(sent.get("authority")) if method != "CONNECT" else "")
    url = _url(sent, authority)
    start, sent_at, answered, end = (
        timestamp(side.get(f"timestamp_{edge}")) for side in (sent, received) for edge in ("start", "end")
    )
    status = status_code(received.get("status_code") or received.get("code"))
    error = _text(mapping(flow.get("error")).get("msg"))
    exchange = Exchange(method, url, request, response, status, _text(received.get("reason") or received.get("msg")))
    exchange.http_version = http_version(_text(sent.get("http_version")))
    exchange.started, exchange.error, exchange.comment = start, error, _text(flow.get("comment"))
    exchange.in_flight, exchange.tunnel = not received and not error, method == "CONNECT" and status == 200
    exchange.client_address = ":".join(_peer(flow.get("client_conn")))
    exchange.server_address = "".join(_peer(flow.get("server_conn"))[:1])
    if start and sent_at and answered and end:
        phases = (
            max(last - first, 0) * 1000 for first, last in ((start, sent_at), (sent_at, answered), (answered, end))
        )
        exchange.timings, exchange.duration_ms = Timings(0, 0, 0, 0, *phases), max(end - start, 0) * 1000
    for opcode, from_client, data, time, *_ in mapping(flow.get("websocket")).get("messages") or ():
        message = WebSocketMessage("request" if from_client else "response", bytes(data or b""), time=timestamp(time))
        message.kind = "text" if opcode == 1 else "binary"
        exchange.messages.append(message)
    return exchange


def _peer(connection: Any) -> list[str]:
    peer = mapping(connection).get("peername") or mapping(connection).get("ip_address")
    return [_text(peer[0]), f"{peer[1]:.0f}"] if isinstance(peer, list) else []


def _headers(pairs: Any) -> Headers:
    return [(_text(name), _text(value)) for name, value in pairs or () if not _text(name).startswith(":")]


def _message(side: dict[str, Any], reading: ReadContext) -> Message:
    message = Message(_headers(side.get("headers")), trailers=_headers(side.get("trailers")))
    message.content_type = message.header("content-type")
    data = side.get("content", side.get("body"))
    if isinstance(data, bytes):
        coding = message.header("content-encoding")
        message.body = unpack(data, coding, reading.settings.max_body_bytes, maybe_decoded=False)
    elif side:
        message.body = Body(state=BodyState.NOT_CAPTURED, note="mitmproxy streamed it without keeping it")
    return message
