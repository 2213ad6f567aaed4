"""HAR entries, from any producer."""

import re
from collections.abc import Iterator
from email.utils import formatdate
from typing import Any, Literal

from msgspec.structs import astuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.text import to_bytes
from capsift.errors import UnsupportedFormat
from capsift.model import Exchange, Message, Timings, WebSocketMessage

from .har_bodies import request_body, response_body
from .har_schema import Content, Entry, Phases, Request, Response, fitted
from .json_stream import JsonStream
from .read_context import ReadContext, read_entries, unreadable_entry
from .values import http_version, mapping, normalized_headers, number, records, text, timestamp

_NEXT_COOKIE = re.compile(r", (?=[\w.-]+=)")
_MESSAGE_KINDS: dict[float | None, Literal["text", "binary", "close"]] = {
    None: "text",
    1: "text",
    2: "binary",
    8: "close",
}


def read_log(document: JsonStream, reading: ReadContext) -> Iterator[Exchange]:
    """The entries of the HAR object that starts here, or of its `log`."""
    for key in document.keys():  # noqa: SIM118
        if key == "log" and document.peek() == "{":
            yield from read_log(document, reading)
        elif key == "entries" and document.peek() == "[":
            reading.format = "har"
            yield from read_entries(read_entry, document.items(Entry), reading)
        elif key == "creator":
            creator = mapping(document.value())
            reading.producer = f"{text(creator.get('name'))} {text(creator.get('version'))}".strip()[:100]
        else:
            document.value()
    if not reading.format:
        raise UnsupportedFormat("This is JSON, but not a HAR: it has no log.entries. Export the traffic as HAR.")


def is_entry(item: Any) -> bool:
    return "url" in mapping(mapping(item).get("request"))


def read_entry(entry: Any, reading: ReadContext, /) -> Exchange | None:
    """None for a row that is no exchange of the user's."""
    if isinstance(entry, dict):
        entry = fitted(entry, Entry)
    if not isinstance(entry, Entry):
        return unreadable_entry("the entry is malformed, or nested too deeply")
    sent, received = entry.request, entry.response
    status = int(received.status) if 0 < received.status < 1000 else None
    is_interim = status and status < 200 and status != 101 and received.charles_status
    if is_interim or reading.is_own_traffic(sent.url):
        return None
    exchange = Exchange(
        method=sent.method.upper(),
        url=sent.url,
        request=_message(sent, sent.post_data, "Cookie"),
        response=_message(received, received.content, "Set-Cookie"),
        status=status,
        reason=received.status_text,
        http_version=http_version(received.http_version) or http_version(sent.http_version),
        started=timestamp(entry.started),
        duration_ms=number(entry.time),
        timings=_timings(entry.timings),
        comment=entry.comment,
        server_address=entry.server_address.strip("[]"),
    )
    _add_particulars(exchange, entry)
    bodiless = not status or status in (101, 204, 304) or exchange.method in ("HEAD", "CONNECT")
    exchange.request.body = request_body(sent.post_data, exchange.request, sent.body_size, reading)
    exchange.response.body = response_body(received.content, exchange.response, bodiless, reading)
    return exchange


def _add_particulars(exchange: Exchange, entry: Entry) -> None:
    """What most entries do not have."""
    received = entry.response
    if error := received.error or received.failure or entry.error:
        exchange.error = text(error.get("message") if isinstance(error, dict) else error)
    if not exchange.url or not exchange.method:
        exchange.parse_error = "the entry has no request line"
    if received.redirect_url and received.status // 100 == 3 and not exchange.response.header("location"):
        exchange.response.headers.append(("Location", received.redirect_url))
    exchange.tunnel = exchange.method == "CONNECT" and exchange.status == 200 and not exchange.url.startswith("ws")
    if entry.messages:
        exchange.messages = list(filter(None, map(_websocket_message, records(entry.messages))))
    # Our own exports had to fill in what HAR demands, and say so.
    exchange.in_flight = entry.in_flight is True
    for name in entry.unknown if isinstance(entry.unknown, list) else ():
        if name in ("started", "duration_ms", "timings"):
            setattr(exchange, name, None)


def _message(side: Request | Response, content: Content, cookie_header: str) -> Message:
    message = Message(normalized_headers([(header.name, header.value) for header in side.headers]))
    message.content_type = message.header("content-type") or (content.mime_type or "").replace("x-unknown", "")
    if side.trailers:
        message.trailers = [(trailer.name, trailer.value) for trailer in side.trailers]
    if cookie_header == "Set-Cookie" and ", " in message.header("set-cookie"):
        message.headers = [(name, part) for name, value in message.headers for part in _parted(name, value)]
    if side.cookies and not message.all_headers(cookie_header.lower()):
        if cookie_header == "Cookie":
            lines = ["; ".join(map(_cookie_pair, records(side.cookies)))]
        else:
            lines = list(map(_set_cookie, records(side.cookies)))
        message.headers += [(cookie_header, line) for line in lines]
    return message


def _parted(name: str, value: str) -> list[str]:
    """Some exporters join Set-Cookie headers with commas, as other repeats may be."""
    is_joined = name.lower() == "set-cookie" and ";" in value.partition(", ")[0]
    return _NEXT_COOKIE.split(value) if is_joined else [value]


def _cookie_pair(cookie: dict[str, Any]) -> str:
    return f"{text(cookie.get('name'))}={text(cookie.get('value'))}"


def _set_cookie(cookie: dict[str, Any]) -> str:
    parts = [_cookie_pair(cookie)]
    parts += [f"{key}={text(cookie[key])}" for key in ("domain", "path", "sameSite") if cookie.get(key)]
    parts += [key for key in ("secure", "httpOnly") if cookie.get(key)]
    if (expires := timestamp(cookie.get("expires"))) is not None:
        parts.append(f"expires={formatdate(expires, usegmt=True)}")
    return "; ".join(parts)


def _timings(phases: Phases) -> Timings | None:
    if phases.wait < 0:
        return None
    timings = Timings(*[ms if 0 < ms < 1e15 else 0 for ms in astuple(phases)])
    if timings.connect >= timings.tls:  # as the specification asks; not all producers count it in
        timings.connect -= timings.tls
    return timings


def _websocket_message(frame: dict[str, Any]) -> WebSocketMessage | None:
    if not (kind := _MESSAGE_KINDS.get(number(frame.get("opcode")))):
        return None
    stored = text(frame.get("data"))
    data = (from_base64(stored) if kind == "binary" else None) or to_bytes(stored)
    side: Literal["request", "response"] = "request" if frame.get("type") == "send" else "response"
    return WebSocketMessage(side, data, kind, timestamp(frame.get("time")))
