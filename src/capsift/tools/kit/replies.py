"""The one point that every reply passes: it is masked, then fitted to its room, then written as JSON."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

from capsift.decoding.json_numbers import Number, is_number, write_json
from capsift.masking.masker import Masker, Verbatim
from capsift.model import Exchange
from capsift.wording import visible

from .call import MAX_REPLY_CHARS
from .definition import Reply

T = TypeVar("T")

LONGEST_CELL = 2000
DEFAULT_LIMIT = 50
_ENVELOPE = 120


@dataclass
class Page:
    """Items from `offset` on. As many as fit are shown, with `total` and `next_offset` beside them; one to a reply."""

    items: Iterable[Any]
    total: int
    offset: int


@dataclass
class Document:
    """Data from the traffic, in which a key or a number may be a secret too."""

    value: Any


def page(items: Sequence[T], limit: int | None, offset: int, show: Callable[[T], Any] = lambda item: item) -> Page:
    """`show` runs only for the items that are reached."""
    return Page(map(show, items[offset : offset + (limit or DEFAULT_LIMIT)]), len(items), offset)


def table(
    columns: Sequence[str],
    items: Sequence[T],
    limit: int | None,
    offset: int,
    row: Callable[[T], Any] = lambda item: item,
) -> Reply:
    return {"columns": [Verbatim(column) for column in columns], "rows": page(items, limit, offset, row)}


def present(**fields: Any) -> Reply:
    """The fields that say something."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {}) and value is not False}


def to_json(value: Any) -> str:
    return visible(write_json(value))


def masked(value: Any, masker: Masker, longest: int = MAX_REPLY_CHARS, *, captured: bool = False) -> Any:
    """Plain JSON data. A string past `longest` is cut after masking."""
    if isinstance(value, PurePath):
        return Verbatim(value)
    if isinstance(value, str):
        if isinstance(value, Verbatim) or len(value) <= longest:
            return Verbatim(masker.text(value))
        return Verbatim(f"{masker.excerpt(value, 0, longest)}… ({len(value)} characters)")
    if isinstance(value, Document):
        return masked(value.value, masker, longest, captured=True)
    if is_number(value):
        return _masked_number(value, masker, captured)
    if isinstance(value, msgspec.Struct):
        value = present(**msgspec.structs.asdict(value))
    if isinstance(value, dict):
        keys = (masker.name(str(key)) if captured else key for key in value)
        return {
            key: masked(item, masker, longest, captured=captured)
            for key, item in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list | tuple):
        return [masked(item, masker, longest, captured=captured) for item in value]
    return value


def _masked_number(number: float | Number, masker: Masker, captured: bool) -> float | Number | str:
    """The number itself, or text if it is a secret or JSON cannot hold it."""
    if isinstance(number, float) and not math.isfinite(number):
        return str(number)
    if captured and masker.text(str(number)) != str(number):
        return Verbatim(masker.text(str(number)))
    return number


def request_line(exchange: Exchange, masker: Masker, longest: int = 120) -> str:
    """Method, host and path, masked."""
    url = exchange.target
    return str(masked(f"{exchange.method} {url.host}{url.path}", masker, longest))


def finish(reply: Reply, masker: Masker, room: int) -> Reply:
    data = {key: value if isinstance(value, Page) else masked(value, masker) for key, value in reply.items()}
    for key, value in list(data.items()):
        if isinstance(value, Page):
            data[key] = []
            data.update(_filled(key, value, masker, room - len(to_json(data)) - _ENVELOPE))
    if "coverage" in data:
        data["coverage"] = data.pop("coverage")
    return _within_limit(data)


def _filled(key: str, source: Page, masker: Masker, room: int) -> Reply:
    shown: list[Any] = []
    for item in source.items:
        safe = masked(item, masker, LONGEST_CELL)
        room -= len(to_json(safe)) + 1
        if room < 0 and shown:
            break
        shown.append(safe)
    end = source.offset + len(shown)
    return {key: shown, "total": source.total, "next_offset": end if shown and end < source.total else None}


def _within_limit(data: Reply) -> Reply:
    """The last resort, for a reply that one item makes too large: shorten every long list and string alike."""
    clipped, most = data, 4096
    while len(to_json(clipped)) > MAX_REPLY_CHARS - _ENVELOPE and most:
        clipped = {key: _clipped(value, most) for key, value in data.items()}
        clipped["truncated"] = "Too large for one reply. Ask for less: one part, a filter, or a lower limit."
        most //= 2
    return clipped


def _clipped(value: Any, most: int) -> Any:
    if isinstance(value, Number) and len(value.text) > most * 4 + 80:
        value = value.text
    if isinstance(value, str):
        return value if len(value) <= most * 4 + 80 else value[: most * 4 + 80] + "…"
    if isinstance(value, list):
        items = [_clipped(item, most) for item in value[:most]]
        return items if len(value) <= most else [*items, f"… {len(value) - most} more"]
    if isinstance(value, dict):
        kept = {_clipped(key, most): _clipped(item, most) for key, item in list(value.items())[: most + 8]}
        return kept if len(kept) == len(value) else {**kept, "…": f"{len(value) - len(kept)} more"}
    return value


def text_window(text: str, offset: int, room: int, masker: Masker) -> Reply:
    """As much of the text from `offset` as fits, masked. Offsets count the characters before masking."""
    size = max(room, 1)
    while True:
        end = min(offset + size, len(text))
        shown = masker.excerpt(text, offset, end)
        if (excess := len(to_json(shown)) / max(room, 100)) <= 1 or size == 1:
            break
        size = max(int(min(size, len(text) - offset) / excess * 0.95), 1)
    more = {"total_chars": len(text), "next_offset": end if end < len(text) else None}
    return {"text": Verbatim(shown), **(more if offset or end < len(text) else {})}
