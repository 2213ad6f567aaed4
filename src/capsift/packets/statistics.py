"""Wireshark's Statistics menu, as queries over the index."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

import msgspec

from capsift.errors import InvalidParameter
from capsift.redaction.reply_types import OwnText
from capsift.wording import iso_time

from . import statistics_queries as queries
from .all_expert_notes import expert_notes_file
from .index import protocol_layers
from .index.database import parquet
from .index.packet_index import PacketIndex
from .index.query_runner import QueryRunner, ResultSet
from .statistics_queries import Layer as Layer
from .tcp_sequence_timeline import StreamProgress, stream_progress


class PacketTotals(NamedTuple):
    packets: int
    bytes: int
    started: str | None
    """The time of the first packet, in ISO 8601."""
    span_s: float | None


# One display filter: everything up to a semicolon that is not inside a quoted string.
_ONE_FILTER = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^;])+')
_MAX_FILTERS = 6
_MAX_INTERVALS = 1_000_000
_ROUNDING_SLACK = 1e-6
"""Keeps the interval of a last packet that lies exactly on a boundary, which a float division could lose."""


class _ProtocolTree:
    """Counts packets and bytes for each path in the tree of protocols, such as ("eth", "ip", "tcp")."""

    def __init__(self) -> None:
        self._packets: Counter[tuple[str, ...]] = Counter()
        self._sizes: Counter[tuple[str, ...]] = Counter()
        self._total_size = 0

    def add(self, layers: tuple[str, ...], packets: int, size: int) -> None:
        """Count packets under each leading part of their layers: ("eth", "ip") counts under ("eth",) too."""
        if layers:
            self._total_size += size
        for depth in range(1, len(layers) + 1):
            self._packets[layers[:depth]] += packets
            self._sizes[layers[:depth]] += size

    def rows(self) -> ResultSet:
        rows = []
        for path in sorted(self._packets, key=self._place_of):
            percent = round(100 * self._sizes[path] / max(self._total_size, 1), 1)
            rows.append([OwnText(":".join(path)), self._packets[path], self._sizes[path], percent])
        return ResultSet.of(["protocol", "packets", "bytes", "percent_of_bytes"], rows)

    def _place_of(self, path: tuple[str, ...]) -> list[tuple[int, str]]:
        """Return a sort key that puts a protocol after its carrier, and before siblings with fewer packets."""
        return [(-self._packets[path[:depth]], layer) for depth, layer in enumerate(path, 1)]


class PacketStatistics:
    """Statistics of the packets that match any of the display filters, or of all packets if there is no filter."""

    def __init__(self, index: PacketIndex, filters: str) -> None:
        """`filters` are joined by semicolons. Each takes a pass of tshark, the first time that it is used."""
        self.filters = [text.strip() for text in _ONE_FILTER.findall(filters) if text.strip()]
        if len(self.filters) > _MAX_FILTERS:
            raise InvalidParameter(f"Give at most {_MAX_FILTERS} filters, with ; between them.")
        self._summary = index.summary
        self._start = index.summary.started or 0.0
        self._runner = QueryRunner(index)
        self._index = self._runner.index  # unlike `index`, it leaves out duplicate frames
        self._apply_filters()

    def _apply_filters(self) -> None:
        """Create the view `kept`, which has the packets that the statistics are about.

        With filters, also create the table `matches`, which lists each filter's frames. Its `series` is the filter's
        position, from 0.
        """
        if not self.filters:
            self._index.execute("CREATE VIEW kept AS FROM packets")
            return
        self._index.execute("CREATE TABLE matches (series INTEGER, frame BIGINT)")
        for series, display_filter in enumerate(self.filters):
            frames = msgspec.json.encode(list(self._index.matching(display_filter))).decode()
            self._index.execute("INSERT INTO matches SELECT ?, unnest(?::JSON::BIGINT[])", [series, frames])
        self._index.execute("CREATE VIEW kept AS FROM packets SEMI JOIN matches USING (frame)")

    def totals(self) -> PacketTotals:
        query = "SELECT count(*), coalesce(sum(length), 0), min(time), round(max(time) - min(time), 3) FROM kept"
        packets, size, started, span_s = self._index.rows(query)[0]
        return PacketTotals(packets, size, iso_time(started), span_s)

    def hierarchy(self) -> ResultSet:
        """Return each protocol under the one that carries it, the busiest branch first."""
        tree = _ProtocolTree()
        query = "SELECT protocols, count(*), sum(length) FROM kept GROUP BY protocols"
        for stack, packets, size in self._index.rows(query):
            tree.add(tuple(protocol_layers.layers_of(stack)), packets, size)
        return tree.rows()

    def default_layer(self) -> Layer:
        if self._summary.protocols.keys() & {"ip", "ipv6", "exported_pdu"}:
            return "ip"
        return "link"

    def endpoints(self, layer: Layer) -> ResultSet:
        """Return each address of the layer, the busiest first. IP addresses come with their host names."""
        return self._runner.run(queries.endpoints(layer))

    def conversations(self, layer: Layer) -> ResultSet:
        """Return each stream or pair of addresses.

        `a` is the client or, where that is unknown, the end that sent first.
        """
        return self._runner.run(queries.conversations(layer), {"start": self._start})

    def over_time(self, interval_s: float) -> ResultSet:
        """Return every interval from the capture's start, the empty ones too, with two columns for each filter."""
        interval_count = 0
        if self._summary.packets:
            interval_count = math.floor(self._summary.span_s / interval_s + _ROUNDING_SLACK) + 1
        if interval_count > _MAX_INTERVALS:
            raise InvalidParameter(f"That interval gives more than {_MAX_INTERVALS} rows. Choose a longer one.")
        query = queries.over_time(series_suffixes(self.filters), has_filters=bool(self.filters))
        return self._runner.run(query, {"interval": float(interval_s), "start": self._start, "count": interval_count})

    def experts(self) -> ResultSet:
        """Return Wireshark's errors, warnings and notes, counted."""
        query = queries.experts(parquet(expert_notes_file(self._index)))
        return self._runner.run(query, own_columns={"severity", "protocol"})

    def response_times(self) -> ResultSet:
        """Return percentiles for each service, the slowest first."""
        return self._runner.run(queries.RESPONSE_TIMES, own_columns={"protocol"})

    def tcp_stream(self, interval_s: float) -> StreamProgress:
        """Follow the TCP stream with the most payload among the packets that the filters keep."""
        return stream_progress(self._runner, interval_s)

    def sequence(self) -> ResultSet:
        """Return a row that describes each packet. The query runs only for the rows that are fetched."""
        db = self._index.db
        self._index.attach("details")

        def fetch(offset: int, limit: int) -> list[tuple[Any, ...]]:
            return db.rows(queries.sequence(offset, limit), {"start": self._start})

        total = self._index.value("SELECT count(*) FROM kept")
        return ResultSet(["frame", "seconds", "from", "to", "what"], total, fetch)


def series_suffixes(filters: list[str]) -> list[str]:
    """Return what follows `packets` and `bytes` in the column names of each series over time."""
    if len(filters) <= 1:
        return [""]
    return [f"_{number}" for number in range(1, len(filters) + 1)]
