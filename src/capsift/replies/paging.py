"""Lists and tables, a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from capsift.library.lazy_results import LazySequence
from capsift.redaction.reply_types import Record, own_texts

T = TypeVar("T")

DEFAULT_LIMIT = 50
LONGEST_CELL = 2000
# No reply has room for more rows than this.
_MAX_ROWS = 10_000


@dataclass
class Page:
    """The items of a list from `offset` on. A reply may hold one Page.

    `envelope.finish` replaces it by as many items as fit, and adds `total` and `next_offset` to the reply.
    """

    items: Iterable[Any]
    total: int
    offset: int


def page_size(limit: int | None) -> int:
    return min(limit or DEFAULT_LIMIT, _MAX_ROWS)


def _unchanged(item: Any) -> Any:
    return item


def page(items: Sequence[T], limit: int | None, offset: int, show: Callable[[T], Any] = _unchanged) -> Page:
    """Return a page of the items. `show` turns an item into reply data. It runs only for the items that are reached."""
    count = limit or DEFAULT_LIMIT
    if isinstance(items, LazySequence):
        return Page(map(show, items.window(offset, count)), len(items), offset)
    return Page(map(show, items[offset : offset + count]), len(items), offset)


def table(
    columns: Sequence[str], items: Sequence[T], limit: int | None, offset: int, row: Callable[[T], Any] = _unchanged
) -> Record:
    """Return a page of the items as a table. `row` turns an item into its cells."""
    return Record(columns=own_texts(columns), rows=page(items, limit, offset, row))


def query_table(columns: Sequence[str], rows: Iterable[Any], total: int, offset: int) -> Record:
    """Return a table whose `rows` already start at `offset`, as a query gave them."""
    return Record(columns=own_texts(columns), rows=Page(rows, total, offset))
