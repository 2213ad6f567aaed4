"""Presents the viewer's list of requests: their order and times at once, and their rows a few at a time."""

from collections.abc import Iterable

from capsift.library.waterfall import Timeline, WaterfallRow
from capsift.redaction.reply_types import OwnText, Record, Shortened, non_empty
from capsift.store.search import Scope

from .request_details import shown_timings
from .requests import shown_changes

_LONGEST_URL = 400
_LONGEST_OTHER_TEXT = 200


def request_order(indexes: list[int], timeline: Timeline, matching_parts: dict[int, list[Scope]]) -> Record:
    matches = Record()
    for index, scopes in matching_parts.items():
        matches[str(index)] = OwnText(",".join(scopes))
    return Record(indexes=indexes, starts_ms=timeline.starts_ms, failed=timeline.failed, matches=matches)


def request_rows(rows: Iterable[WaterfallRow]) -> Record:
    return Record(rows=[_row(row) for row in rows])


def _row(row: WaterfallRow) -> Record:
    request = row.request
    return non_empty(
        index=request.index,
        method=Shortened(request.method, _LONGEST_OTHER_TEXT),
        url=Shortened(request.url, _LONGEST_URL),
        operation=Shortened(request.operation, _LONGEST_OTHER_TEXT),
        status=request.status,
        error=Shortened(request.error, _LONGEST_OTHER_TEXT),
        failed=request.failed,
        in_flight=row.head.in_flight,
        changed_by=shown_changes(row.head.changed_by),
        mime=Shortened(request.mime, _LONGEST_OTHER_TEXT),
        bytes=request.response_bytes,
        messages=request.messages,
        ms=request.duration_ms,
        timings_ms=shown_timings(row.head),
    )
