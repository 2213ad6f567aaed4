"""Reads Charles' older native session (.chls), a Java object stream."""

import ipaddress
import tempfile
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

from capsift.errors import UnsupportedFormat
from capsift.formats import capture_files, charles_java_session, charles_program
from capsift.formats.charles_java_session import annotations_of, bytes_of, fields_of, millis_of
from capsift.formats.charles_transactions import TITLE, read_transaction
from capsift.formats.malformed_entries import read_entries
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange, Side, WebSocketMessage

from . import READERS, FileHead, FormatMatch, Reader

_JAVA_STREAM_MAGIC = b"\xac\xed\x00\x05"
# The numbers that a transaction's `status` field holds, with their names in the JSON export.
_STATES = {80: "COMPLETE", 90: "EXCEPTION", 100: "BLOCKED"}
# The fields with the times at which each phase starts and ends.
_PHASE_TIMES = {
    "request": ("requestBeginTime", "requestCompleteTime"),
    "latency": ("requestCompleteTime", "responseBeginTime"),
    "response": ("responseBeginTime", "endTime"),
}


def detect(head: FileHead) -> FormatMatch:
    if head.data.startswith(_JAVA_STREAM_MAGIC):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(stream: BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    """Read a binary Charles session.

    A session that cannot be read whole is given to Charles to convert, if that is installed.
    """
    transactions, is_whole = charles_java_session.parse(stream.read())
    if not is_whole:
        with tempfile.TemporaryDirectory() as folder:
            converted = charles_program.convert(context.path, Path(folder), context.settings)
            if converted:
                yield from capture_files.read(converted, context)
                return
        if not transactions:
            raise UnsupportedFormat(
                "This Java stream holds no Charles transaction that can be read without Charles. "
                "Export the session from Charles as .chlsj or .har, or point --charles-bin at Charles."
            )
        context.note(f"The file is damaged or breaks off; {len(transactions)} entries could be read.")
    context.producer = "Charles"
    yield from read_entries(_exchange, transactions, context)


def _exchange(fields: dict[str, Any], context: ReadContext) -> Exchange | None:
    exchange = read_transaction(_as_json(fields), context)
    if exchange and fields.get("messages"):
        exchange.messages = [_websocket_message(fields_of(message)) for message in fields["messages"]]
    return exchange


def _as_json(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the transaction in the shape of Charles' JSON export."""
    return {
        "host": "",
        **fields,
        "method": fields.get("scheme"),  # the field is misnamed in Charles
        "scheme": fields.get("protocol"),
        "path": fields.get("file"),
        "status": _STATES.get(fields.get("status", 0), "IN_FLIGHT"),
        "exception": fields_of(fields.get("exception")).get("detailMessage"),
        "clientAddress": _ipv4_address(fields.get("clientAddress")),
        "remoteAddress": _ipv4_address(fields.get("remoteAddress")),
        "times": {"start": millis_of(fields.get("startTime"))},
        "durations": _durations(fields),
        "request": _side(fields, "request"),
        "response": _side(fields, "response"),
    }


def _ipv4_address(inet_address: Any) -> str | None:
    """Return the address of a `java.net.InetAddress`, which holds it as a signed 32-bit integer."""
    signed = fields_of(inet_address).get("address")
    if not isinstance(signed, int) or not signed:
        return None
    return str(ipaddress.IPv4Address(signed & 0xFFFFFFFF))


def _durations(fields: dict[str, Any]) -> dict[str, int]:
    durations = {}
    for phase, (start_field, end_field) in _PHASE_TIMES.items():
        start = millis_of(fields.get(start_field))
        end = millis_of(fields.get(end_field))
        if start and end:
            durations[phase] = end - start
    for phase in ("dns", "connect", "ssl"):
        durations[phase] = fields.get(f"{phase}Duration") or 0
    if millis_of(fields.get("endTime")):
        durations["total"] = sum(durations.values())
    return durations


def _side(fields: dict[str, Any], side: Side) -> dict[str, Any]:
    header = fields.get(f"{side}Header")
    headers = _headers(header)
    first_line = _first_line(header)
    return {
        "status": dict(headers).get(":status") or _second_word(first_line),
        "header": {"firstLine": first_line, "headers": [{"name": name, "value": value} for name, value in headers]},
        "sizes": {"body": fields.get(f"{side}SizeLong") or fields.get(f"{side}Size")},
        "body": bytes_of(fields.get(f"{side}Body")),
        "decoded": fields.get(f"{side}BodyDecoded"),
    }


def _headers(header: Any) -> list[tuple[str, str]]:
    fields = fields_of(header)
    names = fields.get("fieldNames") or ()
    values = fields.get("fieldValues") or ()
    return [(str(name), str(value)) for name, value in zip(names, values, strict=False)]


def _first_line(header: Any) -> str:
    # The parsed `firstLine` field holds the wrong object. The line itself is the last string among the annotations,
    # which are what the Java object's own `writeObject` method wrote after its fields.
    for annotation in reversed(annotations_of(header)):
        value = getattr(annotation, "value", None)
        if isinstance(value, str):
            return value
    return ""


def _second_word(line: str) -> str:
    words = line.split()
    if len(words) < 2:
        return ""
    return words[1]


def _websocket_message(fields: dict[str, Any]) -> WebSocketMessage:
    side: Side = "request" if str(fields.get("source")) == "CLIENT" else "response"
    message = WebSocketMessage(side, bytes_of(fields.get("content")))
    if str(fields.get("type")) == "BINARY":
        message.kind = "binary"
    start = fields.get("start")
    millis = start if isinstance(start, int) else millis_of(start)
    if millis:
        message.time = millis / 1000
    return message


READERS.add("chls", Reader(TITLE, detect, read, suffixes=(".chls",)), order=22)
