"""Converts a HAR entry to an exchange."""

import json
import re
from typing import Any, Literal

from msgspec.structs import astuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.json_content import as_object, objects_in
from capsift.content.text import to_bytes
from capsift.model import Change, Exchange, Headers, Message, Side, Timings, WebSocketMessage

from .har_bodies import request_body, response_body
from .har_schema import Content, Entry, Phases, Request, Response, coerced
from .http_rules import is_interim
from .malformed_entries import unreadable_entry
from .read_context import ReadContext
from .tolerant_values import LARGEST_NUMBER, http_version, normalized_headers, number, text, timestamp

# A comma before `name=`, and so not the one in an Expires date.
_NEXT_COOKIE = re.compile(r", (?=[\w.-]+=)")
# A WebSocket message without an opcode is taken for text.
_KINDS_BY_OPCODE: dict[float | None, Literal["text", "binary", "close"]] = {
    None: "text",
    1: "text",
    2: "binary",
    8: "close",
}
_STATUSES_WITHOUT_BODY = (None, 0, 101, 204, 304)
_METHODS_WITHOUT_RESPONSE_BODY = ("HEAD", "CONNECT")


def is_entry(item: Any) -> bool:
    return "url" in as_object(as_object(item).get("request"))


def read_entry(entry: Any, context: ReadContext, /) -> Exchange | None:
    """Return the exchange in an entry.

    Returns None for an interim reply that Charles recorded, such as 100 Continue, and for a call to Charles itself.
    """
    if isinstance(entry, dict):
        entry = coerced(entry, Entry)
    if not isinstance(entry, Entry):
        return unreadable_entry("the entry is malformed, or nested too deeply")
    sent = entry.request
    received = entry.response
    status = int(received.status) if 0 < received.status < 1000 else None
    is_from_charles = bool(received.charles_status)  # only Charles writes `_charlesStatus`
    is_interim_of_charles = is_from_charles and is_interim(status)
    if is_interim_of_charles or context.is_own_traffic(sent.url):
        return None
    exchange = Exchange(
        method=sent.method.upper(),
        url=sent.url,
        request=_request_head(sent),
        response=_response_head(received),
        status=status,
        reason=received.status_text,
        http_version=http_version(received.http_version) or http_version(sent.http_version),
        started=timestamp(entry.started),
        duration_ms=number(entry.time),
        timings=_timings(entry.timings),
        comment=entry.comment,
        in_flight=entry.in_flight is True,
        server_address=entry.server_address.strip("[]"),
    )
    _add_rare_fields(exchange, entry)
    _add_content(exchange, entry, context)
    return exchange


def _add_content(exchange: Exchange, entry: Entry, context: ReadContext) -> None:
    """Fill in the request's body, and the response's body or the WebSocket messages that are attached in its place."""
    sent = entry.request
    content = entry.response.content
    exchange.request.body = request_body(sent.post_data, exchange.request, sent.body_size, context)
    attachment_name = content.file or ""
    if entry.resource_type == "websocket" and attachment_name.endswith(".jsonl"):  # as Playwright writes it
        exchange.messages = _attached_messages(attachment_name, context)
    else:
        is_bodiless = exchange.status in _STATUSES_WITHOUT_BODY or exchange.method in _METHODS_WITHOUT_RESPONSE_BODY
        exchange.response.body = response_body(content, exchange.response, is_bodiless, context)


def _add_rare_fields(exchange: Exchange, entry: Entry) -> None:
    """Fill in what most entries lack: errors, the tunnel flag, WebSocket messages and the proxy's changes.

    Times that the entry lists as unknown are cleared.
    """
    error = entry.response.error or entry.response.failure or entry.error
    if isinstance(error, dict):
        exchange.error = text(error.get("message"))
    elif error:
        exchange.error = text(error)
    if not exchange.url or not exchange.method:
        exchange.parse_error = "the entry has no request line"
    exchange.tunnel = exchange.method == "CONNECT" and exchange.status == 200 and not exchange.url.startswith("ws")
    if entry.messages:
        frames = objects_in(entry.messages)
        exchange.messages = _websocket_messages(frames)
        exchange.error = exchange.error or _websocket_error(frames)
    if entry.changed_by:
        exchange.changed_by = tuple(map(_change, objects_in(entry.changed_by)))
    if isinstance(entry.unknown, list):
        _clear_made_up_times(exchange, entry.unknown)


def _change(stored: dict[str, Any]) -> Change:
    return Change(text(stored.get("tool")), text(stored.get("name")), stored.get("sets_outcome") is True)


def _clear_made_up_times(exchange: Exchange, unknown: list[Any]) -> None:
    """HAR demands these values, so capsift's own exports make them up, and list them in `_unknown`."""
    for name in ("started", "duration_ms", "timings"):
        if name in unknown:
            setattr(exchange, name, None)


