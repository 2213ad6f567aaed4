"""Parses the dates in headers such as Date, and in a cookie's Expires."""

LAST_DATE = 253402300799.0
"""The end of the year 9999, in seconds since the epoch."""


def http_date(text: str) -> float | None:
    """Return the date in seconds since the epoch, or None if it is not valid."""
    import email.utils

    try:
        parts = email.utils.parsedate_tz(text)
        if parts is None:
            return None
        date_and_time, zone_offset = parts[:-1], parts[-1]
        # A date without a zone is GMT here, never local time.
        seconds = email.utils.mktime_tz((*date_and_time, zone_offset or 0))
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), LAST_DATE)
