"""The replies of get_session_stats, analyze_protocol and query_sql."""

from collections.abc import Sequence
from typing import Any

from capsift.library.lazy_results import Table
from capsift.library.statistics import ProtocolSummary, QueryResult, SessionStats
from capsift.redaction.reply_types import DerivedText, OwnText, Record, own_texts

from .context import ReplyContext
from .paging import LONGEST_CELL, Page, page_size, query_table
from .statistics_chart import draw_chart, draw_stream_chart

_PREVIEW_ROWS = 5
_MAX_LIST_ITEMS = 12


def get_session_stats(
    context: ReplyContext, stats: SessionStats, *, chart: bool = False, limit: int | None = None, offset: int = 0
) -> Record:
    page = stats.table.page(offset, page_size(limit))
    if chart and stats.direction:
        context.images.append(draw_stream_chart(stats.direction, stats.table, offset, context.redactor))
    elif chart:
        context.images.append(draw_chart(stats, page, context.redactor))
    reply = Record(stats.totals._asdict())
    if stats.totals.started:
        reply["started"] = OwnText(stats.totals.started)
    if stats.interval_s is not None:
        reply["interval_s"] = stats.interval_s
    if stats.direction:
        reply.update(stats.direction._asdict())
    if stats.series:
        reply["filters"] = stats.series
    reply.update(query_table(page.columns, page.rows, page.total, offset))
    return reply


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


def query_sql(context: ReplyContext, result: QueryResult, *, limit: int | None = None, offset: int = 0) -> Record:
    """Present a query's rows.

    A query can make a column's name from anything, so the names are masked like the cells.
    """
    page = result.shortened_page(offset, page_size(limit), LONGEST_CELL)
    columns = list(page.columns)
    rows = list(page.rows)
    if result.is_from_masked_tables:
        columns = _as_derived(columns)
        rows = _as_derived(rows)
    return Record(columns=columns, rows=Page(rows, page.total, offset))


def _as_derived(value: Any) -> Any:
    """Mark each string as `DerivedText`, so that a hash which the query computed is not masked for looking random."""
    if isinstance(value, list):
        return [_as_derived(item) for item in value]
    if isinstance(value, str) and not isinstance(value, OwnText):
        return DerivedText(value)
    return value