def _head(side: Request | Response, content: Content) -> Message:
    """Return the message without its body. `content` gives the content type if no header does."""
    message = Message(normalized_headers(map(astuple, side.headers)))
    listed_type = (content.mime_type or "").replace("x-unknown", "")  # Chrome's word for none
    message.content_type = message.header("content-type") or listed_type
    if side.trailers:
        message.trailers = [(trailer.name, trailer.value) for trailer in side.trailers]
    return message


def _request_head(request: Request) -> Message:
    """Return the request without its body. If cookies are only in the `cookies` list, a header is made for them."""
    message = _head(request, request.post_data)
    if request.cookies and not message.all_headers("cookie"):
        pairs = map(_cookie_pair, objects_in(request.cookies))
        message.headers.append(("Cookie", "; ".join(pairs)))
    return message


def _response_head(response: Response) -> Message:
    """Return the response without its body. Headers are made for `cookies` and `redirectURL` if they are missing."""
    message = _head(response, response.content)
    if ", " in message.header("set-cookie"):
        message.headers = _with_cookies_split(message.headers)
    if response.cookies and not message.all_headers("set-cookie"):
        for cookie in objects_in(response.cookies):
            message.headers.append(("Set-Cookie", _set_cookie(cookie)))
    if response.redirect_url and 300 <= response.status < 400 and not message.header("location"):
        message.headers.append(("Location", response.redirect_url))
    return message


def _with_cookies_split(headers: Headers) -> Headers:
    """Return the headers with each cookie in its own Set-Cookie header. Some exporters join them with commas."""
    split: Headers = []
    for name, value in headers:
        # `a=1; Path=/, b=2` is split. `a=1, b=2` is not, since its comma may be part of the cookie's value.
        has_attribute_before_comma = ";" in value.partition(", ")[0]
        if name.lower() == "set-cookie" and has_attribute_before_comma:
            split += [(name, cookie) for cookie in _NEXT_COOKIE.split(value)]
        else:
            split.append((name, value))
    return split


def _cookie_pair(cookie: dict[str, Any]) -> str:
    return f"{text(cookie.get('name'))}={text(cookie.get('value'))}"


def _set_cookie(cookie: dict[str, Any]) -> str:
    """Return the Set-Cookie value for an item of a response's `cookies`."""
    parts = [_cookie_pair(cookie)]
    for attribute in ("domain", "path", "sameSite"):
        if cookie.get(attribute):
            parts.append(f"{attribute}={text(cookie[attribute])}")
    for flag in ("secure", "httpOnly"):
        if cookie.get(flag):
            parts.append(flag)
    expires = timestamp(cookie.get("expires"))
    if expires is not None:
        from email.utils import formatdate

        parts.append(f"expires={formatdate(expires, usegmt=True)}")
    return "; ".join(parts)


def _timings(phases: Phases) -> Timings | None:
    if phases.wait < 0:
        return None
    # `Phases` has the fields of `Timings`, in the same order. HAR writes -1 for a phase that did not happen.
    durations = [ms if 0 < ms < LARGEST_NUMBER else 0 for ms in astuple(phases)]
    timings = Timings(*durations)
    if timings.connect >= timings.tls:  # HAR counts TLS as part of connecting, though not every producer does
        timings.connect -= timings.tls
    return timings


def _attached_messages(name: str, context: ReadContext) -> list[WebSocketMessage]:
    """Return the WebSocket messages that Playwright keeps in a file of their own, one a line."""
    frames = []
    for line in (context.attachment(name) or b"").splitlines():
        try:
            frames.append(json.loads(line))
        except (ValueError, RecursionError):
            context.note("Some WebSocket messages are damaged or past the body limit, and were left out.")
    return _websocket_messages(objects_in(frames))


def _websocket_messages(frames: list[dict[str, Any]]) -> list[WebSocketMessage]:
    """Return the WebSocket messages, without pings, pongs and errors."""
    messages = []
    for frame in frames:
        kind = _KINDS_BY_OPCODE.get(number(frame.get("opcode")))
        if not kind or frame.get("type") == "error":
            continue
        stored = text(frame.get("data"))
        data = to_bytes(stored)
        if kind == "binary":
            data = from_base64(stored) or data
        side: Side = "request" if frame.get("type") == "send" else "response"
        messages.append(WebSocketMessage(side, data, kind, timestamp(frame.get("time"))))
    return messages


def _websocket_error(frames: list[dict[str, Any]]) -> str:
    """Return why the WebSocket failed, which Chrome lists among its messages, or an empty string."""
    for frame in frames:
        if frame.get("type") == "error":
            return text(frame.get("data"))
    return ""
