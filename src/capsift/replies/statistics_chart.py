"""Chooses and draws the chart for a page of statistics. Labels are masked here, before they become pixels."""

from collections.abc import Sequence
from typing import Any

from capsift.exports import charts, tcp_stream_chart
from capsift.library.lazy_results import Table, TablePage
from capsift.library.statistics import SessionStats
from capsift.packets.statistics import PacketTotals, series_suffixes
from capsift.packets.tcp_sequence_timeline import MAX_SLICES, StreamDirection
from capsift.redaction.redactor import Redactor

Row = dict[str, Any]

# The groupings whose bars are labelled by their first two columns, each with the column that gives a bar's length.
_MEASURE_OF_TWO_COLUMN_GROUPING = {"conversation": "bytes", "expert": "count", "response_time": "max_ms"}


def draw_chart(stats: SessionStats, page: TablePage, redactor: Redactor) -> bytes:
    """Return a PNG of the page's rows: a sequence diagram, lines for packets over time, and otherwise bars."""
    rows = [dict(zip(page.columns, cells, strict=True)) for cells in page.rows]
    counts_packets = isinstance(stats.totals, PacketTotals)
    if stats.by == "sequence":
        return _sequence(rows, page.columns[0], redactor)
    if stats.by == "time" and counts_packets:
        return _bytes_over_time(rows, stats.series, redactor)
    if stats.by == "time":
        return _requests_over_time(rows)
    if stats.by in _MEASURE_OF_TWO_COLUMN_GROUPING:
        return _grouped_bars(rows, stats.by, page.columns[:2], _MEASURE_OF_TWO_COLUMN_GROUPING[stats.by], redactor)
    return _grouped_bars(rows, stats.by, page.columns[:1], "bytes" if counts_packets else "requests", redactor)


def _grouped_bars(rows: list[Row], by: str, name_columns: Sequence[str], measure: str, redactor: Redactor) -> bytes:
    """Draw a bar for each row. `name_columns` give its label, and the column `measure` its length."""
    bars = []
    for row in rows[: charts.MAX_ROWS]:
        label = " · ".join(_label(row[column], redactor) for column in name_columns)
        bars.append(charts.Bar(label, row[measure] or 0))
    title = f"{measure} by {by}".replace("_", " ").capitalize()
    return charts.bars(_with_rows_shown(title, len(rows)), bars)


def draw_stream_chart(direction: StreamDirection, table: Table, offset: int, redactor: Redactor) -> bytes:
    """Return a PNG of a TCP stream. It shows at most `MAX_SLICES` rows of the table, from the row `offset` on.

    Each row is a slice of time. The table has more rows than that only if the user chose a short interval.
    """
    page = table.page(offset, MAX_SLICES)
    slices = [tcp_stream_chart.Slice(**dict(zip(page.columns, cells, strict=True))) for cells in page.rows]
    title = f"TCP stream {direction.stream}: {redactor.text(direction.sender)} to {redactor.text(direction.receiver)}"
    if len(slices) < page.total:
        title += f" ({len(slices)} of {page.total} rows)"
    return tcp_stream_chart.draw(title, slices)


def _with_rows_shown(title: str, row_count: int) -> str:
    """Return the title, with a remark if there are more rows than a chart of bars or arrows has room for."""
    if row_count > charts.MAX_ROWS:
        return f"{title} ({charts.MAX_ROWS} of {row_count} rows)"
    return title


def _label(cell: object, redactor: Redactor) -> str:
    if isinstance(cell, str):
        return redactor.text(cell)
    return str(cell)


def _sequence(rows: list[Row], number_column: str, redactor: Redactor) -> bytes:
    arrows = []
    for row in rows[: charts.MAX_ROWS]:
        arrow = charts.Arrow(
            margin_note=f"#{row[number_column]} at {row['seconds'] or 0:.3f} s",
            source=_label(row["from"], redactor),
            target=_label(row["to"], redactor),
            label=_label(row["what"], redactor),
        )
        arrows.append(arrow)
    return charts.sequence(_with_rows_shown("Sequence", len(rows)), arrows)


def _bytes_over_time(rows: list[Row], filters: list[str], redactor: Redactor) -> bytes:
    """Draw a line for each filter, from the columns `bytes_1`, `bytes_2` and so on, or else one from `bytes`."""
    names = [redactor.text(text) for text in filters] or ["bytes"]
    series = {}
    for name, suffix in zip(names, series_suffixes(filters), strict=True):
        series[name] = [row[f"bytes{suffix}"] for row in rows]
    return charts.lines("Bytes by time", [row["time"] for row in rows], series)


def _requests_over_time(rows: list[Row]) -> bytes:
    """Draw requests over time as bars. An interval without requests has no row, and a line would bridge it."""
    bars = [charts.Bar(f"{row['time']:g} s", row["requests"]) for row in rows if row["time"] is not None]
    return charts.bars(_with_rows_shown("Requests by time", len(bars)), bars)
