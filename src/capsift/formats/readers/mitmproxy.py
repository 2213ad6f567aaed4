"""Reads mitmproxy flow files. Only the fields that every format version has are read, so a new version still opens."""

import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from capsift.formats import tnetstring
from capsift.formats.malformed_entries import unreadable_entry
from capsift.formats.mitmproxy_flows import exchange_of
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange

from . import READERS, FileHead, FormatMatch, Reader

# The length of the first flow, and then that of its first key.
_FILE_START = re.compile(rb"\d{2,10}:\d{1,3}:")
_CHUNK = 1 << 20


class _LostPlace(Exception):
    """The file breaks off, or the start of the next flow cannot be found."""


class _UnreadableFlow(NamedTuple):
    """A flow that cannot be parsed but whose end is known."""

    why: str


def detect(head: FileHead) -> FormatMatch:
    if _FILE_START.match(head.data):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(stream: IO[bytes], context: ReadContext) -> Iterator[Exchange]:
    context.producer = "mitmproxy"
    count = 0
    not_http = 0
    largest_flow = context.settings.max_body_bytes * 2  # a request's body and a response's
    try:
        for flow in _flows(stream, largest_flow):
            if isinstance(flow, _UnreadableFlow):
                count += 1
                yield unreadable_entry(flow.why)
            elif _is_http(flow):
                count += 1
                yield exchange_of(flow, context)
            else:
                not_http += 1
    except _LostPlace:
        context.note(f"The file is damaged or breaks off after {count} flows; the rest could not be read.")
    if not_http:
        context.note(
            f"{not_http} flows are not HTTP (TCP, UDP, DNS, or WebSocket before mitmproxy 7) and were left out."
        )


def _flows(stream: IO[bytes], limit: int) -> Iterator[dict[str, Any] | _UnreadableFlow]:
    """Yield the file's flows. Each flow starts with its length, so damage inside one does not hide the next."""
    while True:
        length = _read_length(stream)
        if length is None:
            return
        size = length + 1  # the last byte gives the type
        if size > limit:
            _skip(stream, size)
            yield _UnreadableFlow("the flow is far past the body limit (max_body_mb)")
        else:
            yield _parse_flow(_read_exactly(stream, size))


def _read_length(stream: IO[bytes]) -> int | None:
    """Read a flow's length and the colon after it. None at the end of the file."""
    digits = stream.read(1)
    if not digits:
        return None
    if not digits.isdigit():
        raise _LostPlace
    while len(digits) < tnetstring.MAX_LENGTH_DIGITS:
        character = stream.read(1)
        if not character.isdigit():  # the colon
            break
        digits += character
    return int(digits)


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise _LostPlace
    return data


def _skip(stream: IO[bytes], size: int) -> None:
    for start in range(0, size, _CHUNK):
        _read_exactly(stream, min(_CHUNK, size - start))


def _parse_flow(record: bytes) -> dict[str, Any] | _UnreadableFlow:
    try:
        flow = tnetstring.parse(memoryview(record)[:-1], kind=record[-1:])
    except ValueError:
        flow = None
    if not isinstance(flow, dict):
        return _UnreadableFlow("the flow is damaged")
    return flow


def _is_http(flow: dict[str, Any]) -> bool:
    # A DNS flow has a request too.
    return "request" in flow and flow.get("type") != b"dns"


READERS.add("mitmproxy", Reader("mitmproxy flow files", detect, read), order=30)
