"""Writes a Charles JSON session."""

from collections.abc import Iterable
from typing import Any, TextIO

from capsift.formats.charles_transactions import cut_body_note
from capsift.formats.json_writer_helpers import LongString, body_base64, body_text, name_value_records, write_list
from capsift.model import SIDES, BodyState, Exchange, Side
from capsift.wording import iso_time

from . import WRITERS, Writer


def write_chlsj(exchanges: Iterable[Exchange], file: TextIO) -> None:
    write_list(map(_transaction, exchanges), file)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out null and empty values, some of which Charles' importer refuses."""
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _transaction(exchange: Exchange) -> dict[str, Any]:
    url = exchange.target
    version = exchange.http_version.replace("/2", "/2.0") or "HTTP/1.1"
    request_line = f"{exchange.method} {url.target} {version}"
    status_line = f"{version} {exchange.status} {exchange.reason}" if exchange.status else ""
    remote_address = f"{url.host}/{exchange.server_address}" if exchange.server_address else ""
    transaction = _without_nulls(
        {
            "status": _state(exchange),
            "method": exchange.method,
            "protocolVersion": version,
            "scheme": url.scheme,
            "port": url.port,
            "actualPort": url.port,
            "path": url.path,
            "query": url.query,
            "tunnel": exchange.tunnel,
            "webSocket": bool(exchange.messages),
            "remoteAddress": remote_address,
            "errorMessage": exchange.error,
            "notes": _notes(exchange),
            "times": _times(exchange),
            "durations": _durations(exchange),
            "request": _message(exchange, "request", request_line),
            "response": _without_nulls({"status": exchange.status}) | _message(exchange, "response", status_line),
        }
    )
    transaction["host"] = url.host  # even if it is empty: a transaction is recognised by it
    return transaction


def _notes(exchange: Exchange) -> str:
    cut_sides = [side for side in SIDES if exchange.side(side).body.state is BodyState.CUT]
    return "\n".join([exchange.comment, *map(cut_body_note, cut_sides)]).strip()


def _state(exchange: Exchange) -> str:
    if exchange.error:
        return "EXCEPTION"
    if exchange.in_flight:
        return "RECEIVED_REQUEST_BODY"
    return "COMPLETE"


def _times(exchange: Exchange) -> dict[str, str | None]:
    if exchange.started is None:
        return {}
    ended = exchange.started + (exchange.duration_ms or 0) / 1000
    return {"start": iso_time(exchange.started), "end": iso_time(ended)}


def _durations(exchange: Exchange) -> dict[str, int]:
    durations = {}
    if exchange.duration_ms is not None:
        durations["total"] = exchange.duration_ms
    phases = exchange.timings
    if phases:
        durations |= {
            "dns": phases.dns,
            "connect": phases.connect,
            "ssl": phases.tls,
            "request": phases.send,
            "latency": phases.wait,
            "response": phases.receive,
        }
    return {name: round(ms) for name, ms in durations.items()}


def _message(exchange: Exchange, side: Side, first_line: str) -> dict[str, Any]:
    message = exchange.side(side)
    text: str | LongString | None  # None means that the data is written in base64
    if frames := _websocket_frames(exchange, side):
        data = frames
        text = None
    else:
        data = message.body.data
        text = body_text(message)

    size = len(data)
    if not data and message.body.state is BodyState.NOT_CAPTURED:
        size = 1  # a size without a body is how Charles marks one that it did not record
    return _without_nulls(
        {
            "sizes": {"headers": 0, "body": size},
            "mimeType": message.mime,
            "charset": None if text is None else "utf-8",
            "header": _without_nulls({"firstLine": first_line, "headers": name_value_records(message.headers)}),
            "trailer": {"headers": name_value_records(message.trailers)} if message.trailers else None,
            "body": _body(data, text, is_decoded=not message.body.undecodable) if data else None,
        }
    )


def _body(data: bytes, text: str | LongString | None, is_decoded: bool) -> dict[str, Any]:
    if text is None:
        return {"encoding": "base64", "encoded": body_base64(data), "decoded": is_decoded}
    return {"text": text, "charset": "utf-8", "decoded": is_decoded}


def _websocket_frames(exchange: Exchange, side: Side) -> bytes:
    """Return this side's WebSocket messages as they were on the wire, which is how Charles keeps them."""
    from wsproto.frame_protocol import FrameProtocol

    protocol = FrameProtocol(client=side == "request", extensions=[])
    frames = []
    for message in exchange.messages:
        if message.side != side:
            continue
        if message.kind == "binary":
            frames.append(protocol.send_data(message.data))
        elif message.kind == "text":
            frames.append(protocol.send_data(message.data.decode(errors="replace")))
    return b"".join(frames)


WRITERS.add("chlsj", Writer(write_chlsj), order=20)
