"""Formats times, request lines and windows of long text for replies."""

from capsift.model import Exchange
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import OwnText, Record, Shortened
from capsift.wording import iso_time

from .envelope import to_json

_MIN_ROOM = 100
_SAFETY_FACTOR = 0.95


def own_time(seconds: float | None) -> OwnText | None:
    """Return a time in ISO 8601, marked so that it is not masked. Returns None if it is unknown."""
    if seconds is None:
        return None
    return OwnText(iso_time(seconds))


def request_line(exchange: Exchange, longest: int = 120) -> Shortened:
    """Return the request's method, host and path."""
    url = exchange.target
    return Shortened(f"{exchange.method} {url.host}{url.path}", longest)


def text_window(text: str, offset: int, room: int, redactor: Redactor) -> Record:
    """Return as much of the text from `offset` as fits, masked. Offsets count the characters before masking."""
    size = max(room, 1)
    while True:
        end = min(offset + size, len(text))
        shown = redactor.excerpt(text, offset, end)
        # Placeholders and JSON escapes make the text longer. If it no longer fits, try again with less.
        fill_ratio = len(to_json(shown)) / max(room, _MIN_ROOM)
        if fill_ratio <= 1 or size == 1:
            break
        fitting_size = (end - offset) / fill_ratio
        size = max(int(fitting_size * _SAFETY_FACTOR), 1)
    window = Record(text=shown)
    if offset or end < len(text):
        window["total_chars"] = len(text)
        window["next_offset"] = end if end < len(text) else None
    return window
