"""Wireshark's Statistics menu, as queries over the index."""

import math
import re
from collections import Counter
from typing import Any, Literal

from capsift.errors import InvalidParameter
from capsift.model import iso_time

from .index import stacks
from .index.packet_index import PacketIndex
from .index.query_runner import QueryPage, QueryRunner

Layer = Literal["link", "ip", "tcp", "udp", "sctp"]

_FILTERS = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^;])+')
_MOST_FILTERS, _MOST_BUCKETS = 6, 1_000_000
# For each layer: the packets that have it, and how their two ends are named.
_LAYERS: dict[Layer, tuple[str, str, str]] = {
    "link": ("src_mac NOT NULL OR dst_mac NOT NULL", "src_mac", "dst_mac"),
    "ip": ("src IS DISTINCT FROM src_mac", "src", "dst"),
    **{
        name: (f"transport = '{name}'", "endpoint(src, src_port)", "endpoint(dst, dst_port)")
        for name in ("tcp", "udp", "sctp")
    },
}
_NAMES = """
SELECT address, arg_min(name, rank) AS name FROM (
    SELECT server AS address, server_name AS name, first_frame AS rank FROM connections WHERE server_name NOT NULL
    UNION ALL SELECT unnest(answers), name, response_frame + (1::BIGINT << 40) FROM dns WHERE type IN ('A', 'AAAA')
) GROUP BY address
"""
# Outside DNS and SMB, a response time is the wait from a client's last bytes to the server's first.
_RESPONSE_TIMES = """
WITH turns AS (
    SELECT transport, stream, frame, from_client, lag(from_client) OVER flow AS asked,
        time - lag(time) OVER flow AS seconds
    FROM kept SEMI JOIN (FROM connections WHERE protocol NOT IN ('dns', 'smb2', 'rtp', 'udp', 'quic', 'wg'))
        USING (transport, stream)
    WHERE payload_bytes > 0 AND NOT (retransmission OR keep_alive)
    WINDOW flow AS (PARTITION BY transport, stream ORDER BY frame)
), waits AS (
    SELECT protocol, coalesce(server_name, endpoint(server, server_port)) AS service, seconds, frame
    FROM turns JOIN connections USING (transport, stream) WHERE asked AND NOT from_client
    UNION ALL SELECT protocol, server, rtt, response_frame FROM dns
        WHERE rtt NOT NULL AND response_frame IN (SELECT frame FROM kept)
    UNION ALL SELECT protocol, src, unnest("smb2.time")::DOUBLE, frame FROM details JOIN kept USING (frame)
)
SELECT protocol, service, count(*) AS responses, p50(seconds) AS p50_ms, p95(seconds) AS p95_ms,
    ms(max(seconds)) AS max_ms, arg_max(frame, seconds) AS slowest_frame
FROM waits GROUP BY 1, 2 ORDER BY max_ms DESC, slowest_frame
"""
_SEQUENCE = """
WITH shown AS (FROM kept ORDER BY frame LIMIT {limit:d} OFFSET {offset:d})
SELECT frame, round(time - $start, 6) AS seconds, endpoint(src, src_port) AS "from", endpoint(dst, dst_port) AS "to",
    concat_ws(' ', upper(protocol), CASE
        WHEN "dns.id" NOT NULL THEN concat(if(num("dns.flags") >= 32768, 'answer ', 'query '), "dns.qry.name"[1])
        WHEN "http.request.method" NOT NULL THEN concat_ws(' ', "http.request.method"[1], "http.host"[1])
        WHEN list_contains("tls.handshake.type", '1')
            THEN concat_ws(' ', 'Client Hello', "tls.handshake.extensions_server_name"[1])
        WHEN list_contains("tls.handshake.type", '2') THEN 'Server Hello'
        ELSE coalesce("http.response.code", "sip.Method", "sip.Status-Code", "ftp.response.code",
            "smtp.response.code")[1] END,
        CASE WHEN tcp_flags & 7 > 0 OR (transport = 'tcp' AND payload_bytes = 0) THEN concat_ws('+',
            if(tcp_flags & 2 > 0, 'SYN', NULL), if(tcp_flags & 1 > 0, 'FIN', NULL), if(tcp_flags & 4 > 0, 'RST', NULL),
            if(tcp_flags & 16 > 0, 'ACK', NULL)) END,
        if(retransmission, 'retransmission', NULL), '(' || nullif(payload_bytes, 0) || ' bytes)') AS what
FROM shown LEFT JOIN details USING (frame) ORDER BY frame
"""


