"""Reads the XML that Burp Suite's "Save items" writes, with or without base64."""

import re
from collections.abc import Iterator
from functools import partial
from io import BufferedReader

from capsift.codecs.encodings.base64 import from_base64
from capsift.formats.burp_xml_scanner import Item, ItemScanner
from capsift.formats.http_rules import as_websocket_url, build_url, is_websocket_upgrade
from capsift.formats.java_dates import JavaDates
from capsift.formats.malformed_entries import read_entries
from capsift.formats.raw_messages import raw_exchange
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import number, status_code, timestamp
from capsift.model import Body, BodyState, Exchange, Url

from . import READERS, FileHead, FormatMatch, Reader

# Any of three signs: Burp's version on the root element, its declaration in the DTD, or an item's request.
_ROOT = re.compile(r"<items\s[^<>]*burpVersion|<!ATTLIST items burpVersion|<items\b.*<request base64=", re.DOTALL)
_END_OF_HEAD = re.compile(rb"\n\r*\n")
_CONTENT_LENGTH = re.compile(rb"(?im)^content-length: *(\d{1,15})")
_LONGEST_VERSION = 40


def detect(head: FileHead) -> FormatMatch:
    if head.text.startswith("<") and _ROOT.search(head.text):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(stream: BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    scanner = ItemScanner(stream, context)
    yield from read_entries(partial(_exchange, JavaDates()), scanner.items(), context)
    context.producer = f"Burp Suite {scanner.version[:_LONGEST_VERSION]}".strip()


def _exchange(dates: JavaDates, item: Item, context: ReadContext) -> Exchange:
    request = _message_bytes(item, "request", context)
    response = _message_bytes(item, "response", context)
    exchange = raw_exchange(request or b"", response or b"", item.text("protocol") or "https", context)
    exchange.url = _url(item, exchange)
    exchange.method = exchange.method or item.text("method")
    exchange.comment = item.text("comment")
    exchange.server_address = item.attribute("host", b"ip")
    if not response:
        exchange.status = status_code(item.text("status"))
        exchange.response.body = Body(state=BodyState.NOT_CAPTURED, note="the item has no response")
    if is_websocket_upgrade(exchange):
        exchange.url = as_websocket_url(exchange.url)
        context.note("Burp does not save WebSocket messages with its HTTP items.")
    if item.is_damaged or request is None or response is None:
        _mark_damaged(exchange, item)
    exchange.started = _start_time(dates, item, exchange, context)
    return exchange


def _start_time(dates: JavaDates, item: Item, exchange: Exchange, context: ReadContext) -> float | None:
    """Return when the request started. If the item's time is ambiguous, add a note and return None."""
    started = dates.seconds(item.text("time"), near=timestamp(exchange.response.header("date")))
    if started is None and item.text("time") and not item.is_damaged:
        context.note("Some times are unknown: their format or the abbreviation of their zone can be read in two ways.")
    return started


def _url(item: Item, exchange: Exchange) -> str:
    """Return the URL with the host that Burp connected to, since the Host header may have been edited.

    If the request or that host is missing, the item's own URL is preferred.
    """
    if not exchange.url or not item.text("host"):
        return item.text("url") or exchange.url
    requested = Url.parse(exchange.url)
    scheme = item.text("protocol") or requested.scheme
    return build_url(scheme, item.text("host"), number(item.text("port")), requested.target)


def _mark_damaged(exchange: Exchange, item: Item) -> None:
    """Record the damage. If the last field that could be read is a message, that message may have lost its end."""
    exchange.parse_error = "the item's XML is damaged or breaks off"
    last_field = next(reversed(item.fields), "")  # the name of an XML element, such as "request" or "response"
    for side, message in exchange.sides():
        if side == last_field and message.body.state == BodyState.WHOLE:
            message.body.state = BodyState.CUT
            message.body.note = "its end may be missing"


def _message_bytes(item: Item, side: str, context: ReadContext) -> bytes | None:
    """Return the raw request or response: empty if the item has none, and None if its base64 is damaged.

    A message that was saved without base64 may have had its line ends or its character set changed. The change is
    undone where possible. Otherwise a note warns of a response whose length is not the one that Burp recorded.
    """
    stored = item.fields.get(side, b"")
    if item.attribute(side, b"base64").lower() == "true":
        if item.is_damaged:  # it may break off within a group of four letters
            whole_groups = len(stored) // 4
            stored = stored[: whole_groups * 4]
        return from_base64(stored)
    restored = _with_original_body(stored)
    if restored is not None:
        return restored
    if side == "response" and stored:
        _note_changed_length(stored, item, context)
    return stored


def _note_changed_length(response: bytes, item: Item, context: ReadContext) -> None:
    recorded_length = number(item.text("responselength"))
    if recorded_length is not None and recorded_length != len(response):
        context.note(
            "Some responses differ in length from what Burp recorded, so their line ends or characters may have "
            "changed. Save the items with base64."
        )


def _with_original_body(stored: bytes) -> bytes | None:
    """Return the message with a body of the length that it declares, or None if there is no such reading.

    An editor or Git may have changed the line ends or the character set of the whole file.
    """
    blank_line = _END_OF_HEAD.search(stored)
    if not blank_line:
        return None
    head = stored[: blank_line.end()]
    body = stored[blank_line.end() :]
    declared = _CONTENT_LENGTH.search(head)
    if not declared:
        return None
    for reading in _readings(body):
        if len(reading) == int(declared[1]):
            return head + reading
    return None


def _readings(body: bytes) -> Iterator[bytes]:
    """Yield what the body may have been before its line ends or its character set were changed."""
    yield body
    with_lf = body.replace(b"\r\n", b"\n")
    yield with_lf
    yield with_lf.replace(b"\n", b"\r\n")
    try:
        yield body.decode().encode("latin-1")
    except UnicodeError:
        return


READERS.add("burp", Reader("Burp's XML", detect, read), order=41)
