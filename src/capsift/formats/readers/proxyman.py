"""Reads Proxyman's log (.proxymanlogv2): a zip archive with a JSON file `request_N_ID` for each exchange."""

import json
import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.json_content import as_object, objects_in
from capsift.content.text import to_bytes
from capsift.formats.http_rules import as_websocket_url, build_url, is_bodiless, is_websocket_upgrade
from capsift.formats.malformed_entries import read_entries, unreadable_entry
from capsift.formats.raw_messages import stored_body
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import (
    http_version,
    ms_between,
    normalized_headers,
    number,
    status_code,
    text,
    timestamp,
)
from capsift.model import Body, BodyState, Exchange, Message, Side, Timings, WebSocketMessage
from capsift.wording import whole_words

from . import READERS, ArchiveReader, FormatMatch

# Such as `request_12_ID`, in any folder. The group is the exchange's number.
MEMBER = re.compile(r"(?:.*[/\\])?request_(\d{1,12})_[\w-]+")
_ERROR_STATUS = 999
_LONGEST_ERROR = 300
_CONTROL_FRAMES = ("ping", "pong", "close")
_SENDERS: dict[str, Side] = {"client": "request", "server": "response"}


def detect(archive: ZipFile) -> FormatMatch:
    if _members(archive):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(archive: ZipFile, context: ReadContext) -> Iterator[Exchange]:
    context.producer = "Proxyman"
    members = _members(archive)
    file_names = [name.rpartition("/")[2] for name in archive.namelist()]
    visible_files = [name for name in file_names if name and not name.startswith(".")]
    if len(visible_files) > len(members):
        context.note("Some files in the archive are not named as Proxyman names a request, and were not read.")
    return read_entries(_exchange, members, context)


def _members(archive: ZipFile) -> list[str]:
    """Return the members that hold an exchange, in the order of their numbers."""
    numbered = []
    for name in archive.namelist():
        member = MEMBER.fullmatch(name)
        if member:
            numbered.append((int(member[1]), name))
    return [name for _, name in sorted(numbered)]


def _exchange(member: str, context: ReadContext) -> Exchange:
    # `attachment` reads any member of the archive, and stops one byte past the body limit.
    document = context.attachment(member) or b""
    if len(document) > context.settings.max_body_bytes:
        return unreadable_entry("the entry is past the body limit (max_body_mb)")
    flow = json.loads(document, strict=False)
    sent = flow["request"]
    received = as_object(flow.get("response"))
    status = as_object(received.get("status"))
    exchange = Exchange(
        method=text(sent["method"]["name"]).upper(),
        url=_url(sent),
        request=_head(sent),
        response=_head(received),
        status=status_code(status.get("code")),
        reason=text(status.get("phrase")),
        http_version=_version(received) or _version(sent),
        error=_error(received.get("error")),
        comment=text(as_object(flow.get("style")).get("comment")),
    )
    _settle_outcome(exchange)
    _add_content(exchange, flow, context)
    if is_websocket_upgrade(exchange):
        exchange.url = as_websocket_url(exchange.url)
    _add_times(exchange, as_object(flow.get("timing")))
    _add_addresses(exchange, as_object(flow.get("summary")))
    return exchange


def _settle_outcome(exchange: Exchange) -> None:
    """Drop the status that Proxyman makes up for an error, and mark a tunnel or a request still in flight."""
    if exchange.error and exchange.status == _ERROR_STATUS:
        exchange.status = None
        exchange.reason = ""
    exchange.in_flight = exchange.status is None and not exchange.error
    exchange.tunnel = exchange.method == "CONNECT" and exchange.status == 200


def _add_content(exchange: Exchange, flow: dict[str, Any], context: ReadContext) -> None:
    """Fill in the bodies and the WebSocket messages."""
    exchange.request.body = _body(flow["request"], exchange.request, context)
    received = as_object(flow.get("response"))
    if received.get("bodyData") or not is_bodiless(exchange.method, exchange.status):
        exchange.response.body = _body(received, exchange.response, context)
    if flow.get("websocketMessageStorage"):
        exchange.messages = _websocket_messages(as_object(flow["websocketMessageStorage"]), context)


