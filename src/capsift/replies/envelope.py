"""The one point that every reply passes: it is masked, then fitted to its room, then written as JSON."""

from typing import Any

from capsift.content.json_numbers import Number, write_json
from capsift.redaction.data import redact_data
from capsift.redaction.marks import Record
from capsift.redaction.redactor import Redactor
from capsift.wording import visible

from .context import MAX_REPLY_CHARS
from .paging import LONGEST_CELL, Page

# Room for `success`, `data`, `total` and `next_offset`.
_ENVELOPE_CHARS = 120
_FIRST_CLIP = 4096


def to_json(value: Any) -> str:
    return visible(write_json(value))


def finish(reply: Record, redactor: Redactor, room: int) -> Record:
    """Mask the reply and fill its page, so that it takes about `room` characters and never more than the limit."""
    if not isinstance(reply, Record):
        raise TypeError("A reply is a Record, since its keys are not masked.")
    data = Record()
    pages = {}
    for key, value in reply.items():
        if isinstance(value, Page):
            pages[key] = value
            data[key] = []
        else:
            data[key] = redact_data(value, redactor, MAX_REPLY_CHARS)
    for key, page in pages.items():
        items = _fitting_items(page, redactor, room - len(to_json(data)) - _ENVELOPE_CHARS)
        end = page.offset + len(items)
        data[key] = items
        data["total"] = page.total
        data["next_offset"] = end if items and end < page.total else None
    if "coverage" in data:
        data["coverage"] = data.pop("coverage")  # it reads best at the end
    return _within_limit(data)


def _fitting_items(page: Page, redactor: Redactor, room: int) -> list[Any]:
    """Return the page's first items, masked: as many as fit, and at least one."""
    items: list[Any] = []
    for item in page.items:
        safe = redact_data(item, redactor, LONGEST_CELL)
        room -= len(to_json(safe)) + 1
        if room < 0 and items:
            break
        items.append(safe)
    return items


def _within_limit(data: Record) -> Record:
    """Shorten every long list and string until the reply fits.

    This is the last resort, for a reply that one item makes too large.
    """
    clipped = data
    max_items = _FIRST_CLIP
    while max_items and len(to_json(clipped)) > MAX_REPLY_CHARS - _ENVELOPE_CHARS:
        clipped = Record({key: _clipped(value, max_items) for key, value in data.items()})
        clipped["truncated"] = "Too large for one reply. Ask for less: one part, a filter, or a lower limit."
        max_items //= 2
    return clipped


def _clipped(value: Any, max_items: int) -> Any:
    longest = max_items * 4 + 80
    if isinstance(value, Number) and len(value.text) > longest:
        value = value.text
    if isinstance(value, str) and len(value) > longest:
        return value[:longest] + "…"
    if isinstance(value, list):
        items = [_clipped(item, max_items) for item in value[:max_items]]
        if len(value) > max_items:
            items.append(f"… {len(value) - max_items} more")
        return items
    if isinstance(value, dict):
        # A few keys more than items, so that a reply's own fields survive the hardest clip.
        first_pairs = list(value.items())[: max_items + 8]
        kept = {_clipped(key, max_items): _clipped(item, max_items) for key, item in first_pairs}
        if len(kept) < len(value):
            kept["…"] = f"{len(value) - len(kept)} more"
        return kept
    return value
