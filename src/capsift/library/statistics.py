"""The methods of `Capture` for statistics, protocol summaries and SQL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from capsift.errors import InvalidParameter, suggestion
from capsift.packets import geoip, sql_sandbox
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_runner import ResultSet
from capsift.packets.protocols import PROTOCOLS
from capsift.packets.protocols.framework.runner import count_packets, run_summary
from capsift.packets.statistics import Layer, PacketStatistics, PacketTotals
from capsift.packets.stream_progress import StreamDirection
from capsift.redaction.reply_types import OwnText
from capsift.sources import sql_tables
from capsift.store import statistics as request_statistics
from capsift.store.filters import RequestFilter, matching_indexes
from capsift.store.reader import ExchangeStore
from capsift.store.request_rows import request_rows
from capsift.store.statistics import Grouping, RequestTotals
from capsift.wording import echoed

from .capture_base import CaptureBase
from .lazy_results import Table, TablePage
from .system_errors import explained

PacketGrouping = Literal[
    "protocol", "endpoint", "time", "sequence", "conversation", "expert", "response_time", "tcp_stream"
]
By = Literal[Grouping, PacketGrouping]

_REQUEST_GROUPINGS = (*get_args(Grouping), "sequence")
_MICROSECOND = 1e-6
_LONGEST_SQL_CELL = 1_000_000


@dataclass(frozen=True)
class SessionStats:
    by: By
    totals: PacketTotals | RequestTotals
    """The totals of all the packets or requests that the filter keeps."""
    table: Table
    """A row for each group. docs/packets.md describes those of packets."""
    interval_s: float | None = None
    """For packets by time and for a TCP stream, the length of a row's interval."""
    series: list[str] = field(default_factory=list)
    """For packets by time with several filters, the filters. The nth has the columns `packets_n` and `bytes_n`."""
    direction: StreamDirection | None = None
    """For a TCP stream, its number and which end's data is followed."""


@dataclass(frozen=True)
class ProtocolSummary:
    protocol: str
    packets: int | None
    """How many packets hold the protocol. None if Wireshark has no layer for it, as for `doh`."""
    display_filter: str
    """The Wireshark filter that selects those packets."""
    facts: dict[str, int | float | list[str]]
    """The protocol's totals by name."""
    main_view: str
    """The view that was asked for, or else the protocol's first."""
    views: dict[str, Table]
    """The tables by name. One whose query failed is missing, and `coverage` says so."""


class QueryResult(Table):
    """The rows of an SQL query. The query runs each time that they are read."""

    def __init__(self, capture: CaptureBase, sql: str) -> None:
        super().__init__(self._page)
        self._capture = capture
        self._sql = sql
        self._tables = sql_tables.tables_for(capture.source, sql)

    @property
    def is_from_masked_tables(self) -> bool:
        return not self._capture.workspace.view_redactor.reveal

    def shortened_page(self, offset: int, count: int, longest_cell: int) -> TablePage:
        """Return a page whose texts are cut at `longest_cell` characters.

        A column name that comes from capsift's own tables is marked as `OwnText`, so that it is not masked.
        """
        source = self._capture.source
        window = sql_sandbox.Window(offset, count, longest_cell)
        with explained(source.settings, [source]):
            result = sql_tables.run_query(
                source, self._tables, self._capture.workspace.view_redactor, self._sql, window
            )
        columns = [OwnText(name) if name in result.table_columns else name for name in result.columns]
        return TablePage(columns, result.rows, result.total)

    def _page(self, offset: int, count: int) -> TablePage:
        return self.shortened_page(offset, count, _LONGEST_SQL_CELL)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # All rows come from one run, since a query without ORDER BY may order them differently each time.
        page = self._first_page
        if len(page.rows) < page.total:
            page = self._page(0, page.total)
        for row in page.rows:
            yield dict(zip(page.columns, row, strict=True))


