"""The reply of get_session_stats."""

from capsift.library.statistics import SessionStats
from capsift.redaction.reply_types import OwnText, Record

from .paging import page_size, query_table
from .reply_context import ReplyContext
from .statistics_chart import draw_chart, draw_stream_chart


def get_session_stats(
    context: ReplyContext, stats: SessionStats, *, chart: bool = False, limit: int | None = None, offset: int = 0
) -> Record:
    page = stats.table.page(offset, page_size(limit))
    # `direction` is set only for the statistics of one TCP stream. It says which end's data is followed.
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
