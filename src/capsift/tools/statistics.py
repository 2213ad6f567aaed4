"""Totals and groups, of requests or of packets."""

from typing import Any, Literal, cast, get_args

from capsift.errors import InvalidParameter
from capsift.exports import charts
from capsift.packets import geoip
from capsift.packets.index.query_runner import QueryPage
from capsift.packets.statistics import Layer, Statistics
from capsift.replies.paging import page_size, query_table
from capsift.sources.pcap import PcapSource
from capsift.sources.source import Source
from capsift.store import filters as queries
from capsift.store import statistics
from capsift.store.filters import RequestFilter
from capsift.store.rows import request_rows
from capsift.store.statistics import Grouping

from .framework.call import Call
from .framework.definition import Reply, tool

OfPackets = Literal["protocol", "endpoint", "time", "sequence", "conversation", "expert", "response_time"]
By = Literal[Grouping, OfPackets]
_PLOTTED = {"conversation": "bytes", "expert": "count", "response_time": "max_ms"}


@tool("captures")
def get_session_stats(
    call: Call,
    capture: str,
    by: By | None = None,
    layer: Literal[Layer, "http"] | None = None,
    filter: str = "",
    interval: float = 0,
    chart: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Totals and percentiles of requests or packets, grouped.

    layer: Of a packet capture; http counts its requests
    filter: host=x status=5xx; for packets, display filters joined by ;
    interval: Seconds, for by=time
    chart: Add a PNG
    """
    opened = call.open_source(capture)
    if interval and interval < 1e-6:
        raise InvalidParameter("interval must be a positive number of seconds, a microsecond at least.")
    if isinstance(opened, PcapSource) and layer != "http" and by in (None, *get_args(OfPackets)):
        by = by or "protocol"
        totals, answer = _of_packets(opened, cast(OfPackets, by), layer, filter, interval, page_size(limit), offset)
        is_by_address = by == "endpoint" and "name" in answer.columns
        answer = geoip.located(call.settings, answer) if is_by_address and call.settings.geoip_db else answer
    elif by in _PLOTTED:
        raise InvalidParameter(f"by={by} needs packets. Requests group by {', '.join(get_args(Grouping))} or sequence.")
    elif layer not in (None, "http"):
        raise InvalidParameter(f"This groups HTTP requests, which have no layer {layer}. Leave out layer.")
    else:
        by = by or "host"
        totals, answer = _of_requests(opened, by, RequestFilter.parse(filter), interval, page_size(limit), offset)
    if chart:
        call.images.append(_chart(call, by, answer, totals.get("filters", [])))
    return {**totals, **query_table(*answer, offset)}


def _of_packets(
    capture: PcapSource, by: OfPackets, layer: Layer | None, filters: str, interval: float, limit: int, offset: int
) -> tuple[Reply, QueryPage]:
    of, summary = Statistics(capture.packets.index, filters, limit, offset), capture.packets.index.summary
    totals = of.totals()
    if by == "time":
        totals["interval_s"] = interval or statistics.interval_for((summary.ended or 0) - (summary.started or 0))
        totals |= {"filters": of.filters} if len(of.filters) > 1 else {}
    answers = {
        "protocol": of.hierarchy,
        "endpoint": lambda: of.endpoints(layer),
        "conversation": lambda: of.conversations(layer),
        "time": lambda: of.over_time(totals["interval_s"]),
        "expert": of.experts,
        "response_time": of.response_times,
        "sequence": of.sequence,
    }
    return totals, answers[by]()


def _of_requests(
    capture: Source, by: By, wanted: RequestFilter, interval: float, limit: int, offset: int
) -> tuple[Reply, QueryPage]:
    store = capture.store
    rows: list[list[Any]]
    if by == "sequence":
        columns, indexes = ["index", "seconds", "from", "to", "what"], queries.matching_indexes(store, wanted, "time")
        rows = []
        for row in request_rows(store, indexes[offset:][:limit]):
            seconds = None if row.started is None else round(row.started - (store.first_start or 0), 3)
            rows.append(
                [row.index, seconds, "client", row.host, f"{row.method} {row.path} {row.status or 'no response'}"]
            )
        return statistics.totals(store, wanted)._asdict(), QueryPage(columns, rows, len(indexes))
    groups = statistics.groups(store, cast(Grouping, by), wanted, interval)
    columns = [by, "requests", "errors", "response_bytes", "p50_ms", "p95_ms", "max_ms", "first_index"]
    rows = [[group.label, *group[1:]] for group in groups[offset : offset + limit]]
    return statistics.totals(store, wanted)._asdict(), QueryPage(columns, rows, len(groups))


def _chart(call: Call, by: str, answer: QueryPage, filters: list[str]) -> bytes:
    """Of the rows of this page."""
    columns, rows = answer.columns, answer.rows

    def label(*cells: Any) -> str:
        return " · ".join(call.redactor.text(str(cell)) for cell in cells)

    if by == "sequence":
        arrows = [(f"#{n} at {seconds or 0:.3f} s", label(a), label(b), label(what)) for n, seconds, a, b, what in rows]
        return charts.sequence("Sequence", arrows)
    measure = _PLOTTED.get(by, "requests" if "requests" in columns else "bytes")
    title = f"{measure.replace('_', ' ').capitalize()} by {by.replace('_', ' ')}"
    if by == "time":
        timed = [row for row in rows if row[0] is not None]
        if measure == "requests":  # their quiet intervals have no row, which a line would bridge
            return charts.bars(title, [(f"{row[0]:g} s", row[1]) for row in timed])
        series = {label(name): [row[2 + 2 * n] for row in timed] for n, name in enumerate(filters or ["bytes"])}
        return charts.lines(title, [row[0] for row in timed], series)
    named_by = 2 if by in _PLOTTED else 1
    return charts.bars(title, [(label(*row[:named_by]), row[columns.index(measure)] or 0) for row in rows])
