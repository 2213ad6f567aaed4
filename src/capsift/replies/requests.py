"""Presents lists of requests and of endpoints."""

from collections.abc import Sequence
from typing import Any

from capsift.library.request_results import RequestList
from capsift.library.requests import EndpointGrouping
from capsift.model import Change
from capsift.redaction.reply_types import OwnText, Record
from capsift.store.request_rows import RequestRow
from capsift.store.statistics import Group

from .paging import table
from .reply_context import ReplyContext

_REQUEST_COLUMNS = ("index", "method", "url", "status", "mime", "bytes", "ms", "resource_class", "priority")


def list_requests(context: ReplyContext, requests: RequestList, *, limit: int | None = None, offset: int = 0) -> Record:
    columns = list(_REQUEST_COLUMNS)
    if requests.capture_has_errors:
        columns.append("error")
    if requests.is_live:
        columns.append("changed_by")
    if requests.is_tail:
        offset = 0  # with `only_new`, the rows already shown have left the list

    def row(request: RequestRow) -> list[Any]:
        cells = [
            request.index,
            request.method,
            request.url,
            request.status,
            request.mime,
            request.response_bytes,
            _whole_ms(request.duration_ms),
            OwnText(request.resource_class),
            request.priority,
        ]
        if requests.capture_has_errors:
            cells.append(request.error or None)
        if requests.is_live:
            cells.append(shown_changes(requests.changed_by(request.index)))
        return cells

    return table(columns, requests, limit, offset, row)


def shown_changes(changes: Sequence[Change]) -> str | None:
    return "; ".join(map(str, changes)) or None


def _whole_ms(duration_ms: float | None) -> int | None:
    """Round to whole milliseconds with halves up, where `round` would take them to the even number."""
    if duration_ms is None:
        return None
    return int(duration_ms + 0.5)


def list_endpoints(
    context: ReplyContext,
    groups: list[Group],
    *,
    group_by: EndpointGrouping = "endpoint",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    def row(group: Group) -> list[Any]:
        return [group.label, group.requests, group.errors, group.p50_ms, group.p95_ms, group.first_index]

    return table((group_by, "requests", "errors", "p50_ms", "p95_ms", "first_index"), groups, limit, offset, row)
