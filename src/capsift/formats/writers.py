"""Exchanges as HAR 1.2, Charles JSON and CSV, written one at a time."""

import base64
import csv
import json
from collections.abc import Iterable
from typing import Any, TextIO

from capsift.codecs.printable import printable
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Content
from capsift.content.forms import form_pairs
from capsift.model import BodyState, Exchange, Message, Side, Timings, WebSocketMessage, iso_time
from capsift.version import __version__

_OPCODES = {"text": 1, "binary": 2, "close": 8}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def _write_list(items: Iterable[Any], file: TextIO) -> None:
    file.write("[")
    for position, item in enumerate(items):
        file.write(("," if position else "") + "\n" + json.dumps(item, ensure_ascii=False))
    file.write("\n]")


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _as_text(message: Message) -> str | None:
    """The body's text, if writing that as UTF-8 gives the same bytes and the same reading."""
    if message.body.charset == "utf-8":
        return message.body.data.decode(errors="replace")
    text = printable(message.body.data)
    return text if text is not None and (text.isascii() or Content.of(message).text == text) else None


def write_har(exchanges: Iterable[Exchange], file: TextIO) -> None:
    file.write(
        f'{{"log": {{"version": "1.2", "creator": {{"name": "capsift", "version": "{__version__}"}}, "entries": '
    )
    _write_list(map(_har_entry, exchanges), file)
    file.write("}}\n")


def _har_entry(exchange: Exchange) -> dict[str, Any]:
    request, response = exchange.request, exchange.response
    phases = exchange.timings or Timings(wait=exchange.duration_ms or 0)
    entry: dict[str, Any] = {
        "startedDateTime": iso_time(exchange.started or 0),
        "time": exchange.duration_ms or 0,
        "request": {
            "method": exchange.method,
            "url": exchange.url,
            **_har_message(exchange, request, request_cookies(request)),
            "queryString": _pairs(form_pairs(exchange.target.query)),
        },
        "response": {
            "status": exchange.status or 0,
            "statusText": exchange.reason,
            **_har_message(exchange, response, (cookie[:2] for cookie in response_cookies(response))),
            "content": {"size": len(response.body.data), **_har_body(response, "encoding")},
            "redirectURL": response.header("location"),
            **({"_error": exchange.error} if exchange.error else {}),
        },
        "cache": {},
        "timings": {
            **{phase: getattr(phases, phase) for phase in ("blocked", "dns", "send", "wait", "receive")},
            "connect": phases.connect + phases.tls,
            "ssl": phases.tls,
        },
    }
    if request.body.state is not BodyState.EMPTY:
        entry["request"]["postData"] = _har_body(request, "_encoding")
    optional = {
        "serverIPAddress": exchange.server_address,
        "comment": exchange.comment,
        "_webSocketMessages": list(map(_har_websocket_message, exchange.messages)),
        # HAR demands these, so the values above stand in for what the source did not know.
        "_unknown": [name for name in ("started", "duration_ms", "timings") if getattr(exchange, name) is None],
        "_inFlight": exchange.in_flight,
    }
    return entry | {key: value for key, value in optional.items() if value}


def _har_message(exchange: Exchange, message: Message, cookies: Iterable[tuple[str, str]]) -> dict[str, Any]:
    return {
        "httpVersion": exchange.http_version,
        "cookies": _pairs(cookies),
        "headers": _pairs(message.headers),
        "headersSize": -1,
        "bodySize": -1,
        **({"_trailers": _pairs(message.trailers)} if message.trailers else {}),
    }


def _har_body(message: Message, encoding_key: str) -> dict[str, Any]:
    body, text = message.body, _as_text(message)
    content = {"text": text} if text is not None else {"text": _base64(body.data), encoding_key: "base64"}
    notes = {"comment": body.note, "_undecodable": body.undecodable}
    return {"mimeType": message.content_type, **content, "_state": body.state, **{k: v for k, v in notes.items() if v}}


