"""Charles transactions in the shape of its JSON export. The other Charles formats are brought to this shape."""

import json
import zipfile
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.content_encoding import unpack
from capsift.content.text import to_bytes, to_text
from capsift.content.websocket import BrokenStream, MessageReader, accepts_deflate
from capsift.model import SIDES, Body, BodyState, Exchange, Message, Timings, WebSocketMessage

from .read_context import ReadContext, read_entries, unreadable_entry
from .values import build_url, header_list, http_version, mapping, number, status_code, text, timestamp

_FINISHED = ("", "COMPLETE", "SUCCESS", "EXCEPTION", "FAILED", "BLOCKED", "UNKNOWN", "RECEIVED_RESPONSE_BODY")


def is_transaction(item: Any) -> bool:
    return isinstance(item, dict) and "host" in item and ("request" in item or "scheme" in item)


def read_transaction(row: Any, reading: ReadContext, /) -> Exchange | None:
    """None for a row that is no exchange of the user's: an interim reply, or a call to Charles itself."""
    if not is_transaction(row):
        return unreadable_entry("the entry is malformed, or nested too deeply")
    sent, received = mapping(row.get("request")), mapping(row.get("response"))
    target = text(row.get("path")) + (f"?{text(query)}" if (query := row.get("query")) else "")
    url = build_url(text(row.get("scheme")) or "http", text(row["host"]), number(row.get("port")), target)
    status, state = status_code(received.get("status")), text(row.get("status"))
    if reading.is_own_traffic(url) or (status and status < 200 and status != 101):
        return None
    durations, port = mapping(row.get("durations")), number(row.get("clientPort"))
    client = text(row.get("clientAddress")).rpartition("/")[2]
    exchange = Exchange(
        method=text(row.get("method")).upper(),
        url=url,
        request=_message(sent),
        response=_message(received),
        status=status,
        reason="".join(text(mapping(received.get("header")).get("firstLine")).split(" ", 2)[2:]),
        http_version=http_version(row.get("protocolVersion")),
        started=timestamp(mapping(row.get("times")).get("start")),
        duration_ms=number(durations.get("total")),
        timings=_timings(durations),
        error=text(row.get("errorMessage") or row.get("exception") or ("failed" if state == "EXCEPTION" else "")),
        comment=text(row.get("notes")),
        in_flight=state not in _FINISHED,
        tunnel=row.get("tunnel") is True,
        client_address=f"{client}:{port:.0f}" if client and port else client,
        server_address=text(row.get("remoteAddress")).rpartition("/")[2],
    )
    if row.get("webSocket") is True and status == 101:
        exchange.messages = _websocket_messages(exchange, row, reading)
    elif not exchange.tunnel:
        exchange.request.body = _body(sent, exchange.request, reading)
        exchange.response.body = _body(received, exchange.response, reading)
    _mark_unfinished(exchange)
    return exchange


def _mark_unfinished(exchange: Exchange) -> None:
    body = exchange.response.body
    if exchange.error and exchange.status == 503 and b"Charles Error Report" in body.data:
        exchange.status, exchange.reason, exchange.response = None, "", Message()  # Charles' page, not the server's
    elif exchange.error and exchange.method == "CONNECT":
        exchange.status, exchange.reason = None, ""  # its 200 only accepted the tunnel
    elif exchange.in_flight and body.data:
        body.state, body.note = BodyState.CUT, "still arriving when the session was exported"


def _message(side: dict[str, Any]) -> Message:
    headers = header_list(mapping(side.get("header")).get("headers"))
    message = Message([(name, value if value.isascii() else _from_latin1(value)) for name, value in headers])
    message.content_type = message.header("content-type") or text(side.get("mimeType"))
    message.trailers = header_list(mapping(side.get("trailer")).get("headers"))
    return message


def _from_latin1(value: str) -> str:
    return to_text(value.encode("latin-1")) if max(value) <= "\xff" else value


def _stored(side: dict[str, Any], reading: ReadContext) -> tuple[bytes, str]:
    """The body's bytes, and their character set where Charles re-encoded them."""
    body = side.get("body")
    if isinstance(body, bytes):
        return body, ""
    if side.get("bodyFile"):
        return reading.attachment(text(side["bodyFile"])) or b"", ""
    body = mapping(body)
    if "encoded" in body:
        return from_base64(text(body["encoded"])) or b"", ""
    stored = text(body.get("text"))
    # Without a character set, Charles reads the bytes as Latin-1.
    if not (body.get("charset") or side.get("charset")) and (stored.isascii() or max(stored) <= "\xff"):
        return stored.encode("latin-1"), ""
    return to_bytes(stored), "utf-8"


def _body(side: dict[str, Any], message: Message, reading: ReadContext) -> Body:
    data, charset = _stored(side, reading)
    if not data:
        return Body(state=BodyState.NOT_CAPTURED) if number(mapping(side.get("sizes")).get("body")) else Body()
    coding = message.header("content-encoding") or text(side.get("contentEncoding"))
    as_on_the_wire = isinstance(side.get("body"), bytes) and not side.get("decoded")
    body = unpack(data, coding, reading.settings.max_body_bytes, maybe_decoded=not as_on_the_wire)
    body.charset = charset
    return body


def _timings(durations: dict[str, Any]) -> Timings | None:
    if number(durations.get("latency")) is None:
        return None
    return Timings(
        0, *(number(durations.get(name)) or 0 for name in ("dns", "connect", "ssl", "request", "latency", "response"))
    )


def _websocket_messages(exchange: Exchange, row: dict[str, Any], reading: ReadContext) -> list[WebSocketMessage]:
    """The export holds each direction's frames with no times, so the two are dealt out in turn."""
    deflate = accepts_deflate(exchange.response.header("sec-websocket-extensions"))
    directions: list[list[WebSocketMessage]] = []
    for side in SIDES:
        directions.append([])
        frames, _ = _stored(mapping(row.get(side)), reading)
        try:
            for message in MessageReader(side, deflate, reading.settings.max_body_bytes).feed(frames):
                directions[-1].append(message)
        except BrokenStream as error:
            exchange.parse_error = str(error)
    return [message for turn in zip_longest(*directions) for message in turn if message]


def transaction_members(archive: zipfile.ZipFile) -> list[str]:
    """The `N-meta.json` members of a .chlz, in order."""
    names = (name for name in archive.namelist() if name.endswith("-meta.json") and name[:-10].isdecimal())
    return sorted(names, key=lambda name: (len(name), name))


def read_archive(archive: zipfile.ZipFile, reading: ReadContext) -> Iterator[Exchange]:
    reading.format, reading.producer = "chlz", "Charles"
    members = {name.rpartition(".")[0].removesuffix("-enc"): name for name in archive.namelist()}
    for name in transaction_members(archive):
        try:
            row = json.loads(reading.attachment(name) or b"")
        except (ValueError, RecursionError):
            row = None
        for side in SIDES:
            if isinstance(mapping(row).get(side), dict) and not row[side].get("bodyFile"):
                row[side]["bodyFile"] = members.get(f"{name[:-10]}-{side[:3]}")
        yield from read_entries(read_transaction, [row], reading)