def _url(sent: dict[str, Any]) -> str:
    whole = text(sent.get("fullPath"))
    if "://" in whole:
        return whole
    target = text(sent.get("uri"))
    if not target.startswith("/"):  # a CONNECT has `host:port` in place of a path
        target = ""
    return build_url(text(sent.get("scheme")) or "https", text(sent["host"]), number(sent.get("port")), target)


def _version(side: dict[str, Any]) -> str:
    version = as_object(side.get("version"))
    return http_version(f"{version.get('major')}.{version.get('minor')}")


def _head(side: dict[str, Any]) -> Message:
    headers = []
    for header in objects_in(as_object(side.get("header")).get("entries")):
        if header.get("isEnabled") is not False:
            headers.append((text(as_object(header.get("key")).get("name")), text(header.get("value"))))
    message = Message(normalized_headers(headers))
    message.content_type = message.header("content-type")
    return message


def _body(side: dict[str, Any], message: Message, context: ReadContext) -> Body:
    data = from_base64(text(side.get("bodyData")))
    if data is None:
        return Body(state=BodyState.NOT_CAPTURED, note="its base64 is damaged")
    return stored_body(data, message, message.header("content-encoding"), context)


def _error(error: Any) -> str:
    """Return Proxyman's words for an error, which is a text or an object of no documented shape."""
    if not error:
        return ""
    words = text(error) or text(as_object(error).get("message")) or json.dumps(error)
    return whole_words(words, _LONGEST_ERROR)


def _websocket_messages(storage: dict[str, Any], context: ReadContext) -> list[WebSocketMessage]:
    """Return the text and binary messages. If any is stored in an unknown way, that is noted."""
    frames = [frame for frame in objects_in(storage.get("messages")) if text(frame.get("type")) not in _CONTROL_FRAMES]
    messages = [message for message in map(_websocket_message, frames) if message is not None]
    if "messages" not in storage or len(messages) < len(frames):
        context.note("Some WebSocket messages are stored in a way that capsift does not know, and were left out.")
    return messages


def _websocket_message(stored: dict[str, Any]) -> WebSocketMessage | None:
    """Return the message, or None if its sender or its type is unknown."""
    side = _SENDERS.get(text(stored.get("from")))
    kind = text(stored.get("type"))
    if not side or kind not in ("text", "binary"):
        return None
    data = from_base64(text(stored.get("rawData"))) or to_bytes(text(stored.get("data")))
    return WebSocketMessage(side, data, "text" if kind == "text" else "binary", timestamp(stored.get("time")))


def _add_times(exchange: Exchange, timing: dict[str, Any]) -> None:
    started = timestamp(timing.get("requestStartedAt"))
    request_ended = timestamp(timing.get("requestEndedAt"))
    first_byte = timestamp(timing.get("responseStartedAt"))
    ended = timestamp(timing.get("responseEndedAt"))
    exchange.started = started
    if started and ended:
        exchange.duration_ms = ms_between(started, ended)
    if started and request_ended and first_byte:
        exchange.timings = Timings(
            send=ms_between(started, request_ended),
            wait=ms_between(request_ended, first_byte),
            receive=ms_between(first_byte, ended),
        )


def _add_addresses(exchange: Exchange, summary: dict[str, Any]) -> None:
    exchange.server_address = text(summary.get("serverIpAddress"))
    client = text(summary.get("clientIpAddress"))
    if client and summary.get("clientPort"):
        exchange.client_address = f"{client}:{text(summary['clientPort'])}"


READERS.add(
    "proxyman", ArchiveReader("Proxyman logs", detect, read, suffixes=(".proxymanlogv2", ".proxymanlog")), order=42
)
