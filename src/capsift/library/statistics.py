"""The method of `Capture` for totals and groups of requests or packets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from capsift.errors import InvalidParameter
from capsift.packets import geoip
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_runner import ResultSet
from capsift.packets.statistics import Layer, PacketStatistics, PacketTotals
from capsift.packets.tcp_sequence_timeline import StreamDirection
from capsift.redaction.reply_types import OwnText
from capsift.store import statistics as request_statistics
from capsift.store.filters import RequestFilter, matching_indexes
from capsift.store.reader import ExchangeStore
from capsift.store.request_rows import request_rows
from capsift.store.statistics import Grouping, RequestTotals

from .capture_base import CaptureBase
from .lazy_results import Table

PacketGrouping = Literal[
    "protocol", "endpoint", "time", "sequence", "conversation", "expert", "response_time", "tcp_stream"
]
By = Literal[Grouping, PacketGrouping]

_REQUEST_GROUPINGS = (*get_args(Grouping), "sequence")
_MICROSECOND = 1e-6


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
                return self._time_stats(statistics, interval or request_statistics.interval_for(index.summary.span_s))
            case "expert":
                rows = statistics.experts()
            case "response_time":
                rows = statistics.response_times()
            case "sequence":
                rows = statistics.sequence()
            case "tcp_stream":
                return self._stream_stats(statistics, interval)
        return SessionStats(by, statistics.totals(), self._table(rows))

    def _time_stats(self, statistics: PacketStatistics, interval_s: float) -> SessionStats:
        rows = statistics.over_time(interval_s)
        series = statistics.filters if len(statistics.filters) > 1 else []
        return SessionStats("time", statistics.totals(), self._table(rows), interval_s, series)

    def _stream_stats(self, statistics: PacketStatistics, interval: float) -> SessionStats:
        stream = statistics.tcp_stream(interval)
        if stream.caveat:
            self._note(stream.caveat)
        table = self._table(stream.rows)
        return SessionStats("tcp_stream", statistics.totals(), table, stream.interval_s, direction=stream.direction)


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
