"""Formats times, durations, locations and other values for reports."""

from typing import Any

from capsift.wording import iso_time, visible

_DAY_S = 86_400
_UNITS = (("days", _DAY_S), ("h", 3600), ("min", 60))
# Smaller numbers are written without separators, since many of them are ports or frame numbers.
_MIN_WITH_SEPARATORS = 100_000


def printable(text: str) -> str:
    """Return the text on one line, with control and invisible characters escaped."""
    return "".join(map(_escape_control, visible(text)))


def _escape_control(character: str) -> str:
    if character >= " ":
        return character
    return character.encode("unicode_escape").decode()


def timestamp(time: float | None) -> str:
    """Format a time in UTC, such as `2026-03-01 09:30:05.120`. Returns an empty string for an unknown time."""
    text = iso_time(time) or ""
    return text.replace("T", " ").removesuffix("Z")


def timestamp_to_the_minute(time: float) -> str:
    return timestamp(time).rpartition(":")[0]


def date(time: float | None) -> str:
    return timestamp(time).partition(" ")[0]


def clock(time: float | None, capture_duration_s: float) -> str:
    """Return the time of day. It includes the date if the capture lasts a day or more."""
    if capture_duration_s >= _DAY_S:
        return timestamp(time)
    return timestamp(time).partition(" ")[2]


def duration(seconds: float) -> str:
    """Format a duration, such as `0.4 ms`, `81 ms`, `4.0 s` or `2.5 min`."""
    if not seconds:
        return "0 s"
    for unit, unit_s in _UNITS:
        if seconds >= 2 * unit_s:  # "90.0 s" reads better than "1.5 min"
            return f"{round(seconds / unit_s, 1):g} {unit}"
    milliseconds = seconds * 1000
    if round(milliseconds) >= 1000:
        return f"{seconds:.1f} s"
    if milliseconds >= 10:
        return f"{milliseconds:.0f} ms"
    if milliseconds >= 0.1:
        return f"{milliseconds:.1f} ms"
    return "under 0.1 ms"


def location(frame: int | None, index: int | None) -> str:
    """Format a place in the capture, such as `frame 12, request 3`."""
    parts = []
    if frame is not None:
        parts.append(f"frame {frame}")
    if index is not None:
        parts.append(f"request {index}")
    return ", ".join(parts)


def as_text(value: Any) -> str:
    """Format any JSON value without brackets or quotes."""
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {as_text(item)}" for name, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and value >= _MIN_WITH_SEPARATORS:
        return f"{value:,}"
    return str(value)
