"""Turns transactions (request and response as ranges of a connection's bytes) into the `Exchange` that tools use.

A `layer` says which bytes hold the transaction: `WIRE` for those captured, `TLS` for the decrypted ones, or the id of
a QUIC stream. The parts of an HTTP/1 start line are kept as pseudo-headers too, such as `:method` and `:target`.
"""

from collections.abc import Iterator

from capsift.formats.http_rules import build_url
from capsift.framing.bodies import body_of
from capsift.framing.http_transaction import RawMessage, Transaction, opens_tunnel
from capsift.model import SIDES, Body, Exchange, Headers, Message
from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from . import framers, outcomes, timings
from .websocket_chunks import WebSocketChunk, websocket_chunks

_ABSOLUTE_TARGETS = ("http://", "https://", "ftp://", "ws://")


def exchanges(connection: Connection, max_body_bytes: int) -> Iterator[Exchange]:
    for number, (layer, transaction) in enumerate(framers.transactions(connection)):
        exchange = exchange_of(connection, layer, transaction, max_body_bytes)
        if number == 0:
            timings.add_handshake_times(exchange, connection, layer, transaction.client)
        yield exchange


def exchange_of(connection: Connection, layer: int, transaction: Transaction, max_body_bytes: int) -> Exchange:
    """Return the complete exchange: its content, addresses, frames, times and outcome."""
    exchange = content_of(connection, layer, transaction, max_body_bytes)
    exchange.http_version = transaction.version
    exchange.client_address = str(connection.ends[transaction.client])
    exchange.server_address = connection.ends[transaction.server].address
    if transaction.pushed:
        exchange.comment = "pushed by the server"
    if opens_tunnel(exchange.method, exchange.status) and not transaction.is_websocket:
        # `tunnel` marks only a CONNECT whose content stays unread. If an unencrypted CONNECT carries TLS that was
        # decrypted, its content is read as exchanges of their own.
        carries_decrypted_tls = layer == WIRE and TLS in connection.layers
        exchange.tunnel = not carries_decrypted_tls
    outcomes.record_outcome(exchange, connection, layer, transaction)
    timings.add_frames_and_times(exchange, transaction)
    return exchange


def content_of(connection: Connection, layer: int, transaction: Transaction, max_body_bytes: int) -> Exchange:
    """Return an exchange without addresses, frames, times or outcome. This is faster than `exchange_of`."""
    request = transaction.request
    response = transaction.response
    is_websocket = transaction.is_websocket
    exchange = Exchange(
        method=request.header(":method") if request else "",
        url=_url(connection, transaction, _scheme(layer, is_websocket)),
        request=_message(request, transaction.version, is_websocket, max_body_bytes),
        response=_message(response, transaction.version, is_websocket, max_body_bytes),
    )
    if response:
        exchange.status = response.status
        exchange.reason = response.header(":reason")

    errors = [f"{side}: {raw.parse_error}" for side, raw in transaction.messages() if raw.parse_error]
    if not exchange.method:
        errors.append("the request's headers were not captured")
    if is_websocket:
        errors += _add_websocket_messages(exchange, transaction, max_body_bytes)
    exchange.parse_error = "; ".join(errors)
    return exchange


def first_frame(exchange: Exchange) -> int:
    return (exchange.request_frames or exchange.response_frames)[0]


def _scheme(layer: int, is_websocket: bool) -> str:
    scheme = "ws" if is_websocket else "http"
    if layer == WIRE:
        return scheme
    return scheme + "s"


def _url(connection: Connection, transaction: Transaction, scheme: str) -> str:
    """Return the request's URL. Its host comes from the target, or else a header, or else the server's address.

    A tunnel has no path: `CONNECT shop.test:443` gives `https://shop.test`.
    """
    request = transaction.request
    server = connection.ends[transaction.server]
    if not request:
        return build_url(scheme, server.address, server.port, "")
    target = request.header(":path") or request.header(":target")
    if target.lower().startswith(_ABSOLUTE_TARGETS):
        return target
    authority = request.header(":authority") or request.header("host")
    # A CONNECT opens a tunnel to a host, unless it has `:protocol`, which makes it a WebSocket at a path.
    if request.header(":method") == "CONNECT" and not request.header(":protocol"):
        return f"https://{(target or authority).removesuffix(':443')}"
    if authority:
        return f"{scheme}://{authority}{_as_path(target)}"
    return build_url(scheme, server.address, server.port, _as_path(target))


def _as_path(target: str) -> str:
    """Return a request's target with a leading slash. The result is empty if it names no path, as in `OPTIONS *`."""
    if target in ("", "*"):
        return ""
    return "/" + target.removeprefix("/")


def _message(raw: RawMessage | None, version: str, is_websocket: bool, max_body_bytes: int) -> Message:
    if not raw:
        return Message()
    body = Body() if is_websocket else body_of(raw, max_body_bytes)
    headers = _ordinary_headers(raw.headers, version)
    trailers = _ordinary_headers(raw.trailers, version)
    return Message(headers, body, raw.header("content-type"), trailers)


def _ordinary_headers(headers: Headers, version: str) -> Headers:
    """Return the headers as HTTP/1 would send them: without pseudo-headers, and with a split cookie header joined."""
    ordinary = [(name, value) for name, value in headers if not name.startswith(":")]
    if version.startswith("HTTP/1"):
        return ordinary
    return _with_cookies_joined(ordinary)


def _with_cookies_joined(headers: Headers) -> Headers:
    """Join the headers `cookie: a=1` and `cookie: b=2` into `cookie: a=1; b=2`, in the place of the first."""
    cookies = [value for name, value in headers if name == "cookie"]
    if len(cookies) < 2:
        return headers
    first_cookie_at = headers.index(("cookie", cookies[0]))
    joined = [(name, value) for name, value in headers if name != "cookie"]
    joined.insert(first_cookie_at, ("cookie", "; ".join(cookies)))
    return joined


def _add_websocket_messages(exchange: Exchange, transaction: Transaction, max_message_bytes: int) -> list[str]:
    """Add the transaction's WebSocket messages to the exchange, and return the parse errors."""
    chunks: list[WebSocketChunk] = []
    for side in SIDES:
        chunks += websocket_chunks(transaction, side, max_message_bytes)
    for chunk in sorted(chunks, key=lambda chunk: chunk.frame):
        exchange.messages += chunk.messages or []
    has_unreadable_chunk = any(chunk.messages is None and not chunk.is_unfinished for chunk in chunks)
    if has_unreadable_chunk:
        return ["WebSocket messages after lost, damaged or oversized data could not be read"]
    return []
