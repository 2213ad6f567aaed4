"""Writes HAR 1.2. What HAR has no field for goes into fields that start with an underscore."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

import msgspec

from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.form_syntax import form_pairs
from capsift.formats.json_writer_helpers import body_base64, body_text, name_value_records, to_base64, write_list
from capsift.model import BodyState, Exchange, Message, Timings, WebSocketMessage
from capsift.version import __version__
from capsift.wording import iso_time

from . import WRITERS, Writer

_OPCODES = {"text": 1, "binary": 2, "close": 8}
_MESSAGE_TYPES = {"request": "send", "response": "receive"}
_UNKNOWN_SIZE = -1
# HAR demands values for these. `_unknown` names those that the source did not have.
_REQUIRED_FIELDS = ("started", "duration_ms", "timings")


def write_har(exchanges: Iterable[Exchange], file: TextIO) -> None:
    creator = json.dumps({"name": "capsift", "version": __version__})
    file.write('{"log": {"version": "1.2", "creator": ' + creator + ', "entries": ')
    write_list(map(_entry, exchanges), file)
    file.write("}}\n")


def _entry(exchange: Exchange) -> dict[str, Any]:
    entry = {
        "startedDateTime": iso_time(exchange.started or 0),
        "time": exchange.duration_ms or 0,
        "request": _request(exchange),
        "response": _response(exchange),
        "cache": {},
        "timings": _timings(exchange),
    }
    optional = {
        "serverIPAddress": exchange.server_address,
        "comment": exchange.comment,
        "_webSocketMessages": [_websocket_message(message) for message in exchange.messages],
        "_unknown": [name for name in _REQUIRED_FIELDS if getattr(exchange, name) is None],
        "_inFlight": exchange.in_flight,
        "_changedBy": [msgspec.to_builtins(change) for change in exchange.changed_by],
    }
    return entry | {name: value for name, value in optional.items() if value}


def _request(exchange: Exchange) -> dict[str, Any]:
    message = exchange.request
    request: dict[str, Any] = {"method": exchange.method, "url": exchange.url}
    request |= _head(message, exchange.http_version, request_cookies(message))
    request["queryString"] = name_value_records(form_pairs(exchange.target.query))
    if message.body.state is not BodyState.EMPTY:
        request["postData"] = _body(message, encoding_field="_encoding")
    return request


def _response(exchange: Exchange) -> dict[str, Any]:
    message = exchange.response
    cookies = [(cookie.name, cookie.value) for cookie in response_cookies(message)]
    response: dict[str, Any] = {"status": exchange.status or 0, "statusText": exchange.reason}
    response |= _head(message, exchange.http_version, cookies)
    response["content"] = {"size": len(message.body.data)} | _body(message, encoding_field="encoding")
    response["redirectURL"] = message.header("location")
    if exchange.error:
        response["_error"] = exchange.error
    return response


def _head(message: Message, http_version: str, cookies: Iterable[tuple[str, str]]) -> dict[str, Any]:
    head = {
        "httpVersion": http_version,
        "cookies": name_value_records(cookies),
        "headers": name_value_records(message.headers),
        "headersSize": _UNKNOWN_SIZE,
        "bodySize": _UNKNOWN_SIZE,
    }
    if message.trailers:
        head["_trailers"] = name_value_records(message.trailers)
    return head


def _body(message: Message, encoding_field: str) -> dict[str, Any]:
    body = message.body
    content: dict[str, Any] = {"mimeType": message.content_type, "text": body_text(message)}
    if content["text"] is None:
        content["text"] = body_base64(body.data)
        content[encoding_field] = "base64"
    content["_state"] = body.state
    if body.note:
        content["comment"] = body.note
    if body.undecodable:
        content["_undecodable"] = True
    return content


def _timings(exchange: Exchange) -> dict[str, float]:
    phases = exchange.timings or Timings(wait=exchange.duration_ms or 0)
    return {
        "blocked": phases.blocked,
        "dns": phases.dns,
        "send": phases.send,
        "wait": phases.wait,
        "receive": phases.receive,
        "connect": phases.connect + phases.tls,  # in HAR, `connect` includes `ssl`
        "ssl": phases.tls,
    }


def _websocket_message(message: WebSocketMessage) -> dict[str, Any]:
    data = to_base64(message.data) if message.kind == "binary" else message.data.decode(errors="replace")
    return {"type": _MESSAGE_TYPES[message.side], "time": message.time, "opcode": _OPCODES[message.kind], "data": data}


WRITERS.add("har", Writer(write_har), order=10)
