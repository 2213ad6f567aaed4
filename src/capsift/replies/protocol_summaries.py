"""The reply of analyze_protocol."""

from collections.abc import Sequence
from typing import Any

from capsift.library.lazy_results import Table
from capsift.library.protocol_summaries import ProtocolSummary
from capsift.redaction.reply_types import OwnText, Record, own_texts

from .paging import page_size, query_table
from .reply_context import ReplyContext

_PREVIEW_ROWS = 5
_MAX_LIST_ITEMS = 12


def analyze_protocol(
    context: ReplyContext, summary: ProtocolSummary, *, limit: int | None = None, offset: int = 0
) -> Record:
    """Return a page of the main view, and the first rows of each other view that has any."""
    reply = Record(protocol=OwnText(summary.protocol))
    if summary.packets is not None:
        reply.update(packets=summary.packets, filter=OwnText(summary.display_filter))
    for name, value in summary.facts.items():
        reply[name] = _with_short_list(value)
    reply["view"] = OwnText(summary.main_view)
    if summary.main_view in summary.views:
        page = summary.views[summary.main_view].page(offset, page_size(limit))
        reply.update(query_table(page.columns, map(_row_with_short_lists, page.rows), page.total, offset))
    else:  # its query failed, which `coverage` reports
        reply.update(query_table([], [], 0, offset))
    reply["views"] = _previews(summary.views, except_for=summary.main_view)
    return reply


def _previews(views: dict[str, Table], except_for: str) -> Record:
    previews = Record()
    for name, table in views.items():
        if name == except_for:
            continue
        page = table.page(0, _PREVIEW_ROWS)
        if page.total:
            rows = [_row_with_short_lists(row) for row in page.rows]
            previews[name] = Record(columns=own_texts(page.columns), rows=rows, total=page.total)
    return previews


def _row_with_short_lists(row: Sequence[Any]) -> list[Any]:
    return [_with_short_list(cell) for cell in row]


def _with_short_list(cell: Any) -> Any:
    if isinstance(cell, list) and len(cell) > _MAX_LIST_ITEMS:
        return [*cell[:_MAX_LIST_ITEMS], OwnText(f"… {len(cell) - _MAX_LIST_ITEMS} more")]
    return cell
