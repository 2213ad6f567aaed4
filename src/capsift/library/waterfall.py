"""The data of the viewer's waterfall: when each request started, which match a search, and the rows on screen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from capsift.model import Exchange
from capsift.store import lookups
from capsift.store.filters import RequestFilter, matching_indexes
from capsift.store.request_rows import RequestRow, request_row
from capsift.store.search import Mode, Scope

from .capture_base import CaptureBase
from .requests import run_search


@dataclass(frozen=True)
class Timeline:
    """Where every request of a capture lies in time, and which ones failed."""

    starts_ms: list[float | None]
    """How long after the first request each started, in index order. None where the capture has no time for it."""
    failed: list[int]
    """The indexes of the requests that failed."""


class WaterfallRow(NamedTuple):
    request: RequestRow
    head: Exchange
    """The exchange without its bodies."""


def timeline(capture: CaptureBase) -> Timeline:
    store = capture.source.store
    started_by_index = lookups.start_of_each(store)
    first_start = store.first_start or 0
    starts_ms: list[float | None] = []
    for index in range(store.count):
        started = started_by_index.get(index)
        if started is None:
            starts_ms.append(None)
        else:
            starts_ms.append(round((started - first_start) * 1000, 1))
    return Timeline(starts_ms, matching_indexes(store, RequestFilter(status="failed")))


def matching_parts(capture: CaptureBase, query: str, mode: Mode) -> dict[int, list[Scope]]:
    """Search as `search_traffic` does. Return, by the index of each request found, which of its parts match."""
    search = run_search(capture, query, mode, "all")
    return {index: search.scopes_of(index) for index in search.indexes}


def waterfall_rows(capture: CaptureBase, indexes: Sequence[int]) -> Iterator[WaterfallRow]:
    """Yield the rows of these requests. One that is gone, as after a live session was cleared, is skipped."""
    store = capture.source.store
    for index in indexes:
        if 0 <= index < store.count:
            yield WaterfallRow(request_row(store, index), store.head(index))
