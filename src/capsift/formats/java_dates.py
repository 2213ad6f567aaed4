"""Reads times as Java's `Date.toString` writes them, such as `Wed Jan 18 09:26:21 EET 2017`.

The zone is only an abbreviation, and some of those (CST, IST) stand for several zones.
"""

import re
from datetime import UTC, datetime

from .time_zones import HOUR_S, offsets_by_zone
from .tolerant_values import timestamp

_DATE = re.compile(
    r"\w{3} (?P<month>\w{3}) +(?P<day>\d\d?) (?P<clock>\d\d:\d\d:\d\d) (?P<zone>\S{1,12}) (?P<year>\d{4})"
)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
# Such as `GMT+05:30`, `+0530` or `-03`.
_NUMERIC_ZONE = re.compile(r"(?:GMT|UTC)?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?")
_ZONE_STEP_S = 900
_LARGEST_OFFSET_S = 14 * HOUR_S
_MAX_CLOCK_ERROR_S = 90


class JavaDates:
    """Converts the dates of one file, and remembers what each zone in it turned out to be."""

    def __init__(self) -> None:
        self._offsets = offsets_by_zone()

    def seconds(self, date: str, near: float | None) -> float | None:
        """Return the date as seconds since the epoch, or None if it or its zone cannot be told.

        `near` is the same moment by another clock, such as a Date header. It settles a zone that is not known.
        """
        parts = _DATE.fullmatch(" ".join(date.split()))
        if not parts:
            is_iso = date[:4].isdecimal()  # as other tools write it
            return timestamp(date) if is_iso else None
        local = _seconds_as_if_utc(parts)
        if local is None:
            return None
        offset = self._offset(parts["zone"], local, near)
        if offset is None:
            return None
        return timestamp(local - offset)

    def _offset(self, zone: str, local: float, near: float | None) -> float | None:
        """Return the zone's offset from UTC in seconds, or None. An unknown zone is learnt from `near` if possible.

        `local` is the date's wall-clock time read as if it were UTC, so it differs from `near` by the offset.
        """
        numeric = _NUMERIC_ZONE.fullmatch(zone)
        if numeric:
            size = int(numeric["hours"]) * HOUR_S + int(numeric["minutes"] or 0) * 60
            return size if numeric["sign"] == "+" else -size
        if zone not in self._offsets and near is not None:
            offset = _zone_offset_close_to(local - near)
            if offset is not None:
                self._offsets[zone] = offset
        return self._offsets.get(zone)


def _seconds_as_if_utc(date: re.Match[str]) -> float | None:
    """Return a match of `_DATE` as seconds since the epoch, ignoring its zone. None if there is no such date."""
    try:
        hour, minute, second = map(int, date["clock"].split(":"))
        month = _MONTHS.index(date["month"]) + 1
        return datetime(int(date["year"]), month, int(date["day"]), hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _zone_offset_close_to(difference: float) -> int | None:
    """Return the offset that explains the seconds between two clocks, or None if no zone could."""
    # Zones differ by quarters of an hour. What remains must be small enough for the error between two clocks.
    offset = round(difference / _ZONE_STEP_S) * _ZONE_STEP_S
    clock_error = abs(difference - offset)
    if abs(offset) <= _LARGEST_OFFSET_S and clock_error <= _MAX_CLOCK_ERROR_S:
        return offset
    return None
