"""Charles' older native session (.chls): a Java object stream, which is parsed as data and never run."""

import ipaddress
import logging
from collections.abc import Iterator
from io import BufferedReader, BytesIO
from typing import Any

from capsift import progress
from capsift.model import SIDES, Exchange, WebSocketMessage

from .charles import read_transaction
from .read_context import ReadContext, read_entries

_SESSION = "com.xk72.charles.model.Session"
_TRANSACTION = "com.xk72.charles.model.Transaction"
_STATES = {80: "COMPLETE", 90: "EXCEPTION", 100: "BLOCKED"}


def parse(stream: BufferedReader) -> tuple[list[dict[str, Any]], bool]:
    """The fields of each transaction, oldest first, and whether the whole session could be read."""
    from javaobj.v2.api import ObjectTransformer
    from javaobj.v2.beans import JavaInstance
    from javaobj.v2.core import JavaStreamParser
    from javaobj.v2.transformers import DefaultObjectTransformer

    source = BytesIO(stream.read())  # the parser steps back, and its objects refer to earlier ones
    transactions: list[Any] = []
    classes: set[str] = set()

    class Transaction(JavaInstance):
        # The parser sets this on whatever a transformer makes, and would then not read the fields.
        is_external_instance = property(lambda self: False, lambda self, value: None)

    class Collector(ObjectTransformer):
        def create_instance(self, class_desc: Any) -> Any:
            classes.add(class_desc.name)
            if class_desc.name != _TRANSACTION:
                return None
            progress.checkpoint()
            transactions.append(Transaction())  # type: ignore[no-untyped-call]
            return transactions[-1]

        def load_array(self, reader: Any, type_code: Any, size: int) -> list[bytes] | None:
            # As a list of numbers a body would take eight times the memory.
            return [source.read(size)] if type_code == ord("B") else None

    logging.getLogger("javaobj").setLevel(logging.CRITICAL)  # it logs the content that it fails on
    try:
        JavaStreamParser(source, [Collector(), DefaultObjectTransformer()]).run()
        whole = True
    except Exception:  # javaobj fails on a damaged stream in whatever way the damage suggests
        whole = False
    rows = [fields for fields in map(_fields, transactions) if fields]
    # Without a transaction, any other class means another program's stream, or a version that is not understood.
    is_empty_session = {name for name in classes if not name.startswith("java.")} == {_SESSION}
    if not rows and not is_empty_session:
        whole = False
    return sorted(rows, key=lambda row: _millis(row.get("startTime")) or 0), whole


def exchanges(transactions: list[dict[str, Any]], reading: ReadContext) -> Iterator[Exchange]:
    reading.format, reading.producer = "chls", "Charles"
    for fields in transactions:
        yield from read_entries(_exchange, [fields], reading)


def _exchange(fields: dict[str, Any], reading: ReadContext) -> Exchange | None:
    exchange = read_transaction(_as_json(fields), reading)
    if exchange and fields.get("messages"):
        exchange.messages = [_websocket_message(_fields(message)) for message in fields["messages"]]
    return exchange


def _fields(instance: Any) -> dict[str, Any]:
    by_class = getattr(instance, "field_data", {})
    return {field.name: getattr(value, "value", value) for own in by_class.values() for field, value in own.items()}


def _annotations(instance: Any) -> list[Any]:
    return [item for items in getattr(instance, "annotations", {}).values() for item in items]


def _millis(date: Any) -> int | None:
    blocks = _annotations(date)
    data = getattr(blocks[0], "data", None) if blocks else None
    return int.from_bytes(data) if isinstance(data, bytes) else None


def _bytes(array: Any) -> bytes:
    return array[0] if array and isinstance(array[0], bytes) else b""


def _address(address: Any) -> str | None:
    packed = _fields(address).get("address")
    return str(ipaddress.IPv4Address(packed & 0xFFFFFFFF)) if isinstance(packed, int) and packed else None


def _as_json(fields: dict[str, Any]) -> dict[str, Any]:
    start, begin, sent, answered, end = (
        _millis(fields.get(f"{name}Time"))
        for name in ("start", "requestBegin", "requestComplete", "responseBegin", "end")
    )
    spans = {"request": (begin, sent), "latency": (sent, answered), "response": (answered, end)}
    durations = {name: last - first for name, (first, last) in spans.items() if first and last}
    durations |= {phase: fields.get(f"{phase}Duration") or 0 for phase in ("dns", "connect", "ssl")}
    return {
        "host": "",
        **fields,
        "method": fields.get("scheme"),  # sic
        "scheme": fields.get("protocol"),
        "path": fields.get("file"),
        "status": _STATES.get(fields.get("status", 0), "IN_FLIGHT"),
        "exception": _fields(fields.get("exception")).get("detailMessage"),
        "clientAddress": _address(fields.get("clientAddress")),
        "remoteAddress": _address(fields.get("remoteAddress")),
        "times": {"start": start},
        "durations": {**durations, "total": sum(durations.values()) if end else None},
        **{side: _side(fields, side) for side in SIDES},
    }


def _side(fields: dict[str, Any], side: str) -> dict[str, Any]:
    header = fields.get(f"{side}Header")
    names, values = (_fields(header).get(column) or () for column in ("fieldNames", "fieldValues"))
    headers = [(str(name), str(value)) for name, value in zip(names, values, strict=False)]
    # The parsed `firstLine` field holds the wrong object; the line itself is the last annotation.
    lines = [item.value for item in _annotations(header) if isinstance(getattr(item, "value", None), str)]
    first_line = lines[-1] if lines else ""
    return {
        "status": dict(headers).get(":status") or "".join(first_line.split()[1:2]),
        "header": {"firstLine": first_line, "headers": [{"name": name, "value": value} for name, value in headers]},
        "sizes": {"body": fields.get(f"{side}SizeLong") or fields.get(f"{side}Size")},
        "body": _bytes(fields.get(f"{side}Body")),
        "decoded": fields.get(f"{side}BodyDecoded"),
    }


def _websocket_message(fields: dict[str, Any]) -> WebSocketMessage:
    start = fields.get("start")
    millis = start if isinstance(start, int) else _millis(start)
    return WebSocketMessage(
        "request" if str(fields.get("source")) == "CLIENT" else "response",
        _bytes(fields.get("content")),
        "binary" if str(fields.get("type")) == "BINARY" else "text",
        millis / 1000 if millis else None,
    )
