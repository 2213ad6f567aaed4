"""Where the fields of a URL, a form, JSON or another text stand in it, and how a value is escaped there."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from capsift.content.field import Field

Syntax = Literal["path", "form", "json", "xml", "plain"]

# A string, with the colon after it if it is a key, or a number: `"id":`, `"ab\"c"`, `-1.5e3`.
_JSON_TOKEN = re.compile(r'"(?P<string>(?:[^"\\]|\\.)*+)"(?P<colon>\s*:)?|-?[0-9][0-9.eE+-]*', re.DOTALL)
# The start of a URL up to its path, such as `https://shop.test`.
_ORIGIN = re.compile(r"\w+://[^/]*")
_SPECIAL_IN_XML = "\"'>&<"
# One of those characters, as it is or as an entity such as `&amp;` or `&#39;`.
_ENTITY_OR_SPECIAL = r"(?:&#?\w+;|[\"'>&<])"
# One escape or one plain character in each syntax, such as `%2F`, `\n` or `&amp;`.
_UNITS = {
    "path": re.compile(r"%[0-9A-Fa-f]{2}|.", re.DOTALL),
    "form": re.compile(r"%[0-9A-Fa-f]{2}|.", re.DOTALL),
    # A surrogate pair, another \uXXXX, a short escape, or a character.
    "json": re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.", re.DOTALL),
    "xml": re.compile(r"&#?\w+;|.", re.DOTALL),
    "plain": re.compile(r".", re.DOTALL),
}


class Span(NamedTuple):
    """A field, with the range at which its value is written in the enclosing text."""

    field: Field
    start: int
    end: int
    syntax: Syntax


def spans_of(fields: list[Field], text: str) -> list[Span]:
    """Return the spans of those fields of the text that can be found, in order."""
    kinds = {field.kind for field in fields}
    if kinds & {"path", "query", "fragment"}:
        spans = _url_spans(fields, text)
    elif kinds == {"form"}:
        spans = _pair_spans(fields, text.rstrip("\r\n"), 0, "&")
    elif kinds == {"matrix"}:
        spans = _pair_spans(fields, text, text.index(";") + 1, ";")
    elif kinds == {"json"}:
        spans = _json_spans(fields, text)
    else:
        spans = _searched_spans(fields, text)
    return sorted(spans, key=lambda span: span.start)


def _url_spans(fields: list[Field], url: str) -> Iterator[Span]:
    before_fragment, _, _ = url.partition("#")
    before_query, _, _ = before_fragment.partition("?")
    yield from _segment_spans([field for field in fields if field.kind == "path"], before_query)

    query_start = len(before_query) + len("?")
    yield from _pair_spans([field for field in fields if field.kind == "query"], before_fragment, query_start, "&")

    # A fragment's pairs follow the `#` or, as in `#/route?id=7`, a `?` of its own.
    pairs_start = max(len(before_fragment), url.rfind("?")) + 1
    yield from _pair_spans([field for field in fields if field.kind == "fragment"], url, pairs_start, "&")


def _segment_spans(fields: list[Field], url_without_query: str) -> Iterator[Span]:
    """Yield the span of each field that is a segment of the path. The key of such a field is its position."""
    fields_by_position = {field.steps[-1].key: field for field in fields}
    origin = _ORIGIN.match(url_without_query)
    start = origin.end() if origin else 0
    for position, segment in enumerate(url_without_query[start:].split("/")):
        if position in fields_by_position:
            yield Span(fields_by_position[position], start, start + len(segment), "path")
        start += len(segment) + len("/")


def _pair_spans(fields: list[Field], text: str, start: int, separator: str) -> Iterator[Span]:
    """Yield the span of each field's value among the `name=value` pairs from `start` on.

    The fields are matched to the pairs by their order, and not by their names.
    """
    pairs = re.compile(f"[^{separator}]+").finditer(text, start)
    for field, pair in zip(fields, pairs, strict=False):
        name, equals_sign, _ = pair[0].partition("=")
        # In `?1700000000`, the whole pair is the value.
        is_bare_value = not equals_sign and not field.name
        value_start = pair.start() if is_bare_value else pair.start() + len(name + equals_sign)
        yield Span(field, value_start, pair.end(), "form")


def _json_spans(fields: list[Field], text: str) -> Iterator[Span]:
    """Yield the span of each string and number, or nothing unless there is one for each field."""
    tokens = [token for token in _JSON_TOKEN.finditer(text) if not token["colon"]]
    if len(tokens) != len(fields):
        return
    for field, token in zip(fields, tokens, strict=True):
        is_number = token["string"] is None
        if is_number:
            yield Span(field, *token.span(), "plain")
        else:
            yield Span(field, *token.span("string"), "json")


def _searched_spans(fields: list[Field], text: str) -> Iterator[Span]:
    """Yield the span of each value that is found after its name, going forward through the text."""
    position = 0
    for field in fields:
        span = _next_span(field, text, position) if field.value else None
        if span:
            yield span
            position = span.end


def _next_span(field: Field, text: str, position: int) -> Span | None:
    """Find the field's name from `position` on, and return the span of its value after that."""
    if field.kind == "multipart":
        search_start = _end_of_part_headers(field.name, text, position)
    else:
        search_start = _next_mention_of_name(field, text, position)
    in_xml = field.kind == "xml"
    match = re.compile(_pattern_for(field.value, in_xml)).search(text, search_start)
    if not match:
        return None
    is_escaped = in_xml and not text.endswith("CDATA[", 0, match.start())
    return Span(field, *match.span(), "xml" if is_escaped else "plain")


