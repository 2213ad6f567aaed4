"""Reads Charles' XML session (.chlsx). Its DOCTYPE is never fetched, and entities are refused."""

import re
from collections.abc import Iterator
from io import BufferedReader
from typing import TYPE_CHECKING, Any

from capsift.errors import UnsupportedFormat
from capsift.formats.charles_transactions import TITLE, read_transaction
from capsift.formats.malformed_entries import read_entries, unreadable_entry
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange

from . import READERS, FileHead, FormatMatch, Reader

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_END_TAG = b"</transaction>"
_DAMAGED_ENTRY = "the entry's XML is damaged or breaks off"
_CLOSERS = {b"<![CDATA[": b"]]>", b"<!--": b"-->"}
# The start or end of a CDATA section or comment, or the start of a transaction.
_MARKS = re.compile(rb"<!\[CDATA\[|\]\]>|<!--|-->|<transaction[\s/>]")


def detect(head: FileHead) -> FormatMatch:
    if head.text.startswith("<") and "charles-session" in head.text:
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(stream: BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    """Read a Charles XML session.

    XML cannot be parsed past an error, so after one a new parser starts at the next transaction.
    """
    context.producer = "Charles"
    pieces = _pieces(stream)
    prolog = next(pieces)  # all before the first transaction, which each new parser needs too
    parser = _Parser()
    yield from _exchanges(parser.feed(prolog), context)
    if parser.failed:
        context.note("The XML is damaged; the rest of the file could not be read.")
        return
    for piece in pieces:
        if parser.failed:
            parser = _Parser()
            parser.feed(prolog)
        transactions = parser.feed(piece)
        yield from _exchanges(transactions, context)
        if not transactions:
            parser.failed = True  # even without an error: it is still inside the broken transaction
        if parser.failed and len(transactions) < _transaction_count(piece):
            yield unreadable_entry(_DAMAGED_ENTRY)
    parser.close()
    if parser.failed:
        context.note("The XML is damaged at its end, or breaks off. Whatever followed is missing.")


def _transaction_count(piece: bytes) -> int:
    """Return how many transactions a piece holds: one, and any after it whose start tag is too damaged to cut at."""
    return max(piece.count(_END_TAG), 1)


def _exchanges(transactions: list["Element"], context: ReadContext) -> Iterator[Exchange]:
    return read_entries(_exchange, transactions, context)


def _exchange(transaction: "Element", context: ReadContext) -> Exchange | None:
    row = _as_json(transaction)
    transaction.clear()  # the parser's tree would otherwise hold the whole file
    return read_transaction(row, context)


def _pieces(stream: BufferedReader) -> Iterator[bytes]:
    """Yield the document, cut before each transaction. A document in UTF-16 is not cut, and comes as one piece."""
    piece: list[bytes] = []
    awaited_closer = b""
    for line in stream:
        cuts, awaited_closer = _transaction_starts(line, awaited_closer)
        start = 0
        for cut in cuts:
            piece.append(line[start:cut])
            yield b"".join(piece)
            piece = []
            start = cut
        piece.append(line[start:])
    yield b"".join(piece)


def _transaction_starts(line: bytes, awaited_closer: bytes) -> tuple[list[int], bytes]:
    """Return where transactions start in the line, outside CDATA sections and comments, and the new `awaited_closer`.

    `awaited_closer` is what would end the section or comment that is open. It is empty if none is.
    """
    starts = []
    for mark in _MARKS.finditer(line):
        if awaited_closer:
            if mark[0] == awaited_closer:
                awaited_closer = b""
            continue
        if mark[0] in _CLOSERS:
            awaited_closer = _CLOSERS[mark[0]]
        elif mark[0].startswith(b"<transaction"):
            starts.append(mark.start())
    return starts, awaited_closer


class _Parser:
    """An incremental XML parser that hands out each transaction as it ends."""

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
        """Return the transactions that end in this data, up to any error."""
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

    def close(self) -> None:
        """End the document. If it is unfinished, the parser has `failed`."""
        from defusedxml.ElementTree import ParseError

        try:
            self._parser.close()
        except ParseError:
            self.failed = True


def _as_json(transaction: "Element") -> dict[str, Any]:
    """Return the transaction in the shape of Charles' JSON export."""
    attributes = transaction.attrib
    durations = {"total": attributes.get("duration"), "latency": attributes.get("latency")}
    for phase in ("dns", "connect", "ssl", "request", "response"):
        durations[phase] = attributes.get(f"{phase}Duration")
    return {
        "host": "",
        **attributes,
        "scheme": attributes.get("protocol"),
        "tunnel": _is_tunnel(attributes),
        "webSocket": True,  # XML has no such flag. With True, the status 101 alone marks a WebSocket.
        "notes": transaction.findtext("notes"),
        "times": {"start": attributes.get("startTimeMillis") or attributes.get("startTime")},
        "durations": durations,
        "request": _side(transaction.find("request")),
        "response": _side(transaction.find("response")),
    }


def _is_tunnel(attributes: dict[str, str]) -> bool:
    if "tunnel" in attributes:
        return attributes["tunnel"].lower() == "true"
    return attributes.get("method") == "CONNECT" and attributes.get("status") == "COMPLETE"


def _side(element: "Element | None") -> dict[str, Any]:
    if element is None:
        return {}
    headers = []
    for header in element.iterfind("headers/header"):
        headers.append({"name": header.findtext("name"), "value": header.findtext("value")})
    side: dict[str, Any] = {
        "status": element.get("status"),
        "mimeType": element.get("mime-type"),
        "charset": element.get("charset"),
        "sizes": {"body": element.get("body")},
        "header": {"firstLine": element.findtext("headers/first-line"), "headers": headers},
    }
    body = element.find("body")
    if body is not None:
        key = "encoded" if body.get("encoding") == "base64" else "text"
        side["body"] = {key: body.text}
    return side


READERS.add("chlsx", Reader(TITLE, detect, read, suffixes=(".chlsx",)), order=23)
