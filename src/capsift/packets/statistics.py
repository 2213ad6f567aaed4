"""Wireshark's Statistics menu, as queries over the index."""

import math
import re
from collections import Counter
from typing import Any, Literal, NamedTuple

import msgspec

from capsift.errors import InvalidParameter
from capsift.model import iso_time
from capsift.redaction.reply_types import OwnText

from .all_expert_notes import expert_notes_file
from .index import protocol_layers
from .index.database import parquet
from .index.packet_index import PacketIndex
from .index.query_runner import QueryRunner, ResultSet
from .tcp_flags import ACK, FIN, OPENS_OR_CLOSES, RST, SYN
from .tcp_sequence_timeline import StreamProgress, stream_progress

Layer = Literal["link", "ip", "tcp", "udp", "sctp"]


class PacketTotals(NamedTuple):
    packets: int
    bytes: int
    started: str | None
    """The time of the first packet, in ISO 8601."""
    span_s: float | None


class _LayerSql(NamedTuple):
    condition: str
    """True for the packets that have the layer."""
    source: str
    destination: str


def _transport_sql(transport: str) -> _LayerSql:
    return _LayerSql(f"transport = '{transport}'", "endpoint(src, src_port)", "endpoint(dst, dst_port)")


_LAYERS: dict[Layer, _LayerSql] = {
    "link": _LayerSql("src_mac NOT NULL OR dst_mac NOT NULL", "src_mac", "dst_mac"),
    # In a packet without IP, `src` is the MAC address.
    "ip": _LayerSql("src IS DISTINCT FROM src_mac", "src", "dst"),
    "tcp": _transport_sql("tcp"),
    "udp": _transport_sql("udp"),
    "sctp": _transport_sql("sctp"),
}
# One display filter: everything up to a semicolon that is not inside a quoted string.
_ONE_FILTER = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^;])+')
_MAX_FILTERS = 6
_MAX_INTERVALS = 1_000_000
_ROUNDING_SLACK = 1e-6
"""Keeps the interval of a last packet that lies exactly on a boundary, which a float division could lose."""

