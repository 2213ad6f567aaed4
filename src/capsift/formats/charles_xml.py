"""Charles' XML session (.chlsx). Its DOCTYPE is never fetched, and entities are refused."""

import re
from collections.abc import Iterator
from io import BufferedReader
from typing import TYPE_CHECKING, Any

from capsift.errors import UnsupportedFormat
from capsift.model import SIDES, Exchange

from .charles import read_transaction
from .read_context import ReadContext, read_entries, unreadable_entry

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_CLOSERS = {b"<![CDATA[": b"]]>", b"<!--": b"-->"}
_MARKS = re.compile(rb"<!\[CDATA\[|\]\]>|<!--|-->|<transaction[\s/>]")


def read(stream: BufferedReader, reading: ReadContext) -> Iterator[Exchange]:
    """XML cannot be parsed past an error, so after one a new parser starts at the next transaction."""
    reading.format, reading.producer = "chlsx", "Charles"
    pieces = _pieces(stream)
    prolog = next(pieces)
    parser = _Parser()
    yield from _exchanges(parser.feed(prolog), reading)
    if parser.failed:
        reading.note("The XML is damaged; the rest of the file could not be read.")
        return
    for piece in pieces:
        if parser.failed:
            parser = _Parser()
            parser.feed(prolog)
        transactions = parser.feed(piece)
        yield from _exchanges(transactions, reading)
        if not transactions:
            parser.failed = True
            yield unreadable_entry("the entry's XML is damaged or breaks off")
    if not parser.is_whole():
        reading.note("The XML is damaged at its end, or breaks off. Whatever followed is missing.")


def _exchanges(transactions: list["Element"], reading: ReadContext) -> Iterator[Exchange]:
    for transaction in transactions:
        yield from read_entries(read_transaction, [_as_json(transaction)], reading)
        transaction.clear()


def _pieces(stream: BufferedReader) -> Iterator[bytes]:
    """The document, cut before each transaction. One in UTF-16 comes as one piece."""
    held: list[bytes] = []
    closer = b""  # of the CDATA section or comment that is open
    for line in stream:
        start = 0
        for mark in _MARKS.finditer(line):
            if mark[0] == closer:
                closer = b""
            elif not closer and mark[0] in _CLOSERS:
                closer = _CLOSERS[mark[0]]
            elif not closer and mark[0].startswith(b"<transaction"):
                yield b"".join([*held, line[start : mark.start()]])
                held, start = [], mark.start()
        held.append(line[start:])
    yield b"".join(held)


class _Parser:
    def __init__(self) -> None:
        from xml.etree.ElementTree import TreeBuilder

        from defusedxml.ElementTree import XMLParser

        finished: list[Element] = []

        class Builder(TreeBuilder):
            def end(self, tag: str) -> "Element":
                element = super().end(tag)
                if tag == "transaction":
                    finished.append(element)
                return element

        self._finished = finished
        self._parser = XMLParser(target=Builder())
        self.failed = False

    def feed(self, data: bytes) -> list["Element"]:
        """The transactions that end in this data, up to any error."""
        from defusedxml import DefusedXmlException, ElementTree

        try:
            self._parser.feed(data)
        except DefusedXmlException:
            raise UnsupportedFormat("The XML declares entities, which Charles never does. Export it again.") from None
        except (ElementTree.ParseError, LookupError, ValueError):  # the last two for an unknown encoding
            self.failed = True
        transactions = self._finished.copy()
        self._finished.clear()
        return transactions

    def is_whole(self) -> bool:
        """Ends the document, and returns whether all that this parser was given is well formed."""
        from defusedxml.ElementTree import ParseError

        try:
            self._parser.close()
        except ParseError:
            return False
        return not self.failed


def _as_json(transaction: "Element") -> dict[str, Any]:
    get = transaction.get
    row: dict[str, Any] = {
        "host": "",
        **transaction.attrib,
        "scheme": get("protocol"),
        "tunnel": get("tunnel", str(get("method") == "CONNECT" and get("status") == "COMPLETE")).lower() == "true",
        "webSocket": True,  # the format has no such flag: a 101 decides
        "notes": transaction.findtext("notes"),
        "times": {"start": get("startTimeMillis") or get("startTime")},
        "durations": {
            "total": get("duration"),
            "latency": get("latency"),
            **{phase: get(f"{phase}Duration") for phase in ("dns", "connect", "ssl", "request", "response")},
        },
    }
    for side in SIDES:
        row[side] = {} if (element := transaction.find(side)) is None else _side(element)
    return row


def _side(element: "Element") -> dict[str, Any]:
    headers = [{"name": h.findtext("name"), "value": h.findtext("value")} for h in element.iterfind("headers/header")]
    side: dict[str, Any] = {
        "status": element.get("status"),
        "mimeType": element.get("mime-type"),
        "charset": element.get("charset"),
        "sizes": {"body": element.get("body")},
        "header": {"firstLine": element.findtext("headers/first-line"), "headers": headers},
    }
    if (body := element.find("body")) is not None:
        side["body"] = {"encoded" if body.get("encoding") == "base64" else "text": body.text}
    return side
