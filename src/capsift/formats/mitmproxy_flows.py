"""Converts a mitmproxy flow to an exchange. Only the fields that every format version has are read."""

from typing import Any

from capsift.content.arrival_times import arrivals_of, may_be_answer
from capsift.content.content_encoding import unpack
from capsift.content.json_content import as_object
from capsift.formats.http_rules import build_url
from capsift.formats.malformed_entries import WRONG_SHAPE
from capsift.formats.read_context import ReadContext
from capsift.formats.tnetstring import as_text
from capsift.formats.tolerant_values import http_version, number, status_code, timestamp
from capsift.model import Body, BodyState, Change, Exchange, Headers, Message, Timings, WebSocketMessage

_TEXT_OPCODE = 1


def exchange_of(flow: dict[str, Any], context: ReadContext) -> Exchange:
    """Return the flow's exchange or, if the flow is malformed, one with only its method and URL."""
    try:
        return _read_flow(flow, context)
    except WRONG_SHAPE:
        sent = as_object(flow["request"])
        method = as_text(sent.get("method")).upper()
        return Exchange(method, _url(sent, ""), parse_error="the flow is malformed; only its request line was read")


def _read_flow(flow: dict[str, Any], context: ReadContext) -> Exchange:
    sent = as_object(flow["request"])
    received = as_object(flow.get("response"))
    request = _message(sent, context)
    method = as_text(sent.get("method")).upper()
    # In transparent mode the flow's host is an address. The name is in the Host header or HTTP/2's authority.
    authority = request.header("host")
    if not authority and method != "CONNECT":
        authority = as_text(sent.get("authority"))
    status = status_code(received.get("status_code") or received.get("code"))
    error = as_text(as_object(flow.get("error")).get("msg"))
    exchange = Exchange(
        method=method,
        url=_url(sent, authority),
        request=request,
        response=_message(received, context),
        status=status,
        reason=as_text(received.get("reason") or received.get("msg")),
        http_version=http_version(as_text(sent.get("http_version"))),
        messages=_websocket_messages(flow),
        error=error,
        comment=as_text(flow.get("comment")),
        in_flight=not received and not error,
        tunnel=method == "CONNECT" and status == 200,
    )
    _add_times(exchange, sent, received)
    _add_arrivals(exchange, flow)
    _add_addresses(exchange, flow)
    _add_own_metadata(exchange, as_object(flow.get("metadata")))
    return exchange


def _add_own_metadata(exchange: Exchange, metadata: dict[str, Any]) -> None:
    """Add what capsift's own proxy notes on a flow: the rules that changed it, and why a part of it is missing."""
    changed_by = []
    for stored in metadata.get("capsift_changes") or ():
        changed_by.append(Change(as_text(stored["tool"]), as_text(stored["name"]), stored["sets_outcome"] is True))
    exchange.changed_by = tuple(changed_by)

    # Why each incomplete part is so, under the keys "request", "response" and "websocket".
    reasons = as_object(metadata.get("capsift_cut"))
    for side, message in exchange.sides():
        if side in reasons:
            message.body.state = BodyState.CUT
            message.body.note = as_text(reasons[side])
    if "websocket" in reasons:
        exchange.response.body = Body(state=BodyState.CUT, note=f"its messages are {as_text(reasons['websocket'])}")


def _url(sent: dict[str, Any], authority: str) -> str:
    scheme = as_text(sent.get("scheme")) or "https"
    target = as_text(sent.get("path"))
    if authority:
        return f"{scheme}://{authority}{target}"
    return build_url(scheme, as_text(sent.get("host")), number(sent.get("port")), target)


def _message(side: dict[str, Any], context: ReadContext) -> Message:
    if not side:  # a response that never came
        return Message()
    message = Message(_headers(side.get("headers")), trailers=_headers(side.get("trailers")))
    message.content_type = message.header("content-type")
    data = side.get("content", side.get("body"))  # the key depends on the format's version
    if isinstance(data, bytes):
        coding = message.header("content-encoding")
        message.body = unpack(data, coding, context.settings.max_body_bytes, maybe_decoded=False)
    else:
        message.body = Body(state=BodyState.NOT_CAPTURED, note="mitmproxy streamed it without keeping it")
    return message


def _headers(pairs: Any) -> Headers:
    """Return the headers without the pseudo-headers."""
    headers = []
    for raw_name, raw_value in pairs or ():
        name = as_text(raw_name)
        if not name.startswith(":"):
            headers.append((name, as_text(raw_value)))
    return headers


def _add_times(exchange: Exchange, sent: dict[str, Any], received: dict[str, Any]) -> None:
    request_start = timestamp(sent.get("timestamp_start"))
    request_end = timestamp(sent.get("timestamp_end"))
    response_start = timestamp(received.get("timestamp_start"))
    response_end = timestamp(received.get("timestamp_end"))
    exchange.started = request_start
    if request_start and request_end and response_start and response_end:
        exchange.duration_ms = _ms_between(request_start, response_end)
        exchange.timings = Timings(
            send=_ms_between(request_start, request_end),
            wait=_ms_between(request_end, response_start),
            receive=_ms_between(response_start, response_end),
        )


def _add_arrivals(exchange: Exchange, flow: dict[str, Any]) -> None:
    """Add the times of a streamed answer's first chunks, which capsift's own addon records."""
    recorded = as_object(flow.get("metadata")).get("capsift_arrivals")
    started = exchange.started
    if recorded and started and may_be_answer(exchange.response):
        arrivals = [(int(size), _ms_between(started, time)) for size, time in recorded]
        coding = exchange.response.header("content-encoding")
        exchange.arrivals = arrivals_of(flow["response"]["content"], coding, arrivals)


def _ms_between(start: float, end: float) -> float:
    return max(end - start, 0) * 1000


def _add_addresses(exchange: Exchange, flow: dict[str, Any]) -> None:
    client = _peer(flow.get("client_conn"))
    if client:
        host, port = client
        exchange.client_address = f"{host}:{port}"
    server = _peer(flow.get("server_conn"))
    if server:
        exchange.server_address, _port = server


def _peer(connection: Any) -> tuple[str, str] | None:
    """Return the address and the port at the other end of a connection."""
    fields = as_object(connection)
    peer = fields.get("peername") or fields.get("ip_address")
    if not isinstance(peer, list):
        return None
    address, port = peer[0], peer[1]  # an IPv6 peer has two more items
    return as_text(address), f"{port:.0f}"


def _websocket_messages(flow: dict[str, Any]) -> list[WebSocketMessage]:
    messages = []
    for stored in as_object(flow.get("websocket")).get("messages") or ():
        opcode, is_from_client, data, time = stored[:4]
        message = WebSocketMessage(
            side="request" if is_from_client else "response",
            data=bytes(data or b""),
            kind="text" if opcode == _TEXT_OPCODE else "binary",
            time=timestamp(time),
        )
        messages.append(message)
    return messages