class StatisticsMethods(CaptureBase):
    def get_session_stats(
        self,
        by: By | None = None,
        layer: Literal[Layer, "http"] | None = None,
        filter: str = "",
        interval: float = 0,
    ) -> SessionStats:
        """Return the totals of the requests or packets that `filter` keeps, and a table of them grouped `by`.

        If the capture has packets, they are counted, by default by `protocol`. Requests are counted instead if it has
        none, if `layer` is `http`, or if `by` applies only to requests. Their default grouping is `host`.

        `filter` is display filters joined by `;` for packets, and words such as `host=api status=5xx` for requests.
        `interval` is the seconds in each row of `by="time"` and `by="tcp_stream"`. The latter follows the sequence
        numbers and the window of the stream with the most payload among the packets that `filter` keeps.

        Raises InvalidParameter for a filter that is not valid, or a grouping or layer that the capture lacks, and
        NotFound if there is no TCP stream to follow.
        """
        if interval and interval < _MICROSECOND:
            raise InvalidParameter("interval must be a positive number of seconds, a microsecond at least.")
        packets = self.source.packets
        can_group_packets = by is None or by in get_args(PacketGrouping)
        if packets and can_group_packets and layer != "http":
            return self._packet_stats(packets.index, cast(PacketGrouping, by or "protocol"), layer, filter, interval)
        return self._request_stats(by or "host", layer, filter, interval)

    def _request_stats(self, by: By, layer: str | None, filter: str, interval: float) -> SessionStats:
        if by not in _REQUEST_GROUPINGS:
            problem = "needs packets" if by in get_args(PacketGrouping) else "is no grouping"
            raise InvalidParameter(f"by={by} {problem}. Requests group by {', '.join(get_args(Grouping))} or sequence.")
        if layer not in (None, "http"):
            raise InvalidParameter(f"This groups HTTP requests, which have no layer {layer}. Leave out layer.")
        wanted = RequestFilter.parse(filter)
        store = self.source.store
        if by == "sequence":
            rows = _request_sequence(store, wanted)
        else:
            rows = _request_groups(store, cast(Grouping, by), wanted, interval)
        return SessionStats(by, request_statistics.totals(store, wanted), self._table(rows))

    def _packet_stats(
        self, index: PacketIndex, by: PacketGrouping, layer: Layer | None, filters: str, interval: float
    ) -> SessionStats:
        statistics = PacketStatistics(index, filters)
        layer = layer or statistics.default_layer()
        if layer not in get_args(Layer):
            raise InvalidParameter(f"layer must be one of {', '.join(get_args(Layer))} or http.")
        interval_s = None
        series = []
        match by:
            case "protocol":
                rows = statistics.hierarchy()
            case "endpoint":
                rows = statistics.endpoints(layer)
                if layer == "ip" and self.settings.geoip_db:
                    rows = geoip.with_locations(self.settings, rows)
            case "conversation":
                rows = statistics.conversations(layer)
            case "time":
                interval_s = interval or request_statistics.interval_for(index.summary.span_s)
                rows = statistics.over_time(interval_s)
                if len(statistics.filters) > 1:
                    series = statistics.filters
            case "expert":
                rows = statistics.experts()
            case "response_time":
                rows = statistics.response_times()
            case "sequence":
                rows = statistics.sequence()
            case "tcp_stream":
                return self._stream_stats(statistics, interval)
        return SessionStats(by, statistics.totals(), self._table(rows), interval_s, series)

    def _stream_stats(self, statistics: PacketStatistics, interval: float) -> SessionStats:
        stream = statistics.tcp_stream(interval)
        if stream.caveat:
            self._note(stream.caveat)
        table = self._table(stream.rows)
        return SessionStats("tcp_stream", statistics.totals(), table, stream.interval_s, direction=stream.direction)

    def analyze_protocol(self, protocol: str, view: str = "") -> ProtocolSummary:
        """Return one protocol's totals and tables, or with `view` only that table. docs/packets.md lists them.

        Raises InvalidParameter for an unknown protocol or view, and UnsupportedFormat if the capture has no packets.
        """
        view_names = _views_to_run(protocol, view)
        definition = PROTOCOLS[protocol]
        packets = self.source.require_packets()
        facts, views = run_summary(protocol, view_names, packets, lambda: self.source.store)
        main_view = view_names[0]
        packet_count = count_packets(definition, packets.index)
        is_empty = main_view in views and not views[main_view].total
        if is_empty and not packet_count:
            self._note(
                f"Wireshark found no {protocol} here. If it runs on an unusual port, open the capture with decode_as."
            )
        return ProtocolSummary(
            protocol=protocol,
            packets=packet_count if definition.layers else None,
            display_filter=definition.display_filter,
            facts=facts,
            main_view=main_view,
            views={name: self._table(rows) for name, rows in views.items()},
        )

    def query_sql(self, sql: str) -> QueryResult:
        """Return the rows of one read-only DuckDB SELECT over the tables that docs/sql.md describes.

        The query runs when the result is read. That raises InvalidParameter if the query is faulty or is not a SELECT,
        and LimitExceeded past 30 s or 1,024 MB. Text is cut at a million characters, and a list at 20,000 items.
        Raises UnsupportedFormat at once if the query needs packets and the capture has none.
        """
        return QueryResult(self, sql)

    def _table(self, rows: ResultSet) -> Table:
        def fetch(offset: int, count: int) -> TablePage:
            with explained(self.settings, [self.source]):
                return TablePage(rows.columns, rows.fetch(offset, count), rows.total)

        return Table(fetch)


def _views_to_run(protocol: str, view: str) -> list[str]:
    """Return the view that was asked for, or else all of the protocol's. Raises InvalidParameter for unknown names."""
    if protocol not in PROTOCOLS:
        raise InvalidParameter(
            f"There is no summary of {echoed(protocol)}.{suggestion(protocol, PROTOCOLS)} "
            f"Choose from {', '.join(PROTOCOLS)}."
        )
    view_names = list(PROTOCOLS[protocol].views)
    if not view:
        return view_names
    if view not in view_names:
        raise InvalidParameter(
            f"{protocol} has no view {echoed(view)}.{suggestion(view, view_names)} It has: {', '.join(view_names)}."
        )
    return [view]


def _request_groups(store: ExchangeStore, by: Grouping, wanted: RequestFilter, interval: float) -> ResultSet:
    measures = ["requests", "errors", "response_bytes", "p50_ms", "p95_ms", "max_ms", "first_index"]
    rows = []
    for group in request_statistics.groups(store, by, wanted, interval):
        label = OwnText(group.label) if by == "class" else group.label
        rows.append([label] + [getattr(group, measure) for measure in measures])
    return ResultSet.of([by, *measures], rows)


def _request_sequence(store: ExchangeStore, wanted: RequestFilter) -> ResultSet:
    indexes = matching_indexes(store, wanted, "time")

    def fetch(offset: int, count: int) -> Sequence[list[Any]]:
        rows = []
        for request in request_rows(store, indexes[offset : offset + count]):
            seconds = None
            if request.started is not None:
                seconds = round(request.started - (store.first_start or 0), 3)
            what = f"{request.method} {request.path} {request.status or 'no response'}"
            rows.append([request.index, seconds, OwnText("client"), request.host, what])
        return rows

    return ResultSet(["index", "seconds", "from", "to", "what"], len(indexes), fetch)
