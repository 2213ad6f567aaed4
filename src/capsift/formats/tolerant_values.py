"""Tolerant conversions of what exporters write. None of them raises: a value of the wrong type counts as absent."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from capsift.content.json_content import objects_in
from capsift.content.json_numbers import Number
from capsift.content.text import well_formed
from capsift.model import Headers

from .time_zones import offsets_by_zone

LARGEST_NUMBER = 1e15
_LATEST_TIME_S = 2.5e11  # near the year 9999
# A larger time is taken as milliseconds, because as seconds it would lie after the year 5000.
_SMALLEST_TIME_MS = 1e11
_LONGEST_DATE = 100
# JavaScript and Java write `GMT+0200` for two hours ahead. dateutil would read it as POSIX does, as two hours behind.
_ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")


def text(value: Any) -> str:
    """Return a string or a number as text that can be encoded. Anything else gives an empty string."""
    if isinstance(value, str):
        if value.isascii():
            return value
        return well_formed(value)
    if isinstance(value, int | float | Number):
        return str(value)
    return ""


def number(value: Any) -> float | None:
    """Return a size or duration, or None if it is unknown. Exporters write strings, and -1 for unknown."""
    if value is None or value == "":
        return None
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if 0 <= result < LARGEST_NUMBER:
        return result
    return None


def status_code(value: Any) -> int | None:
    code = number(value)
    if code and code < 1000:
        return int(code)
    return None


def ms_between(start: float | None, end: float | None) -> float:
    """Return the milliseconds between two times in seconds. It is 0 if either is unknown, or they are out of order."""
    if start is None or end is None:
        return 0
    return round(max(end - start, 0) * 1000, 3)


def timestamp(value: Any) -> float | None:
    """Return a date or a number as seconds since the epoch, or None if it cannot be read.

    A time without a zone is UTC.
    """
    if _is_date_text(value):
        seconds = _seconds_of_date(value)
    else:
        seconds = number(value)
        if seconds and seconds > _SMALLEST_TIME_MS:
            seconds /= 1000
    if seconds is not None and 0 <= seconds < _LATEST_TIME_S:
        return seconds
    return None


def _is_date_text(value: Any) -> bool:
    """Return whether the value is a string, and not one that holds a plain number."""
    if not isinstance(value, str):
        return False
    if "-" in value:  # the quick way for an ISO date
        return True
    is_plain_number = value.replace(".", "", 1).isdecimal()
    return not is_plain_number


def _seconds_of_date(date: str) -> float | None:
    moment: datetime | None
    try:
        moment = datetime.fromisoformat(date)
    except ValueError:
        moment = _free_form_date(date[:_LONGEST_DATE])
    if moment is None:
        return None
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()


def _free_form_date(date: str) -> datetime | None:
    """Parse a date in any format. Returns None if it is incomplete or ambiguous, as 01/02/2024 is."""
    from dateutil import parser

    date = _ZONE_BEFORE_OFFSET.sub("", date)
    starts_with_year = date[:4].isdecimal()
    try:
        # Parse twice. The results differ if a part is missing, since it is filled in from different defaults. They also
        # differ if the day and the month could be swapped, since they are read in different orders.
        # After a leading year, the month always comes first.
        month_first = parser.parse(date, default=datetime(2000, 1, 1), tzinfos=_offset_of_zone)
        day_first = parser.parse(
            date, default=datetime(2001, 2, 2), dayfirst=not starts_with_year, tzinfos=_offset_of_zone
        )
        if month_first == day_first:
            return month_first
    except (ValueError, OverflowError):
        pass
    return None


def _offset_of_zone(name: str | None, stated_offset: int | None) -> int:
    """Return a date's offset from UTC in seconds, for dateutil. Raises ValueError if the zone's name does not tell."""
    if stated_offset is not None or not name:
        return stated_offset or 0
    offsets = offsets_by_zone()
    if name not in offsets:
        raise ValueError(name)
    return offsets[name]


def header_list(headers: Any) -> Headers:
    """Return headers from a list of objects with a name and a value, or from one object. A value may be a list."""
    if isinstance(headers, dict):
        headers = [{"name": name, "value": value} for name, value in headers.items()]
    pairs = []
    for header in objects_in(headers):
        value = header.get("value")
        if isinstance(value, list):
            value = "\n".join(map(text, value))
        pairs.append((text(header.get("name")), text(value)))
    return normalized_headers(pairs)


def normalized_headers(headers: Iterable[tuple[str, str]]) -> Headers:
    """Drop pseudo-headers, and split the repeats that some exporters join with newlines."""
    kept: Headers = []
    for header in headers:
        name, value = header
        if not name or name[0] == ":":
            continue
        if "\n" in value:
            kept += [(name, line.strip()) for line in value.split("\n") if line.strip()]
        else:
            kept.append(header)
    return kept


def http_version(value: Any) -> str:
    """Normalise an HTTP version: `h2` and `http/2.0` give `HTTP/2`. Returns an empty string for anything else."""
    if not isinstance(value, str):
        return ""
    return _http_version(value)


@lru_cache(maxsize=64)
def _http_version(written: str) -> str:
    version = written.lower().removeprefix("http/").removeprefix("h")
    if version.startswith(("2", "3")):
        return f"HTTP/{version[0]}"
    if version in ("0.9", "1.0", "1.1"):
        return f"HTTP/{version}"
    return ""
