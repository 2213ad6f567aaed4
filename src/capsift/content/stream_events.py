"""Divides a stream into its events: server-sent events, JSON lines, or the items of a JSON list that may be cut."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .decoder_input import Content
from .json_content import parse_json, parse_json_at
from .json_numbers import write_json
from .text import well_formed

# A line of server-sent events. The name is empty for a comment and for an empty line.
_LINE = re.compile(r"(?P<name>[^:\r\n]*+):?+ ?+(?P<value>[^\r\n]*+)(?:\r\n?|\n|\Z)")
_FILLED_LINE = re.compile(r"\S[^\n]*")
# The `[` or the comma before an object of a list.
_BEFORE_ITEM = re.compile(r"\s*[\[,]\s*(?=\{)")
# A first `data:` line that opens a JSON object or list, unlike a data URL. A byte order mark, empty lines, and a few
# comments or other fields may come before it.
_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*+(?:(?:event|id|retry|):[^\r\n]*+[\r\n]++){0,8}+data:(?: ?[{\[])")
# The bytes that `_SSE_START` can begin with: a field's initial, a colon, a line break or a byte order mark's first.
_SSE_FIRST_BYTES = b"deir:\r\n\xef"
_GENERIC_TYPES = ("", "text/plain", "application/json", "application/octet-stream", "application/x-ndjson")
_NEXT_OBJECT = re.compile(rb"\s*+\{")
# A byte order mark and white space, if any, before a list or an object.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?=[\[{])")
# A list whose first object starts with one of Gemini's keys.
_GEMINI_LIST = re.compile(rb'\[\s*+\{\s*+"(?:candidates|promptFeedback|usageMetadata)"')

SNIFFED_BYTES = 1 << 16
"""How much of a stream's start is searched for a sign of its kind."""


class Event(NamedTuple):
    members: dict[str, Any]
    """`data`, which is parsed if it is a JSON object or list, and a server-sent event's `event`, `id` and `retry`."""
    raw_data: str
    start: int
    """Where its data starts in the stream's text."""
    end: int

    @property
    def data(self) -> Any:
        return self.members.get("data")

    @property
    def is_broken(self) -> bool:
        """Whether its data starts as a JSON object and does not parse, as when the stream is cut."""
        return isinstance(self.data, str) and self.data.startswith(('{"', "{\n", "{\r"))


def may_be_event_stream(first_byte: bytes, mime: str) -> bool:
    """Return whether `is_event_stream` can be true, without reading more than the first byte."""
    return mime == "text/event-stream" or (first_byte in _SSE_FIRST_BYTES and mime in _GENERIC_TYPES)


def is_event_stream(content: Content) -> bool:
    """Return whether the content is server-sent events, by its type or, where that says little, by its start."""
    mime = content.mime
    if not may_be_event_stream(content.data[:1], mime):
        return False
    if mime != "text/event-stream" and not _SSE_START.match(content.data):
        return False
    return content.is_text


def server_sent_events(text: str) -> Iterator[Event]:
    """Yield each event. Unlike a browser, it keeps a last one that no empty line follows."""
    previous_end = 0
    for lines in _lines_of_each_event(text):
        event = _server_sent_event(lines, previous_end)
        previous_end = event.end
        yield event


def _lines_of_each_event(text: str) -> Iterator[list[re.Match[str]]]:
    """Yield the lines between one empty line and the next, without the comments."""
    lines = []
    for line in _LINE.finditer(text):  # the last match is an empty line at the text's end
        if line["name"]:
            lines.append(line)
            continue
        is_comment = line[0].startswith(":")
        if lines and not is_comment:
            yield lines
            lines = []


def _server_sent_event(lines: list[re.Match[str]], previous_end: int) -> Event:
    """Return the event of these lines. One without data is placed at `previous_end`, where the last data ended."""
    values_by_name: dict[str, list[str]] = {}
    data_lines = []
    for line in lines:
        name, value = line.groups()
        values_by_name.setdefault(name, []).append(value)
        if name == "data":
            data_lines.append(line)
    members: dict[str, Any] = {name: "\n".join(values) for name, values in values_by_name.items()}
    if not data_lines:
        return Event(members, "", previous_end, previous_end)
    raw_data = members["data"]
    members["data"] = _parsed(raw_data)
    return Event(members, raw_data, data_lines[0].start("value"), data_lines[-1].end("value"))


def json_lines(text: str) -> Iterator[Event]:
    for line in _FILLED_LINE.finditer(text):
        raw_data = line[0].rstrip()
        yield Event({"data": _parsed(raw_data)}, raw_data, line.start(), line.start() + len(raw_data))


def list_items(text: str) -> Iterator[Event]:
    """Yield the objects of a JSON list. If one does not parse, it is given with the rest of the text."""
    separator = _BEFORE_ITEM.match(text)
    while separator:
        start = separator.end()
        try:
            item, end = parse_json_at(text, start)
        except ValueError:
            item, end = text[start:], len(text)
        yield Event({"data": item}, text[start:end], start, end)
        separator = _BEFORE_ITEM.match(text, end)


def _parsed(data: str) -> Any:
    """Return a JSON object or list parsed, and any other data as the text that it is."""
    if not data.startswith(("{", "[")):
        return data
    try:
        if data.endswith("}\x1e"):  # SignalR ends each of its messages so, also within an event
            return [parse_json(message) for message in data.split("\x1e")[:-1]]
        return parse_json(data)
    except ValueError:
        return data


SPLITTERS = {"sse": server_sent_events, "json-lines": json_lines, "json-list": list_items}
"""The function that divides a text into its events, by the name of the framing."""


def event_framing_of(content: Content) -> str:
    """Return how the content is divided into events, whatever they carry, or an empty string if it is not."""
    start = _JSON_START.match(content.data)
    if start is None:
        return "sse" if is_event_stream(content) else ""
    if _GEMINI_LIST.match(content.data, start.end()):
        return "json-list"
    return "json-lines" if _has_object_lines(content.data, start.end()) else ""


def events_in(content: Content) -> list[Event]:
    """Return the content's events, or none if it is not a stream of events."""
    framing = event_framing_of(content)
    if not framing or not content.is_text:
        return []
    return list(SPLITTERS[framing](content.text))


def _has_object_lines(data: bytes, start: int) -> bool:
    """Return whether the line at `start` looks like a whole object, and another follows it."""
    line_end = data.find(b"\n", start, SNIFFED_BYTES)
    if line_end < 0 or not _NEXT_OBJECT.match(data, line_end):
        return False
    line = data[start:line_end].rstrip()
    return line.startswith(b"{") and line.endswith(b"}")


def written_data(data: Any) -> str:
    """Return an event's data as it is written in the stream. Each line of a text needs its own `data:` field."""
    if isinstance(data, str):
        return well_formed(data).replace("\n", "\ndata: ")
    return write_json(data)
