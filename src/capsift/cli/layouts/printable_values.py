"""Turns the values of a reply into text that is safe to print: no control character of a capture survives."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from capsift.replies.envelope import to_json
from capsift.wording import visible

_CONTROL = re.compile(r"[\x00-\x1f]")
_CONTROL_BUT_TAB = re.compile(r"[\x00-\x08\x0a-\x1f]")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_SHORTEST_RANGE = 3
_SMALLEST_WITHOUT_EXPONENT = 1e-9


def _escape(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0]) or f"\\x{ord(match[0]):02x}"


def inline(value: Any) -> str:
    """Return any value as one line, so that captured text cannot pass for a line of capsift's."""
    if value is None:
        return "-"
    if isinstance(value, float) and _SMALLEST_WITHOUT_EXPONENT <= abs(value) < 1:
        return format(Decimal(repr(value)), "f")  # 0.000026, not 2.6e-05
    if isinstance(value, list) and is_flat(value):
        return ", ".join(map(inline, value))
    text = value if isinstance(value, str) else to_json(value)
    return _CONTROL.sub(_escape, visible(text))


def text_lines(text: str) -> list[str]:
    """Return the lines of a text such as a body."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [_CONTROL_BUT_TAB.sub(_escape, visible(line)).expandtabs(4) for line in lines]


def is_flat(items: Any) -> bool:
    return not any(isinstance(item, dict | list) for item in items)


def numbered(noun: str, numbers: Sequence[int], total: int | None = None) -> str:
    """Return "request 4" or "requests 1-6, 9 and 12 more".

    If `numbers` holds only some of the numbers, `total` says how many there are in all.
    """
    words = []
    for run in _consecutive_runs(numbers):
        if len(run) >= _SHORTEST_RANGE:
            words.append(f"{run[0]}-{run[-1]}")
        else:
            words += map(str, run)
    count = total or len(numbers)
    if count != 1:
        noun += "s"
    text = f"{noun} {', '.join(words)}"
    if count > len(numbers):
        text += f" and {count - len(numbers)} more"
    return text


def _consecutive_runs(numbers: Sequence[int]) -> list[list[int]]:
    """Split 1, 2, 3, 9 into [1, 2, 3] and [9]."""
    runs: list[list[int]] = []
    previous = None
    for number in numbers:
        if previous != number - 1:
            runs.append([])
        runs[-1].append(number)
        previous = number
    return runs


def duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.1f} s"
    return f"{milliseconds:g} ms"


def moment(iso_time: str) -> str:
    return inline(iso_time).replace("T", " ").replace("Z", " UTC")