def _har_websocket_message(message: WebSocketMessage) -> dict[str, Any]:
    return {
        "type": "send" if message.side == "request" else "receive",
        "time": message.time,
        "opcode": _OPCODES[message.kind],
        "data": _base64(message.data) if message.kind == "binary" else message.data.decode(errors="replace"),
    }


def write_chlsj(exchanges: Iterable[Exchange], file: TextIO) -> None:
    _write_list(map(_transaction, exchanges), file)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Charles' importer refuses some nulls."""
    return {key: value for key, value in fields.items() if value not in (None, "")}


def _transaction(exchange: Exchange) -> dict[str, Any]:
    url, phases = exchange.target, exchange.timings
    durations = {"total": exchange.duration_ms}
    if phases:
        durations |= {
            "dns": phases.dns,
            "connect": phases.connect,
            "ssl": phases.tls,
            "request": phases.send,
            "latency": phases.wait,
            "response": phases.receive,
        }
    version = exchange.http_version.replace("/2", "/2.0") or "HTTP/1.1"
    end = None if exchange.started is None else exchange.started + (exchange.duration_ms or 0) / 1000
    return _without_nulls(
        {
            "status": "EXCEPTION" if exchange.error else "RECEIVED_REQUEST_BODY" if exchange.in_flight else "COMPLETE",
            "method": exchange.method,
            "protocolVersion": version,
            "scheme": url.scheme,
            "port": url.port,
            "actualPort": url.port,
            "path": url.path,
            "query": url.query,
            "tunnel": exchange.tunnel,
            "webSocket": bool(exchange.messages),
            "remoteAddress": exchange.server_address and f"{url.host}/{exchange.server_address}",
            "errorMessage": exchange.error,
            "notes": exchange.comment,
            "times": _without_nulls({"start": iso_time(exchange.started), "end": iso_time(end)}),
            "durations": {name: round(ms) for name, ms in durations.items() if ms is not None},
            "request": _charles_side(exchange, "request", f"{exchange.method} {url.target} {version}"),
            "response": _without_nulls({"status": exchange.status})
            | _charles_side(
                exchange, "response", f"{version} {exchange.status} {exchange.reason}" if exchange.status else ""
            ),
        }
    ) | {"host": url.host}


def _charles_side(exchange: Exchange, side: Side, first_line: str) -> dict[str, Any]:
    from wsproto.frame_protocol import FrameProtocol

    message = exchange.side(side)
    data, text = message.body.data, _as_text(message)
    if frames := [frame for frame in exchange.messages if frame.side == side and frame.kind != "close"]:
        framing = FrameProtocol(client=side == "request", extensions=[])
        data, text = (
            b"".join(
                framing.send_data(f.data if f.kind == "binary" else f.data.decode(errors="replace")) for f in frames
            ),
            None,
        )
    body = {"encoding": "base64", "encoded": _base64(data)} if text is None else {"text": text, "charset": "utf-8"}
    return _without_nulls(
        {
            "sizes": {"headers": 0, "body": len(data) or int(message.body.state is BodyState.NOT_CAPTURED)},
            "mimeType": message.mime,
            "charset": None if text is None else "utf-8",
            "header": _without_nulls({"firstLine": first_line, "headers": _pairs(message.headers)}),
            "body": {**body, "decoded": not message.body.undecodable} if data else None,
        }
    )


def write_csv(exchanges: Iterable[Exchange], file: TextIO) -> None:
    table = csv.writer(file)
    table.writerow(
        [
            "index",
            "started",
            "method",
            "url",
            "status",
            "mime",
            "request_bytes",
            "response_bytes",
            "duration_ms",
            "error",
        ]
    )
    for x in exchanges:
        sizes = len(x.request.body.data), len(x.response.body.data)
        row = [x.index, iso_time(x.started), x.method, x.url, x.status, x.response.mime, *sizes, x.duration_ms, x.error]
        table.writerow(map(spreadsheet_cell, row))


def spreadsheet_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    return (
        f"'{value}"
        if isinstance(value, str) and (value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS))
        else value
    )