# In the queries below, the view `kept` has the packets that pass the filters. `endpoint`, `p50`, `num` and the like
# are macros from `query_runner`.
_ENDPOINTS = """
WITH directions AS (
    SELECT {layer.source} AS sender, {layer.destination} AS receiver, count(*) AS n, sum(length) AS size
    FROM kept WHERE {layer.condition} GROUP BY ALL
), sides AS (
    -- Each direction counts twice: as sent by one address, and as received by the other.
    SELECT sender AS address, receiver AS peer, true AS sent, n, size FROM directions
    UNION ALL SELECT receiver, sender, false, n, size FROM directions
)
SELECT address, sum(n) AS packets, sum(size) AS bytes, sum(if(sent, n, 0)) AS sent_packets,
    sum(if(sent, size, 0)) AS sent_bytes, sum(if(sent, 0, size)) AS received_bytes, count(DISTINCT peer) AS peers
FROM sides WHERE address NOT NULL GROUP BY address
"""
# The first name that a client used for each address. Adding 2^40 to a DNS answer's frame number ranks it after every
# SNI and Host header.
_NAMES = """
SELECT address, arg_min(name, rank) AS name FROM (
    SELECT server AS address, server_name AS name, first_frame AS rank FROM connections WHERE server_name NOT NULL
    UNION ALL SELECT unnest(answers), name, response_frame + (1::BIGINT << 40) FROM dns WHERE type IN ('A', 'AAAA')
) GROUP BY address
"""
# A conversation is the two directions between a pair of ends: `least(a, b), greatest(a, b)` is the same for both.
# The direction with the lower `rank` is reported as the one from `a` to `b`: the client's, or else the one seen first.
_CONVERSATIONS = """
WITH directions AS (
    SELECT {stream} AS stream, {layer.source} AS a, {layer.destination} AS b, count(*) AS n, sum(length) AS size,
        min(frame) AS first, min(time) AS began, max(time) AS ended,
        if({is_from_client}, 0, min(frame)) AS rank
    FROM kept WHERE {layer.condition} GROUP BY 1, 2, 3
), ranked AS (
    SELECT *, rank = min(rank) OVER (PARTITION BY stream, least(a, b), greatest(a, b)) AS is_a_to_b FROM directions
)
SELECT arg_min(a, rank) AS a, arg_min(b, rank) AS b, sum(n) AS packets, sum(size) AS bytes,
    sum(if(is_a_to_b, size, 0)) AS a_to_b_bytes, sum(if(is_a_to_b, 0, size)) AS b_to_a_bytes,
    round(min(began) - $start, 3) AS start_s, round(max(ended) - min(began), 3) AS duration_s,
    min(first) AS frame, stream
FROM ranked GROUP BY stream, least(a, b), greatest(a, b)
"""
# Adding 1e-9 keeps a packet that lies exactly on a boundary from being rounded into the interval before.
_OVER_TIME = """
SELECT round(bucket * $interval, 6) AS time, {series_columns} FROM range($count) buckets(bucket)
LEFT JOIN (SELECT *, floor(round(time - $start, 6) / $interval + 1e-9) AS bucket FROM {source})
USING (bucket) GROUP BY bucket ORDER BY bucket
"""
_EXPERTS = """
SELECT severity, message, mode(protocol ORDER BY frame) AS protocol, count(*) AS count, min(frame) AS frame
FROM {notes} JOIN kept USING (frame) GROUP BY 1, 2
ORDER BY list_position(['error', 'warning', 'note'], severity), count DESC, frame, message
"""
# A response time is the wait from a client's last bytes to the server's first. DNS and SMB are the exceptions: for
# them, the index has the time from each request to its own response. RTP, QUIC, WireGuard and unidentified UDP are left
# out, since a packet from their server need not answer the one before it.
_RESPONSE_TIMES = """
WITH payloads AS (
    SELECT transport, stream, frame, from_client, lag(from_client) OVER connection AS follows_client,
        time - lag(time) OVER connection AS seconds
    FROM kept SEMI JOIN (FROM connections WHERE protocol NOT IN ('dns', 'smb2', 'rtp', 'udp', 'quic', 'wg'))
        USING (transport, stream)
    WHERE payload_bytes > 0 AND NOT (retransmission OR keep_alive)
    WINDOW connection AS (PARTITION BY transport, stream ORDER BY frame)
), waits AS (
    SELECT protocol, coalesce(server_name, endpoint(server, server_port)) AS service, seconds, frame
    FROM payloads JOIN connections USING (transport, stream) WHERE follows_client AND NOT from_client
    UNION ALL SELECT protocol, server, rtt, response_frame FROM dns
        WHERE rtt NOT NULL AND response_frame IN (SELECT frame FROM kept)
    UNION ALL SELECT protocol, src, unnest("smb2.time")::DOUBLE, frame FROM details JOIN kept USING (frame)
)
SELECT protocol, service, count(*) AS responses, p50(seconds) AS p50_ms, p95(seconds) AS p95_ms,
    ms(max(seconds)) AS max_ms, arg_max(frame, seconds) AS slowest_frame
FROM waits GROUP BY 1, 2 ORDER BY max_ms DESC, slowest_frame
"""
# `what` joins the protocol, the message, the TCP flags and the payload's size.
# The top bit of the DNS flags, 32768, marks a response.
_SEQUENCE = f"""
WITH shown AS (FROM kept ORDER BY frame LIMIT {{limit:d}} OFFSET {{offset:d}})
SELECT frame, round(time - $start, 6) AS seconds, endpoint(src, src_port) AS "from", endpoint(dst, dst_port) AS "to",
    concat_ws(' ',
        upper(protocol),
        CASE
            WHEN "dns.id" NOT NULL THEN concat(if(num("dns.flags") >= 32768, 'answer ', 'query '), "dns.qry.name"[1])
            WHEN "http.request.method" NOT NULL THEN concat_ws(' ', "http.request.method"[1], "http.host"[1])
            WHEN list_contains("tls.handshake.type", '1')
                THEN concat_ws(' ', 'Client Hello', "tls.handshake.extensions_server_name"[1])
            WHEN list_contains("tls.handshake.type", '2') THEN 'Server Hello'
            ELSE coalesce("http.response.code", "sip.Method", "sip.Status-Code", "ftp.response.code",
                "smtp.response.code")[1]
        END,
        CASE WHEN {OPENS_OR_CLOSES} OR (transport = 'tcp' AND payload_bytes = 0) THEN concat_ws('+',
            if(tcp_flags & {SYN} > 0, 'SYN', NULL), if(tcp_flags & {FIN} > 0, 'FIN', NULL),
            if(tcp_flags & {RST} > 0, 'RST', NULL), if(tcp_flags & {ACK} > 0, 'ACK', NULL))
        END,
        if(retransmission, 'retransmission', NULL),
        '(' || nullif(payload_bytes, 0) || ' bytes)'
    ) AS what
FROM shown LEFT JOIN details USING (frame) ORDER BY frame
"""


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
        self._index = self._runner.index
        self._apply_filters()

    def _apply_filters(self) -> None:
        """Create the view `kept`. With filters, also create `matches`, which lists the frames of each filter."""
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
        # Both are counted by path in the tree, such as ("eth", "ip", "tcp").
        packets: Counter[tuple[str, ...]] = Counter()
        sizes: Counter[tuple[str, ...]] = Counter()
        total_size = 0
        for stack, count, size in self._index.rows("SELECT protocols, count(*), sum(length) FROM kept GROUP BY 1"):
            layers = tuple(protocol_layers.layers_of(stack))
            if layers:
                total_size += size
            for depth in range(1, len(layers) + 1):
                path = layers[:depth]
                packets[path] += count
                sizes[path] += size

        def place_in_tree(path: tuple[str, ...]) -> list[tuple[int, str]]:
            """Return a sort key that puts a protocol after its carrier, and before siblings with fewer packets."""
            return [(-packets[path[:depth]], layer) for depth, layer in enumerate(path, 1)]

        rows = []
        for path in sorted(packets, key=place_in_tree):
            percent = round(100 * sizes[path] / max(total_size, 1), 1)
            rows.append([OwnText(":".join(path)), packets[path], sizes[path], percent])
        return ResultSet.of(["protocol", "packets", "bytes", "percent_of_bytes"], rows)

    def default_layer(self) -> Layer:
        if self._summary.protocols.keys() & {"ip", "ipv6", "exported_pdu"}:
            return "ip"
        return "link"

    def endpoints(self, layer: Layer) -> ResultSet:
        """Return each address of the layer, the busiest first. IP addresses come with their host names."""
        query = f"FROM ({_ENDPOINTS.format(layer=_LAYERS[layer])})"
        if layer == "ip":
            query += f" LEFT JOIN ({_NAMES}) USING (address)"
        return self._runner.run(f"{query} ORDER BY bytes DESC, address")

    def conversations(self, layer: Layer) -> ResultSet:
        """Return each stream or pair of addresses.

        `a` is the client or, where that is unknown, the end that sent first.
        """
        if layer in ("tcp", "udp"):
            query = _CONVERSATIONS.format(layer=_LAYERS[layer], stream="stream", is_from_client="bool_or(from_client)")
        else:
            by_address = _CONVERSATIONS.format(layer=_LAYERS[layer], stream="NULL", is_from_client="false")
            query = f"SELECT * EXCLUDE (stream) FROM ({by_address})"
        return self._runner.run(f"{query} ORDER BY bytes DESC, frame", {"start": self._start})

    def over_time(self, interval_s: float) -> ResultSet:
        """Return every interval from the capture's start, the empty ones too, with two columns for each filter."""
        interval_count = 0
        if self._summary.packets:
            interval_count = math.floor(self._summary.span_s / interval_s + _ROUNDING_SLACK) + 1
        if interval_count > _MAX_INTERVALS:
            raise InvalidParameter(f"That interval gives more than {_MAX_INTERVALS} rows. Choose a longer one.")
        # A series is the packets of one filter. Without filters, all packets are series 0.
        source = "(SELECT *, 0 AS series FROM packets)"
        if self.filters:
            source = "packets JOIN matches USING (frame)"
        columns = []
        for series, suffix in enumerate(series_suffixes(self.filters)):
            columns.append(f"count(frame) FILTER (series = {series}) AS packets{suffix}")
            columns.append(f"coalesce(sum(length) FILTER (series = {series}), 0) AS bytes{suffix}")
        query = _OVER_TIME.format(series_columns=", ".join(columns), source=source)
        return self._runner.run(query, {"interval": float(interval_s), "start": self._start, "count": interval_count})

    def experts(self) -> ResultSet:
        """Return Wireshark's errors, warnings and notes, counted."""
        query = _EXPERTS.format(notes=parquet(expert_notes_file(self._index)))
        return self._runner.run(query, own_columns={"severity", "protocol"})

    def response_times(self) -> ResultSet:
        """Return percentiles for each service, the slowest first."""
        return self._runner.run(_RESPONSE_TIMES, own_columns={"protocol"})

    def tcp_stream(self, interval_s: float) -> StreamProgress:
        """Follow the TCP stream with the most payload among the packets that the filters keep."""
        return stream_progress(self._runner, interval_s)

    def sequence(self) -> ResultSet:
        """Return a row that describes each packet. The query runs only for the rows that are fetched."""
        db = self._index.db
        self._index.attach("details")

        def fetch(offset: int, limit: int) -> list[tuple[Any, ...]]:
            return db.rows(_SEQUENCE.format(limit=limit, offset=offset), {"start": self._start})

        total = self._index.value("SELECT count(*) FROM kept")
        return ResultSet(["frame", "seconds", "from", "to", "what"], total, fetch)


def series_suffixes(filters: list[str]) -> list[str]:
    """Return what follows `packets` and `bytes` in the column names of each series over time."""
    if len(filters) <= 1:
        return [""]
    return [f"_{number}" for number in range(1, len(filters) + 1)]