class Statistics:
    """Of the packets that the display filters keep. Each filter takes a pass of tshark, the first time it is used."""

    def __init__(self, index: PacketIndex, filters: str, limit: int, offset: int) -> None:
        self._index, self._asker, self._page = index, QueryRunner(index), (limit, offset)
        self._start = index.summary.started or 0.0
        self.filters = [text.strip() for text in _FILTERS.findall(filters) if text.strip()]
        if len(self.filters) > _MOST_FILTERS:
            raise InvalidParameter(f"Give at most {_MOST_FILTERS} filters, with ; between them.")
        index.rows("CREATE TABLE matches (series INTEGER, frame BIGINT)")
        for number, text in enumerate(self.filters):
            frames = f"[{','.join(map(str, index.matching(text)))}]"
            index.rows("INSERT INTO matches SELECT ?, unnest(?::JSON::BIGINT[])", [number, frames])
        index.rows(f"CREATE VIEW kept AS FROM packets {'SEMI JOIN matches USING (frame)' if self.filters else ''}")

    def totals(self) -> dict[str, Any]:
        query = "SELECT count(*), coalesce(sum(length), 0), min(time), round(max(time) - min(time), 3) FROM kept"
        packets, size, first, span_s = self._index.rows(query)[0]
        return {"packets": packets, "bytes": size, "started": iso_time(first), "span_s": span_s}

    def hierarchy(self) -> QueryPage:
        """Each protocol under what carries it, the busiest branch first."""
        packets: Counter[tuple[str, ...]] = Counter()
        sizes: Counter[tuple[str, ...]] = Counter()
        for stack, count, size in self._index.rows("SELECT protocols, count(*), sum(length) FROM kept GROUP BY 1"):
            layers = tuple(stacks.layers_of(stack))
            for depth in range(1, len(layers) + 1):
                packets[layers[:depth]] += count
                sizes[layers[:depth]] += size
        whole = sum(size for path, size in sizes.items() if len(path) == 1) or 1
        paths = sorted(packets, key=lambda path: [(-packets[path[: at + 1]], name) for at, name in enumerate(path)])
        limit, offset = self._page
        rows = [[":".join(path), packets[path], sizes[path], round(100 * sizes[path] / whole, 1)] for path in paths]
        return QueryPage(["protocol", "packets", "bytes", "percent_of_bytes"], rows[offset : offset + limit], len(rows))

    def _layer(self, layer: Layer | None) -> Layer:
        return layer or ("ip" if self._index.summary.protocols.keys() & {"ip", "ipv6", "exported_pdu"} else "link")

    def endpoints(self, layer: Layer | None) -> QueryPage:
        has_it, source, target = _LAYERS[layer := self._layer(layer)]
        totals = f"""
            WITH pairs AS (
                SELECT {source} AS a, {target} AS b, count(*) AS n, sum(length) AS size
                FROM kept WHERE {has_it} GROUP BY ALL
            ), sides AS (SELECT a AS address, b AS peer, true AS sent, n, size FROM pairs
                UNION ALL SELECT b, a, false, n, size FROM pairs)
            SELECT address, sum(n) AS packets, sum(size) AS bytes, sum(if(sent, n, 0)) AS sent_packets,
                sum(if(sent, size, 0)) AS sent_bytes, sum(if(sent, 0, size)) AS received_bytes,
                count(DISTINCT peer) AS peers
            FROM sides WHERE address NOT NULL GROUP BY address"""
        named = f"LEFT JOIN ({_NAMES}) USING (address)" if layer == "ip" else ""
        return self._asker.page(f"FROM ({totals}) {named} ORDER BY bytes DESC, address", *self._page)

    def conversations(self, layer: Layer | None) -> QueryPage:
        """`a` is the client or, where that is not known, the end that sent first."""
        has_it, source, target = _LAYERS[layer := self._layer(layer)]
        by_stream = layer in ("tcp", "udp")
        return self._asker.page(
            f"""
            WITH ways AS (
                SELECT {"stream" if by_stream else "NULL"} AS stream, {source} AS a, {target} AS b, count(*) AS n,
                    sum(length) AS size, min(frame) AS first, min(time) AS began, max(time) AS ended,
                    {"if(bool_or(from_client), 0, first)" if by_stream else "first"} AS rank
                FROM kept WHERE {has_it} GROUP BY 1, 2, 3
            ), led AS (
                SELECT *, rank = min(rank) OVER (PARTITION BY stream, least(a, b), greatest(a, b)) AS leads FROM ways
            )
            SELECT arg_min(a, rank) AS a, arg_min(b, rank) AS b, sum(n) AS packets, sum(size) AS bytes,
                sum(if(leads, size, 0)) AS a_to_b_bytes, sum(if(leads, 0, size)) AS b_to_a_bytes,
                round(min(began) - ?, 3) AS start_s, round(max(ended) - min(began), 3) AS duration_s,
                min(first) AS frame {", stream" if by_stream else ""}
            FROM led GROUP BY stream, least(a, b), greatest(a, b) ORDER BY bytes DESC, frame""",
            *self._page,
            [self._start],
        )

    def over_time(self, interval_s: float) -> QueryPage:
        """Every interval from the capture's start, the empty ones too, with two columns for each filter."""
        count = math.floor(((self._index.summary.ended or 0) - self._start) / interval_s + 1e-6) + 1
        if count > _MOST_BUCKETS:
            raise InvalidParameter(f"That interval gives more than {_MOST_BUCKETS} rows. Choose a longer one.")
        several = len(self.filters) > 1
        series = [
            f"count(frame) FILTER (series = {number}), coalesce(sum(length) FILTER (series = {number}), 0)"
            for number in range(len(self.filters) or 1)
        ]
        source = "packets JOIN matches USING (frame)" if self.filters else "(SELECT *, 0 AS series FROM packets)"
        answer = self._asker.page(
            f"""
            SELECT round(bucket * $interval, 6), {", ".join(series)} FROM range($count) buckets(bucket)
            LEFT JOIN (SELECT *, floor(round(time - $start, 6) / $interval + 1e-9) AS bucket FROM {source})
            USING (bucket) GROUP BY bucket ORDER BY bucket""",
            *self._page,
            {"interval": float(interval_s), "start": self._start, "count": count if self._index.summary.packets else 0},
        )
        suffixes = [f"_{number + 1}" for number in range(len(series))] if several else [""]
        return answer._replace(columns=["time", *(name + end for end in suffixes for name in ("packets", "bytes"))])

    def experts(self) -> QueryPage:
        query = """
            SELECT severity, message, mode(protocol ORDER BY frame) AS protocol, count(*) AS count, min(frame) AS frame
            FROM experts JOIN kept USING (frame) GROUP BY 1, 2
            ORDER BY list_position(['error', 'warning', 'note'], severity), count DESC, frame, message"""
        return self._asker.page(query, *self._page)

    def response_times(self) -> QueryPage:
        return self._asker.page(_RESPONSE_TIMES, *self._page)

    def sequence(self) -> QueryPage:
        limit, offset = self._page
        answer = self._asker.page(_SEQUENCE.format(limit=limit, offset=offset), limit, 0, {"start": self._start})
        return answer._replace(total=self._index.rows("SELECT count(*) FROM kept")[0][0])