def _next_mention_of_name(field: Field, text: str, position: int) -> int:
    """Return where the field's name next stands in the text, or `position` if it does not."""
    name = field.name
    if field.kind == "xml":
        name = re.split("[/@]", str(field.steps[-1].key))[-1]  # `id` of `order/item/@id`
    return max(text.find(name, position), position)


def _end_of_part_headers(name: str, body: str, position: int) -> int:
    """Return where the headers end of the multipart body's next part with this name, or 0 if there is none."""
    escaped = re.escape(name)
    # .NET writes the name without quotes.
    parameter = re.compile(rf'\bname=(?:"{escaped}"|{escaped}(?=[;\s]))').search(body, position)
    if not parameter:
        return 0
    return max(body.find("\r\n\r\n", parameter.start()), 0)


def _pattern_for(value: str, in_xml: bool) -> str:
    """Return a pattern for the value. In XML, it must lie between delimiters, and may have entities."""
    if not in_xml:
        return whole_value_pattern(value)
    pattern = ""
    for character in value:
        pattern += _ENTITY_OR_SPECIAL if character in _SPECIAL_IN_XML else re.escape(character)
    # The delimiters are those of an element's text, an attribute's value and CDATA, and white space.
    return rf"""(?<=[>"'\[\s]){pattern}(?=[<"'\]\s])"""


def whole_value_pattern(value: str) -> str:
    """Return a pattern for the value. For a number, it does not match within a longer number."""
    if value.isdecimal():
        return f"(?<![0-9]){value}(?![0-9])"
    return re.escape(value)


def raw_offsets(raw: str, syntax: Syntax) -> dict[int, int]:
    """Return, for each offset in the UTF-8 of the unescaped text, the offset in the text as it is written.

    For `a%2Fb`, which stands for `a/b`, that is {0: 0, 1: 1, 2: 4, 3: 5}.
    """
    offsets = {0: 0}
    size = 0
    for unit in _UNITS[syntax].finditer(raw):
        size += _unescaped_size(unit[0], syntax)
        offsets[size] = unit.end()
    return offsets


def _unescaped_size(unit: str, syntax: Syntax) -> int:
    """Return how many bytes one escape or one plain character stands for."""
    is_escape = len(unit) > 1
    if is_escape and syntax != "json":  # `%2F` is one byte, and an XML entity is taken for an ASCII character
        return 1
    if is_escape:
        with suppress(ValueError):
            unit = json.loads(f'"{unit}"')
    return len(unit.encode(errors="replace"))
