"""The last step of every reply: it is masked, cut to its size limit, and written as JSON."""

from typing import Any

from capsift.content.json_numbers import Number, write_json
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import Record
from capsift.redaction.structured_data import redact_data
from capsift.wording import visible

from .paging import LONGEST_CELL, Page
from .reply_context import MAX_REPLY_CHARS

# Room for `success`, `data`, `total` and `next_offset`.
_ENVELOPE_CHARS = 120
# A reply that is too large is clipped to this many items in each list, and then to half as many until it fits.
_INITIAL_MAX_ITEMS = 4096
# Strings shrink along with the lists: they may have this many characters for each allowed item, plus a minimum.
_STRING_CHARS_PER_ITEM = 4
_MIN_STRING_CHARS = 80
# Objects keep this many more keys than lists keep items, so that a reply's own fields survive the hardest clip.
_EXTRA_KEYS = 8


def to_json(value: Any) -> str:
    return visible(write_json(value))


def finish(reply: Record, redactor: Redactor, room: int, max_chars: int = MAX_REPLY_CHARS) -> Record:
    """Return the reply masked, with its `Page` turned into a list of the items that fit.

    `room` is the size to aim for: the page takes items until the whole reply has about that many characters.
    `max_chars` is the hard limit, past which lists and strings are clipped.
    """
    if not isinstance(reply, Record):
        raise TypeError("A reply is a Record, since its keys are not masked.")
    pages = {key: value for key, value in reply.items() if isinstance(value, Page)}
    data = Record()
    for key, value in reply.items():
        data[key] = [] if key in pages else redact_data(value, redactor, max_chars)
    for key, page in pages.items():  # filled last, with the room that the other fields have left
        data.update(_page_fields(key, page, redactor, room - len(to_json(data)) - _ENVELOPE_CHARS))
    if "coverage" in data:
        data["coverage"] = data.pop("coverage")  # it reads best at the end
    return _within_limit(data, max_chars)


def _page_fields(key: str, page: Page, redactor: Redactor, room: int) -> dict[str, Any]:
    """Return the items that fit under `key`, with the `total` and the `next_offset` that lead to the rest."""
    items = _fitting_items(page, redactor, room)
    end = page.offset + len(items)
    has_more = items and end < page.total
    return {key: items, "total": page.total, "next_offset": end if has_more else None}


def _fitting_items(page: Page, redactor: Redactor, room: int) -> list[Any]:
    """Return the page's first items, masked: as many as fit, and at least one."""
    items: list[Any] = []
    for item in page.items:
        masked = redact_data(item, redactor, LONGEST_CELL)
        room -= len(to_json(masked)) + len(",")
        if room < 0 and items:
            break
        items.append(masked)
    return items


def _within_limit(data: Record, max_chars: int) -> Record:
    """Shorten every long list and string until the reply fits.

    This is the last resort, for a reply that one item makes too large.
    """
    clipped = data
    max_items = _INITIAL_MAX_ITEMS
    while max_items and len(to_json(clipped)) > max_chars - _ENVELOPE_CHARS:
        clipped = Record({key: _clipped(value, max_items) for key, value in data.items()})
        clipped["truncated"] = "Too large for one reply. Ask for less: one part, a filter, or a lower limit."
        max_items //= 2
    return clipped


def _clipped(value: Any, max_items: int) -> Any:
    if isinstance(value, list):
        return _clipped_list(value, max_items)
    if isinstance(value, dict):
        return _clipped_object(value, max_items)
    max_chars = max_items * _STRING_CHARS_PER_ITEM + _MIN_STRING_CHARS
    text = value.text if isinstance(value, Number) else value
    if isinstance(text, str) and len(text) > max_chars:
        return text[:max_chars] + "…"
    return value


def _clipped_list(items: list[Any], max_items: int) -> list[Any]:
    kept = [_clipped(item, max_items) for item in items[:max_items]]
    if len(items) > max_items:
        kept.append(f"… {len(items) - max_items} more")
    return kept


def _clipped_object(members: dict[Any, Any], max_items: int) -> dict[Any, Any]:
    first_members = list(members.items())[: max_items + _EXTRA_KEYS]
    kept = {_clipped(key, max_items): _clipped(value, max_items) for key, value in first_members}
    if len(kept) < len(members):
        kept["…"] = f"{len(members) - len(kept)} more"
    return kept
