"""Replaces values in a JSON text. All else stays as it was written, such as long numbers, escapes and layout."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

Step = str | int | None
"""A member's name, an index, or None for every member or item."""

_SPACE = re.compile(r"[ \t\r\n]*")
# A byte-order mark, and the line with which some servers keep their JSON from being run as a script.
_PREAMBLE = re.compile(r"\ufeff?(?:\)\]\}',?\n)?[ \t\r\n]*")
_decoder = json.JSONDecoder(parse_int=str, parse_float=str)


class _Span(NamedTuple):
    """Where a value lies in the text."""

    key: str | int
    """Its name or index in its parent."""
    start: int
    end: int


def replace_values(text: str, steps: Sequence[Step], new_value: str) -> str:
    """Return the text with `new_value`, itself JSON, in place of each value at the path.

    A text that is not JSON, or has no such value, is returned as it is. JSON Lines are edited line by line.
    """
    return edit_values(text, steps, lambda _: new_value)


def edit_values(text: str, steps: Sequence[Step], edit: Callable[[str], str]) -> str:
    """Do as `replace_values` does, but give each value's text to `edit`, which returns the new one."""
    try:
        spans = list(_documents(text))
        for step in steps:
            spans = _follow(text, spans, step)
    except (ValueError, RecursionError):
        return text
    pieces = []
    position = 0
    for span in spans:
        pieces += [text[position : span.start], edit(text[span.start : span.end])]
        position = span.end
    return "".join(pieces) + text[position:]


def _documents(text: str) -> Iterator[_Span]:
    """Yield the values at the top level. Raises ValueError if one is malformed.

    The functions below can therefore assume well-formed JSON.
    """
    start = _skip(_PREAMBLE, text, 0)
    while start < len(text):
        _, end = _decoder.raw_decode(text, start)
        yield _Span("", start, end)
        start = _skip(_SPACE, text, end)


def _follow(text: str, parents: list[_Span], step: Step) -> list[_Span]:
    """Return the children of these values that the step selects."""
    selected = []
    for parent in parents:
        children = list(_children(text, parent))
        key = step
        if isinstance(step, int) and step < 0:  # -1 is the last item
            key = len(children) + step
        selected += [child for child in children if key is None or child.key == key]
    return selected


def _children(text: str, parent: _Span) -> Iterator[_Span]:
    """Yield the values of an object's members, or an array's items. Any other value has no children."""
    opening_bracket = text[parent.start]
    if opening_bracket not in "{[":
        return
    closing_position = parent.end - 1
    child_start = _skip(_SPACE, text, parent.start + 1)
    index = 0
    while child_start < closing_position:
        key: str | int
        if opening_bracket == "{":
            key, key_end = _decoder.raw_decode(text, child_start)
            value_start = _after_punctuation(text, key_end)
        else:
            key = index
            value_start = child_start
        _, value_end = _decoder.raw_decode(text, value_start)
        yield _Span(key, value_start, value_end)
        child_start = _after_punctuation(text, value_end)
        index += 1


def _after_punctuation(text: str, position: int) -> int:
    """Return where the text goes on after the next colon, comma or closing bracket."""
    mark = _skip(_SPACE, text, position)
    return _skip(_SPACE, text, mark + 1)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
